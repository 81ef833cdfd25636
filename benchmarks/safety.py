"""Is `mfl-q` safe on tasks of every shape and mix, and do its probabilities mean what they say?

    python -m benchmarks.safety data/embeddings/cub.zarr [--weights FILE] [--splits novel]

It pools the given splits, and uses no base mean, as `fewmany predict` has none for a timm model. A
class with too few images for its queries repeats them, but never a support image.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import row
from fewmany.baselines.prototype import Prototype
from fewmany.compute.weights import Weights
from fewmany.evaluation.tasks import group_rows
from fewmany.labelling.answers import outliers
from fewmany.labelling.model import SHIPPED, Model
from fewmany.method import Run
from fewmany.mflq.method import MFLQ
from fewmany.runtime.machine import keep_freed_memory
from fewmany.runtime.store import Store

WAYS = (2, 5, 20, 200)
SHOTS = (1, 5, 20, "uneven")  # uneven: 1 to 20 for each class
QUERIES = (1, 10, 75, 1000, 20_000)
MIXES = ("even", "Dirichlet(2)", "Dirichlet(0.3)", "90 to 10", "one class")


def query_labels(mix, ways, count, rng):
    if mix == "even":
        return np.arange(count) % ways
    if mix.startswith("Dirichlet"):
        shares = rng.dirichlet([float(mix[10:-1])] * ways)
    else:
        most = 0.9 if mix == "90 to 10" else 1
        shares = np.r_[most, np.full(ways - 1, (1 - most) / (ways - 1))]
    return rng.choice(ways, count, p=shares)


def draw(members, ways, shots, count, mix, rng):
    """The support's rows and labels, and the queries' rows and labels."""
    truth = np.sort(query_labels(mix, ways, count, rng))
    support, query = [], []
    for chosen, known, wanted in zip(
        rng.permutation(len(members)), shots, np.bincount(truth, minlength=ways), strict=False
    ):
        rows = rng.permutation(members[chosen])
        support.append(rows[:known])
        query.append(np.resize(rows[known:], wanted))
    return np.concatenate(support), np.arange(ways).repeat(shots), np.concatenate(query), truth


def cell(x, members, methods, ways, shot, count, mix, effort):
    """For each method, its confidence and whether it was right: (tasks, queries) each."""
    rng = np.random.default_rng([ways, count, MIXES.index(mix), SHOTS.index(shot)])
    typical = 10 if shot == "uneven" else shot
    tasks = int(
        np.clip(effort // (count * (min(ways, 10) + count / 100) + ways * typical / 4), 2, 4000)
    )
    step = max(1, min(50, 8000 // (count + ways * typical)))
    found = {name: [] for name in methods}
    for start in range(0, tasks, step):
        shots = rng.integers(1, 21, ways) if shot == "uneven" else np.full(ways, shot)
        drawn = [
            draw(members, ways, shots, count, mix, rng) for _ in range(min(step, tasks - start))
        ]
        support, labels, query, truth = (
            torch.from_numpy(np.stack(part)) for part in zip(*drawn, strict=True)
        )
        for name, method in methods.items():
            confidence, answers = method(x[support], labels, x[query]).softmax(2).max(2)
            found[name].append(torch.stack([confidence, answers == truth]))
    return {name: torch.cat(parts, dim=1).numpy() for name, parts in found.items()}


def calibration_error(confidence, right):
    """Expected calibration error, over 10 bins of equal width, in points."""
    bins = (confidence.ravel() * 10).astype(int).clip(max=9)
    return 100 * np.abs(np.bincount(bins, (confidence - right).ravel())).sum() / bins.size


def rejection(x, members, share=0.1):
    """5-way 5-shot tasks whose queries come half from five other classes."""
    rng, rejected, strangers = np.random.default_rng(0), [], []
    for _ in range(500):
        support, labels, query, truth = draw(members, 10, np.full(10, 5), 100, "even", rng)
        rejected.append(outliers(Model(""), x[support[:25]], labels[:25], x[query], share))
        strangers.append(truth >= 5)
    rejected, strangers = np.concatenate(rejected), np.concatenate(strangers)
    row(
        f"--reject {share}",
        f"{rejected[~strangers].mean():.1%} of members",
        f"{rejected[strangers].mean():.1%} of strangers",
    )


@torch.no_grad()
def main(arguments):
    keep_freed_memory()
    store, points, members = Store(arguments.embeddings, "embeddings"), [], []
    for split in arguments.splits or store.attributes["classes"]:
        labels, offset = store.read(f"{split}/labels"), sum(map(len, points))
        members += [
            rows + offset for rows in group_rows(labels, labels.max() + 1) if len(rows) > 20
        ]
        points.append(store.read(f"{split}/embeddings"))
    x = torch.from_numpy(np.concatenate(points))
    run = Run(functional=Weights.load(arguments.weights, "functional"))
    methods = {"prototype": Prototype(run=run), "mfl-q": MFLQ(run=run)}
    row(
        "ways",
        "shots",
        "queries",
        "mix",
        "tasks",
        "prototype",
        "gain",
        "ci95",
        "calibration error",
        "prototype's",
    )
    gains = []
    for ways, shot, count, mix in product(WAYS, SHOTS, arguments.queries, MIXES):
        ways = min(ways, len(members))
        if count == 1 and mix != "even":
            continue
        found = cell(x, members, methods, ways, shot, count, mix, arguments.effort)
        gain = 100 * (found["mfl-q"][1] - found["prototype"][1]).mean(1)
        gains.append(gain.mean())
        figures = (
            100 * found["prototype"][1].mean(),
            gain.mean(),
            1.96 * gain.std(ddof=1) / len(gain) ** 0.5,
        )
        figures += (calibration_error(*found["mfl-q"]), calibration_error(*found["prototype"]))
        row(ways, shot, count, mix, len(gain), *(f"{value:.2f}" for value in figures))
    row(
        f"{len(gains)} cells",
        f"mean gain {np.mean(gains):.2f}",
        f"worst {min(gains):.2f}",
        f"{np.less(gains, -0.5).sum()} below -0.5",
    )
    rejection(x.numpy(), members)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path)
    parser.add_argument("--weights", type=Path, default=SHIPPED)
    parser.add_argument("--splits", nargs="+")
    parser.add_argument("--queries", nargs="+", type=int, default=QUERIES)
    parser.add_argument(
        "--effort", type=int, default=200_000, help="the work in a cell: more gives more tasks"
    )
    main(parser.parse_args())
