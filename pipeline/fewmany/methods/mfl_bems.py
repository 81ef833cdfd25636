"""`mfl-bems`: soft k-means on BEMS's embedding and the plain one, with a functional as the prior.

MFL brings what the base classes know about classifiers, and BEMS what the queries show.
"""

from functools import cached_property

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from fewmany.functionals.mfl.network import Functional
from fewmany.geometry import centre_on_task, in_span, soft_kmeans
from fewmany.method import Method


class MFLWithBEMS(Method):
    transductive = True
    assumes_balance = True
    learner = "mfl"
    adapts = True
    max_points = 2000
    max_ways = 100

    temperature: PositiveFloat = 5.0  # how sharp the soft assignments are
    steps: NonNegativeInt = 10  # rounds of soft k-means
    prior: NonNegativeFloat = 0.3  # the weight of the functional's scores
    # The share of each squared distance that is taken on BEMS's embedding; the rest is plain.
    adapted_share: float = Field(0.03, gt=0, le=1)
    c: PositiveFloat = 10.0  # C for the classifiers that the functional improves

    @cached_property
    def functional(self) -> Functional:
        return self.run.trained(Functional)

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        assert self.run.adapt is not None
        prior = self.prior * self.functional.classify(support, labels, query, [self.c])
        adapted = centre_on_task(*self.run.adapt(support, labels, query))
        plain = in_span(*centre_on_task(self.run.centred(support), self.run.centred(query)))
        support, query = (
            torch.cat([self.adapted_share**0.5 * z, (1 - self.adapted_share) ** 0.5 * x], dim=2)
            for z, x in zip(adapted, plain, strict=True)
        )
        return soft_kmeans(support, labels, query, self.temperature, self.steps, lambda _: prior)


METHOD = MFLWithBEMS
