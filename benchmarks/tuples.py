"""56 million tuples, beside scikit-learn.

    python -m benchmarks.tuples data/embeddings/cifar-fs.zarr

Each time is the whole `episodes` stage as a process: start-up, sampling, many-shot fits, writing.
"""

import multiprocessing
import shutil
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from ruamel.yaml import YAML
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks.common import command, row, seconds, synthetic_embeddings, with_usual_dropout
from fewmany.catalogue import DEFAULTS
from fewmany.cli.project import create_project
from fewmany.functionals.mfl.learner import TupleLearner
from fewmany.functionals.mfl.network import Functional
from fewmany.runtime.machine import keep_freed_memory, worker_count
from fewmany.runtime.seeds import read_params
from fewmany.runtime.settings import read_yaml
from fewmany.storage.store import Store
from fewmany.storage.work import size_on_disk
from fewmany.tuples.layout import SETS, SHOTS, SIZES, STARTS, unit_base
from fewmany.tuples.stream import Batch, TupleStream

TUPLES = 56_410_055
CHECKED = 2000  # the tuples that scikit-learn fits too
READY = 400  # the batches that are held in memory
TRAINED = (("mfl", "plain", 1, 14_000), ("commfl-iu3", "composite", 3, 1000))  # and their steps
WIDTHS = (256, 1600)


def stage(project, name, tuples=None, **env):
    params = read_yaml(project / "params.yaml")
    params["data"] |= {"train_on": name, "sets": {name: {}}}
    params["episodes"]["tuples"] = tuples or TUPLES
    YAML(typ="safe").dump(params, project / "params.yaml")
    shutil.rmtree(project / "data/episodes.zarr", ignore_errors=True)
    return command("python", "-m", "fewmany.stage", cwd=project, DVC_STAGE="episodes", **env)


def sample(store, base, count):
    """Random stored tuples: their points, labels and C, and the rebuilt classifier."""
    rng, (episodes, blocks, cs, _) = np.random.default_rng(0), store.array("duals").shape
    for _ in range(count // 10):
        where = rng.integers(episodes), rng.integers(blocks)
        support, duals = store.read("support", where), store.read("duals", where)
        for index, c in zip(rng.integers(SETS, size=10), rng.integers(cs, size=10), strict=True):
            x = base[support[STARTS[index] :][: SIZES[index]]]
            *a, b = duals[c, STARTS[index] + index :][: SIZES[index] + 1]
            yield x, np.arange(len(x)) < SHOTS[index], store.attributes["cs"][c], np.r_[a @ x, b]


def peer_rate(problems):
    with threadpool_limits(1):
        LogisticRegression().fit(*problems[0][:2])
        return (
            len(problems)
            / seconds(
                lambda: [LogisticRegression(alpha=1 / c).fit(x, y) for x, y, c, _ in problems]
            )[0]
        )


def worst_error(problems):
    errors = []
    for x, y, c, ours in problems:
        model = LogisticRegression(alpha=1 / c, tol=1e-10, max_iter=5000).fit(x.astype(float), y)
        theirs = np.r_[model.coef_[0], model.intercept_]
        errors.append(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return max(errors)


def training_rates(store, base, form, blocks, steps):
    """Tuples a second from the store, from ready-made batches and from a DataLoader, all in our
    loop; and from a DataLoader in the usual loop, with float32 and torch's own Adam and dropout.
    """
    stream = TupleStream(store, base, 256, prototypes=form != "plain")
    network = Functional(base.shape[1], form, blocks, 600, 0.9, "logistic")
    learner = TupleLearner(**read_params(DEFAULTS)["train"]["shared"], form=form, blocks=blocks)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)

    def rate(batches, count):
        start = time.perf_counter()
        for loss in islice(learner.errors(network, batches, torch.device("cpu")), count):
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        return 256 * count / (time.perf_counter() - start)

    ready = [Batch(*(part.clone() for part in batch)) for batch in islice(stream.batches(1), READY)]
    rate(ready, READY // 8)
    # The machine's speed drifts, so the two take turns. The stream's first turn reads its column.
    streamed, made = stream.batches(0), cycle(ready)
    turns = np.array([(rate(streamed, steps // 10), rate(made, steps // 10)) for _ in range(10)])
    dense = torch.utils.data.TensorDataset(*(torch.cat(part) for part in zip(*ready, strict=True)))
    loader, plain = (
        torch.utils.data.DataLoader(dense, 256, shuffle=True),
        torch.optim.Adam(network.parameters()),
    )

    def usual():
        for few_shot, prototypes, many_shot, *_ in loader:
            plain.zero_grad()
            updates = network(few_shot, prototypes)[1:]
            sum(torch.nn.functional.mse_loss(f, many_shot) for f in updates).backward()
            plain.step()

    from_loader = rate(loader, READY)
    with_usual_dropout(network)
    return *(1 / (1 / turns).mean(0)), from_loader, len(dense) / seconds(usual)[0]


def through_dask(project, workers):
    from distributed import LocalCluster

    where = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, threads_per_worker=1, processes=True, **where) as cluster:
        # A cluster outlives a run, so its workers' imports are not timed.
        stage(project, "real", 1, FEWMANY_SCHEDULER=cluster.scheduler_address)
        return stage(project, "real", FEWMANY_SCHEDULER=cluster.scheduler_address)[0]


def main(embeddings, project):
    keep_freed_memory()
    create_project(project)
    shutil.copytree(embeddings, project / "data/embeddings/real.zarr")
    base, cores = unit_base(Store(embeddings, "embeddings")), worker_count()
    stage(project, "real", 1)  # compiles the kernels, which happens once in a project
    tenth, tenth_memory = stage(project, "real", TUPLES // 10)
    whole, memory = stage(project, "real")
    store = Store(project / "data/episodes.zarr", "episodes")
    count, problems = store.attributes["tuples"], list(sample(store, base, CHECKED))
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        peer = sum(pool.map(peer_rate, [problems] * cores))
    row("Tuples", f"{count:,} on {cores} cores")
    row("The stage", f"{whole:.1f} s, {memory:.2f} GB")
    row(
        "Tuples a second",
        f"{count / whole:,.0f}; scikit-learn {peer:,.0f}: {count / whole / peer:,.0f} times",
    )
    row(f"Worst relative error of {CHECKED:,} against scikit-learn", f"{worst_error(problems):.1e}")
    row(
        "Storage",
        f"{size_on_disk(store.path) / count:.1f} bytes a tuple, "
        f"{len(store.attributes['files']) + 1} files",
    )
    command("dvc", "commit", "--force", "episodes", cwd=project)
    row("`dvc status`", f"{command('dvc', 'status', cwd=project)[0]:.1f} s")
    shutil.rmtree(project / ".dvc/cache")
    row(
        "A tenth of the tuples",
        f"{tenth:.1f} s, {tenth_memory:.2f} GB: ten times takes {whole / tenth:.1f} times",
    )
    for name, form, blocks, steps in TRAINED:
        streamed, ready, loader, usual = training_rates(store, base, form, blocks, steps)
        row(
            f"Training `{name}`, tuples a second",
            f"{streamed:,.0f} from the store: {streamed / ready:.0%} of ready-made batches, "
            f"{streamed / loader:.1f} times our loop on a DataLoader, "
            f"{streamed / usual:.1f} times the usual loop on one",
        )
    one, two = (stage(project, "real", FEWMANY_WORKERS=n)[0] for n in "12")
    row("Two workers against one", f"{two:.1f} s against {one:.1f} s: {one / two:.2f} times")
    one, two = (through_dask(project, n) for n in (1, 2))
    row("The same through Dask", f"{two:.1f} s against {one:.1f} s: {one / two:.2f} times")
    for width in WIDTHS:
        synthetic_embeddings(project / f"data/embeddings/width{width}.zarr", width)
    narrow, wide = (stage(project, f"width{width}")[0] for width in WIDTHS)
    row(
        "Width 1,600 against 256", f"{wide:.1f} s against {narrow:.1f} s: {wide / narrow:.2f} times"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch) / "project")
