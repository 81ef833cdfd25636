"""Each method beside EasyFSL's, scikit-learn's or the plain version, on the same tasks.

    python -m benchmarks.methods data/embeddings/cifar-fs.zarr

Both sides get the same raw validation embeddings, centre and normalise them as the method asks, and
otherwise run with their own defaults. Each embedding is scaled to sum to 1, for PT-MAP alone: on
longer ones, EasyFSL's exponentials underflow.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from easyfsl import methods as easyfsl
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.common import row, seconds
from fewmany.adaptation.training import Adapt, adapt
from fewmany.catalogue import DEFAULTS, PAPER_BEMS, method_row
from fewmany.geometry import closeness, prototypes, unit
from fewmany.method import Row, Run
from fewmany.runtime.machine import keep_freed_memory, worker_count
from fewmany.runtime.seeds import read_params
from fewmany.storage.class_rows import group_rows
from fewmany.storage.store import Store
from fewmany.tasks.drawing import Scenario, draw_tasks
from fewmany.tasks.scoring import answers, gather, task_batches
from tests import oracles

TASKS = 600
BEMS = Adapt(**read_params(DEFAULTS)["adapt"]["shared"])
PAPER = BEMS.model_copy(update=PAPER_BEMS)


def from_easyfsl(kind, mean=None, norm=2):
    model = kind(backbone=torch.nn.Identity(), feature_centering=mean, feature_normalization=norm)

    def scores(support, labels, query):
        model.process_support_set(support, labels)
        with torch.set_grad_enabled(kind is easyfsl.TIM):
            return model(query).detach()

    return scores


def scikit_learn(support, labels, query):
    model = OneVsRestClassifier(LogisticRegression(alpha=0.1))
    model.fit(unit(support).numpy(), labels.numpy())
    return torch.from_numpy(model.decision_function(unit(query).numpy()))


def plain_bems(support, labels, query):
    support, query = oracles.bems(PAPER, support, labels, query)
    return -oracles.d2(query, oracles.means(support, labels))


def our_bems(x, tasks):
    """As the `adapt` stage runs it: batches of tasks, a thread for each core."""

    def solve(start):
        torch.set_num_threads(1)
        support, labels, query = gather(x, tasks, slice(start, start + 25))
        support, query = adapt(BEMS, support, labels, query)
        return answers(closeness(query, prototypes(support, labels)))

    with ThreadPoolExecutor(worker_count()) as pool:
        found = np.concatenate(list(pool.map(solve, range(0, len(tasks), 25))))
    torch.set_num_threads(worker_count())
    return found


def peers(raw, mean):
    """Each method's peer, the number of tasks that it is timed on, and both sides' input."""
    summing_to_one = raw / raw.sum(1, keepdim=True)
    return {
        "prototype": (from_easyfsl(easyfsl.PrototypicalNetworks, mean), 600, raw),
        "logreg": (scikit_learn, 300, raw),
        "bd-cspn": (from_easyfsl(easyfsl.BDCSPN, mean), 600, raw),
        "laplacianshot": (from_easyfsl(easyfsl.LaplacianShot, mean), 600, raw),
        "tim": (from_easyfsl(easyfsl.TIM), 200, raw),
        "pt-map": (from_easyfsl(easyfsl.PTMAP, norm=None), 50, summing_to_one),
        "bems": (plain_bems, 4, unit(raw - mean)),
    }


def compare(name, peer, count, x, tasks, mean):
    count = min(count, len(tasks))
    if name == "bems":
        ours, given = seconds(lambda: our_bems(x, tasks))
    else:
        method = Row(**method_row(name)).build(Run(mean), name)
        batches = list(task_batches(tasks, x.shape[1]))
        ours, given = seconds(
            lambda: np.concatenate([answers(method(*gather(x, tasks, b))) for b in batches]), 3
        )

    def one_by_one():
        singles = (gather(x, tasks, slice(i, i + 1)) for i in range(count))
        return np.stack([peer(*(part[0] for part in task)).argmax(1) for task in singles])

    theirs, their_answers = seconds(one_by_one, 3 if count == 600 else 1)
    ours, theirs = 1000 * ours / len(tasks), 1000 * theirs / count
    accuracies = (
        f"{100 * (a[:count] == tasks.query_labels[:count]).mean():.1f}"
        for a in (given, their_answers)
    )
    row(f"`{name}`", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}", count, *accuracies)


def main(path):
    keep_freed_memory()
    store = Store(path, "embeddings")
    raw, labels = (
        torch.from_numpy(store.read("validation/embeddings")),
        store.read("validation/labels"),
    )
    mean = torch.from_numpy(store.read("base/mean"))
    scenario = Scenario("", "validation", "balanced", 5, 1)
    tasks = draw_tasks(scenario, group_rows(labels), 15, TASKS, 0)
    row(
        f"width {raw.shape[1]}",
        "ours, ms a task",
        "peer",
        "times",
        "tasks",
        "our accuracy",
        "peer's",
    )
    for name, peer in peers(raw, mean).items():
        compare(name, *peer, tasks, mean)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
