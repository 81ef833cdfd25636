"""`mfl-bems`: soft k-means on BEMS's embedding, with a functional's scores as the prior.

MFL brings what the base classes know about classifiers, and BEMS what the queries show.
"""

from functools import cached_property

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from fewmany.geometry import centre_on_task, soft_kmeans
from fewmany.method import Method
from fewmany.mfl.functional import Functional


class MFLWithBEMS(Method):
    transductive = True
    assumes_balance = True
    learner = "mfl"
    adapts = True
    max_points = 2000
    max_ways = 100

    temperature: PositiveFloat = 3.0
    steps: NonNegativeInt = 30
    prior: NonNegativeFloat = 0.3
    c: PositiveFloat = 10.0

    @cached_property
    def functional(self) -> Functional:
        assert self.run.functional is not None
        return self.run.functional.restore(Functional)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        assert self.run.adapt is not None
        prior = self.prior * self.functional.classify(support, labels, query, [self.c])
        support, query = centre_on_task(*self.run.adapt(support, labels, query))
        return soft_kmeans(support, labels, query, self.temperature, self.steps, lambda _: prior)


METHOD = MFLWithBEMS
