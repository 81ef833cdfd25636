"""The nearest prototype, after each image moves toward the base classes that it resembles.

One image is a noisy guess at its class's mean, and related base classes show where that mean is
likely to be. More shots need less of their help, so the pull is divided by the shots.
"""

from functools import cached_property

import torch
from torch import Tensor, nn

from fewmany.geometry import closeness, drawn_toward, prototypes
from fewmany.method import Method


class Attractor(nn.Module):
    means: Tensor  # of the base classes' centred and normalised embeddings

    def __init__(self, classes: int, width: int, sharpness: float, pull: float) -> None:
        super().__init__()
        self.sharpness, self.pull = sharpness, pull
        self.register_buffer("means", torch.zeros(classes, width))

    def forward(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        pull = self.pull * (labels.max() + 1) / support.shape[1]
        support, query = (
            drawn_toward(x, self.means, self.sharpness, pull) for x in (support, query)
        )
        return 10 * closeness(query, prototypes(support, labels))


class MFLNear(Method):
    learner = "mfl-near"

    @cached_property
    def attractor(self) -> Attractor:
        return self.run.trained(Attractor)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self.attractor(self.run.centred(support), labels, self.run.centred(query))


METHOD = MFLNear
