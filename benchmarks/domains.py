"""What the `domains` preset does not measure. Run each in a project that has run that preset.

    python -m benchmarks.domains tune            the rivals' settings, on the choosing sets
    python -m benchmarks.domains backbone NAME   the shipped weights on a timm model, as CSV
    python -m benchmarks.domains scale           time and memory for a very large task

`backbone` may be followed by the names of some scoring sets.
"""

import resource
import sys
import time
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import row
from fewmany import FewShotClassifier, embed_images
from fewmany.catalogue import method_row
from fewmany.classify.model import Model
from fewmany.datasets.folders import entries
from fewmany.method import Row, Run
from fewmany.report.comparison import MEAN, REFERENCE, compare, table
from fewmany.report.outcomes import outcomes
from fewmany.runtime.seeds import read_params
from fewmany.runtime.settings import read_yaml
from fewmany.storage.store import Store
from fewmany.tasks.drawing import Tasks
from fewmany.tasks.piles import Domain
from fewmany.tasks.trials import PLAIN, cells, piles
from fewmany.views import NAMES

GRIDS = {
    "scikit-learn": {"alpha": [0.1, 1, 10, 100]},
    "scikit-learn-views": {"alpha": [0.0001, 0.001, 0.01, 0.1]},
    "label-spreading": {"gamma": [2, 5, 10, 20], "alpha": [0.2, 0.5, 0.8]},
    "alpha-tim": {
        "temperature": [5, 15, 30],
        "alpha": [2, 5],
        "learning_rate": [0.001],
        "steps": [100],
    },
}
IMAGES = 40  # of each class, for another backbone
TUNING = {"shots": [1, 4, 16], "count": 6}


def sets_that(purpose):
    sets = read_yaml(Path("params.yaml"))["data"]["sets"]
    return {name: settings for name, settings in sets.items() if settings["split"] == purpose}


def on_plain_piles(method, domains, **changes):
    tasks = Tasks(**read_params(Path("params.yaml"))["tasks"] | changes)
    return {
        cell: outcomes(method, piles(cell, domain, tasks))
        for name, domain in domains.items()
        for cell in cells(name, domain, tasks)
        if cell.pile == PLAIN
    }


def tune():
    domains = {
        name: Domain.read(Store(Path(f"data/embeddings/{name}.zarr"), "embeddings"), "validation")
        for name in sets_that("choose")
    }
    row("Method", "Settings", "Accuracy")
    for name, grid in GRIDS.items():
        for values in product(*grid.values()):
            settings = dict(zip(grid, values, strict=True))
            method = Row(**method_row(name) | settings).build(Run(), name)
            lines = compare({name: on_plain_piles(method, domains, **TUNING)})
            mean = next(line for line in lines if line.dataset == line.shots == MEAN)
            row(name, settings, f"{mean.accuracy:.1f}")


def backbone(model, *only):
    domains = {}
    for name, settings in sets_that("score").items():
        if name in only or not only:
            folders = entries(Path(settings["source"]))
            classes = [entries(folder)[:IMAGES] for folder in folders]
            points = embed_images([file for files in classes for file in files], model)
            labels = np.arange(len(classes)).repeat([len(files) for files in classes])
            domains[name] = Domain.without_copies(torch.from_numpy(points), labels)
    methods = {name: Model.open(model).method(name) for name in ("mfl-domains", REFERENCE)}
    print(table(compare({n: on_plain_piles(m, domains) for n, m in methods.items()})), end="")


def scale(classes=1000, examples=10_000, queries=100_000):
    """The vectors have the layout of the default model's, and random classes."""
    store = Store(next(Path("data/embeddings").glob("*.zarr")), "embeddings")
    real = store.read(f"{next(iter(store.attributes['classes']))}/embeddings", 0)
    rng, width = np.random.default_rng(0), len(real) - len(NAMES) - 1
    centres = rng.standard_normal((classes, width), np.float32)
    y = np.arange(examples + queries) % classes
    x = np.tile(real, (len(y), 1))
    for start in range(0, len(y), classes):
        x[start : start + classes, :width] = centres + 3 * rng.standard_normal(centres.shape, "f")
    started = time.process_time()
    estimator = FewShotClassifier().fit(x[:examples], y[:examples])
    right = estimator.predict_proba(x[examples:]).argmax(1) == y[examples:]
    seconds, peak = (
        time.process_time() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    row("Processor seconds", "Peak GB", "Accuracy")
    row(f"{seconds:.0f}", f"{peak * 1024 / 1e9:.2f}", f"{100 * right.mean():.1f}")


if __name__ == "__main__":
    {"tune": tune, "backbone": backbone, "scale": scale}[sys.argv[1]](*sys.argv[2:])
