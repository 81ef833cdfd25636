"""Train a functional on the stored tuples (Algorithms 1 and 2)."""

from collections.abc import Iterable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from fewmany.compute.device import fast_precision
from fewmany.compute.weights import Weights
from fewmany.learner import Learner, Material
from fewmany.mfl.functional import Form, Functional
from fewmany.mfl.layout import unit_base
from fewmany.mfl.tuples import TupleStream

VALIDATION_C = 10.0


class FunctionalLearner(Learner):
    kind = "mfl"

    form: Form
    blocks: PositiveInt

    def train(self, material: Material) -> Weights:
        assert material.tuples is not None
        base = unit_base(material.embeddings)
        stream = TupleStream(material.tuples, base, self.batch_size, self.form != "plain")
        torch.manual_seed(self.seed)
        loss = material.tuples.attributes["classifier"]
        network = Functional(base.shape[1], self.form, self.blocks, self.hidden, self.dropout, loss)
        return self.optimise(
            network,
            lambda first: squared_errors(
                network, stream.batches(self.seed, first), material.device
            ),
            lambda: material.validate(partial(network.classify, cs=[VALIDATION_C])),
            self.epochs * stream.steps_per_epoch if self.epochs else self.steps,
            material,
        )


def squared_errors(
    network: Functional, batches: Iterable[tuple[Tensor, ...]], device: torch.device
) -> Iterator[Tensor]:
    """Equations 3 to 5: each block's mean squared error to the many-shot classifier."""
    precision = fast_precision(device)
    for batch in batches:
        few_shot, prototypes, many_shot = (part.to(device) for part in batch[:3])
        with precision:
            first, *later = network(few_shot, prototypes)[1:]
        yield sum((F.mse_loss(update, many_shot) for update in later), F.mse_loss(first, many_shot))


LEARNER = FunctionalLearner
