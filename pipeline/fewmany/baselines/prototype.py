"""The nearest class mean (Snell et al., 2017), on centred and normalised embeddings."""

from torch import Tensor

from fewmany.geometry import closeness, prototypes
from fewmany.method import Method


class Prototype(Method):
    normalise: bool = True  # False is ProtoNet's own rule, for a backbone trained that way

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        if not self.normalise:
            return closeness(query, prototypes(support, labels))
        return 10 * closeness(
            self.run.centred(query), prototypes(self.run.centred(support), labels)
        )


METHOD = Prototype
