"""Do our own Adam and dropout earn their lines, beside torch's?

python -m benchmarks.shortcuts
"""

import sys

import torch

from benchmarks.common import command, row, seconds, with_usual_dropout
from fewmany.functionals.mfl import network

# Each stage and each `predict` is a new process, so what counts is the first step.
FIRST_STEP = """
import torch
from fewmany.training.per_task import Adam
w = torch.ones(9, requires_grad=True)
"""
ADAMS = {
    "ours": "Adam([w], 0.1).step(w.sum())",
    "torch's": "adam = torch.optim.Adam([w], 0.1, fused=True); w.sum().backward(); adam.step()",
}
DROPOUTS = {"ours": lambda functional: functional, "torch's": with_usual_dropout}


def training_step(dropout, steps=100):
    """The milliseconds of a step of `commfl-iu3`, at the default sizes."""
    functional = dropout(network.Functional(256, "composite", 3, 600, 0.9, "logistic"))
    adam = torch.optim.Adam(functional.parameters(), fused=True)
    f, p = torch.randn(256, 257), torch.randn(256, 512)

    def step():
        sum(update.square().mean() for update in functional(f, p)[1:]).backward()
        adam.step()
        adam.zero_grad()

    return 1000 * seconds(step, steps)[0]


if __name__ == "__main__":
    for name, code in ADAMS.items():
        wall = min(command(sys.executable, "-c", FIRST_STEP + code)[0] for _ in range(3))
        row(f"A process that takes one step of Adam: {name}", f"{wall:.2f} s")
    for name, dropout in DROPOUTS.items():
        row(f"A training step with dropout: {name}", f"{training_step(dropout):.1f} ms")
