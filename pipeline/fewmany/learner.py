"""The one shape of everything that the `train` stage trains, and the `train` section's rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fewmany.compute.fitting import Schedule, fit
from fewmany.compute.optimisers import make_optimiser, rate_schedule
from fewmany.compute.weights import Weights
from fewmany.method import NONE, Code, load
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import Settings, Share, parse
from fewmany.runtime.store import Store

TUPLES = "episodes.zarr"


@dataclass(frozen=True)
class Material:
    """What there is to learn from, and where."""

    embeddings: Store
    tuples: Store | None
    validate: Callable[..., float]  # a classifier's accuracy, optionally at a number of ways
    device: torch.device
    work: Path


class Recipe(Settings):
    """`train.shared`. A row may override any of it."""

    steps: PositiveInt
    epochs: PositiveInt | None  # if given, it replaces `steps`
    batch_size: int = Field(ge=4)
    optimiser: Literal["adam", "sgd"]
    learning_rate: PositiveFloat
    milestones: list[Share] | None
    hidden: PositiveInt
    dropout: Share
    validations: PositiveInt
    seed: NonNegativeInt


class Learner(Recipe):
    kind: ClassVar[str]  # matches the `learner` of the methods that can read the result
    reads_tuples: ClassVar[bool] = True
    max_gradient: ClassVar[float | None] = None  # longer gradients are scaled down to this

    @abstractmethod
    def train(self, material: Material) -> Weights: ...

    def optimise(
        self,
        network: nn.Module,
        losses: Callable[[int], Iterator[Tensor]],
        validate: Callable[[], float],
        steps: int,
        material: Material,
    ) -> Weights:
        """Fit a network that records its constructor's `arguments`, and return its best weights."""
        optimiser = make_optimiser(self.optimiser, network.to(material.device), fused=False)
        if limit := self.max_gradient:
            optimiser.register_step_pre_hook(lambda *_: _clip(network, limit))
        rate = rate_schedule(self.learning_rate, self.milestones)
        schedule = Schedule(steps, self.validations, rate, self.seed)
        curve = fit(network, optimiser, losses, validate, schedule, material.work)
        about = {"learner": self.kind, "network": network.arguments, "curve": curve}
        return Weights(network.state_dict(), about)


def _clip(network: nn.Module, limit: float) -> None:
    nn.utils.clip_grad_norm_(network.parameters(), limit)


class Row(Settings, extra="allow"):
    """A row of `train.functionals`. DVC reads these two keys; the others are the learner's own."""

    code: Code
    reads: Literal["episodes.zarr", "none"]

    def build(self, shared: Recipe, where: str) -> Learner:
        kind: type[Learner] = load(self.code, "learner", where)
        if self.reads != (needed := TUPLES if kind.reads_tuples else NONE):
            raise FewmanyError(f"{where}.reads is {self.reads}, and {self.code} reads {needed}")
        own: dict[str, Any] = self.model_extra or {}
        return parse(kind, shared.model_dump() | own, where)
