"""MFL and its forms: classifiers fitted to the support, then improved by a trained functional."""

from functools import cached_property

from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor

from fewmany.method import Method
from fewmany.mfl.functional import Functional
from fewmany.runtime.errors import FewmanyError


class MFL(Method):
    learner = "mfl"

    cs: list[PositiveFloat] = Field([10.0], min_length=1)  # several make the paper's ensemble
    updates: NonNegativeInt | None = None  # stop after this many blocks

    @cached_property
    def functional(self) -> Functional:
        return self.run.trained(Functional)

    def takes(self, ways: int) -> bool:
        return self.functional.ways in (None, ways)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        blocks = len(self.functional.blocks)
        if (updates := blocks if self.updates is None else self.updates) > blocks:
            raise FewmanyError(f"updates is {updates}, and the functional has {blocks} blocks")
        return self.functional.classify(support, labels, query, self.cs, updates)


METHOD = MFL
