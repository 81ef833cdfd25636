"""`mfl-q` as a method."""

from functools import cached_property

from torch import Tensor

from fewmany.method import Method
from fewmany.mflq.network import QueryReader


class MFLQ(Method):
    transductive = True
    learner = "mfl-q"

    @cached_property
    def reader(self) -> QueryReader:
        assert self.run.functional is not None
        return self.run.functional.restore(QueryReader)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self.reader.classify(
            support - self.run.base_mean, labels, query - self.run.base_mean
        )


METHOD = MFLQ
