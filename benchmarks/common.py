"""Timing, and tables that can be pasted into the docs."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from torch import nn

from fewmany.storage.store import Draft, Store

ROOT = Path(__file__).parent.parent
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def row(*cells):
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def seconds(function, repeats=1):
    """The least wall time of some calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def command(*words, cwd=None, **env):
    """Run a command, and return its wall time and its peak memory in GB."""
    # A child's peak starts at its parent's size, so a small process does the starting.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", measure, *map(str, words)], cwd=cwd, env=ENV | env
    )
    wall, kilobytes = map(float, output.split())
    return wall, kilobytes * 1024 / 1e9


def synthetic_embeddings(path, width, classes=64, each=600):
    """Non-negative clusters with a falling spectrum, as real embeddings have."""
    rng, draft = np.random.default_rng(0), Draft(path)
    labels = rng.permutation(np.arange(classes, dtype=np.int32).repeat(each))
    latent = rng.normal(size=(classes, 128))[labels] + 1.5 * rng.normal(size=(len(labels), 128))
    mixing = rng.normal(size=(128, width)) / np.sqrt(np.arange(1, 129))[:, None]
    points = (latent @ mixing + 2).clip(min=0).astype(np.float32)
    draft.add("base/embeddings", points.shape, np.float32, (4096, width))
    draft.write("base/embeddings", ..., points)
    draft.put("base/labels", labels)
    draft.seal("embeddings", {}, classes={"base": list(map(str, range(classes)))}, width=width)
    return Store(path, "embeddings")


def with_usual_dropout(functional):
    """The same functional from torch's own layers, in which each tuple has a mask of its own."""
    for block in functional.blocks:
        for index, branch in enumerate(block):
            dropout = nn.Dropout(functional.arguments["dropout"])
            block[index] = nn.Sequential(branch.first, dropout, branch.last)
    return functional
