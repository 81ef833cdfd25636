"""`mfl-q` as a method."""

import math
from functools import cached_property

import torch
from pydantic import Field
from torch import Tensor

from fewmany.geometry import closeness, prototypes
from fewmany.method import Method
from fewmany.mflq.network import QueryReader


class MFLQ(Method):
    transductive = True
    learner = "mfl-q"

    # It overrules the nearest prototype only at these odds or better. No rule can gain on every mix
    # of classes by guessing the mix, and this keeps what a wrong guess costs small.
    caution: float = Field(2.0, ge=1)

    @cached_property
    def reader(self) -> QueryReader:
        assert self.run.functional is not None
        return self.run.functional.restore(QueryReader)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        support, query = self.run.centred(support), self.run.centred(query)
        nearest = closeness(query, prototypes(support, labels)).argmax(2, keepdim=True)
        bonus = torch.full(nearest.shape, math.log(self.caution))
        return self.reader.classify(support, labels, query).scatter_add_(2, nearest, bonus)


METHOD = MFLQ
