"""Train the chain from its last block to its first, on ‖F(θ) − θ*‖² + λ · a classification loss."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from fewmany.functionals.metamodelnet.network import BLOCKS, Chain
from fewmany.learner import Descent, Learner, Material
from fewmany.runtime.device import fast_precision
from fewmany.solvers.classifiers import linear_scores
from fewmany.storage.weights import Weights
from fewmany.tuples.layout import unit_base
from fewmany.tuples.stream import TupleStream


class ChainLearner(Learner, Descent):
    kind = "metamodelnet"

    epochs: PositiveInt | None
    classification_weight: NonNegativeFloat = 1.0  # λ, the weight of the classification loss

    def train(self, material: Material) -> Weights:
        assert material.tuples is not None
        base, device = unit_base(material.embeddings), material.device
        labels = material.embeddings.read("base/labels")
        usable, per_class = np.flatnonzero(labels >= 0), material.tuples.attributes["per_class"]
        stream = TupleStream(material.tuples, base, self.batch_size, prototypes=False)
        steps = self.epochs * stream.steps_per_epoch if self.epochs else self.steps
        torch.manual_seed(self.seed)
        chain = Chain(base.shape[1], material.tuples.attributes["classifier"])

        def losses(first: int) -> Iterator[Tensor]:
            for step, batch in enumerate(stream.batches(self.seed, first), first):
                # The first quarter trains the last block, the next adds the one before, and so on.
                earliest = max(0, BLOCKS - 1 - step * (BLOCKS + 1) // steps)
                chosen = batch.shots >= min(2**earliest, int(batch.shots.topk(2).values[1]))
                with fast_precision(device):
                    improved = chain(
                        batch.few_shot[chosen].to(device), batch.shots[chosen].to(device)
                    )
                # A sum over the width would drown the classification loss.
                error = F.mse_loss(improved, batch.many_shot[chosen].to(device))
                rows = np.random.default_rng([self.seed, step]).choice(usable, 256)
                scores = linear_scores(
                    improved[None], torch.from_numpy(base[rows]).to(device)[None]
                )
                positive = (
                    torch.from_numpy(labels[rows])[:, None] == batch.episodes[chosen] // per_class
                )
                # Weighted as in a many-shot episode, where a third of the images are positive.
                odds = torch.tensor(labels.max() / 2, device=device)
                wrong = F.binary_cross_entropy_with_logits(
                    scores[0], positive.to(scores), pos_weight=odds
                )
                yield error + self.classification_weight * wrong

        return self.optimise(
            chain, losses, lambda: material.validate(chain.classify), steps, material
        )


LEARNER = ChainLearner
