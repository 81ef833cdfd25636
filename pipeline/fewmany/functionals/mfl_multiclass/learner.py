"""The multi-class functional, with a fresh set of tuples in each outer round (Algorithm 3)."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from math import ceil

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from fewmany.functionals.mfl.loss import VALIDATION_C, FunctionalLearner
from fewmany.functionals.mfl.network import Functional
from fewmany.geometry import in_span, one_hot, prototypes
from fewmany.learner import Material
from fewmany.runtime.errors import FewmanyError
from fewmany.solvers.classifiers import fit_classifiers, linear_scores
from fewmany.solvers.primal import derivatives
from fewmany.storage.class_rows import group_rows
from fewmany.storage.weights import Weights
from fewmany.tuples.layout import unit_base

type Three = tuple[Tensor, Tensor, Tensor]


class MulticlassLearner(FunctionalLearner):
    ways: int = Field(ge=2)  # the number of classes in the tasks that it is for
    shots: PositiveInt = 1  # shots in each few-shot set
    rounds: PositiveInt = 5  # outer rounds, each of which solves fresh tuples
    episodes: PositiveInt = 500  # many-shot episodes in a round
    sets: PositiveInt = 200  # few-shot sets in an episode
    # The values of C for each few-shot set; null takes the two-class tuples' `episodes.cs`.
    cs: list[PositiveFloat] | None = Field(None, min_length=1)
    # C for the many-shot classifier; null takes `episodes.many_shot_c`.
    many_shot_c: PositiveFloat | None = None

    def train(self, material: Material) -> Weights:
        assert material.tuples is not None
        # It solves tuples of its own, on the same terms as the two-class ones.
        cs = self.cs or material.tuples.attributes["cs"]
        many_shot_c = self.many_shot_c or material.tuples.attributes["many_shot_c"]
        base = torch.from_numpy(unit_base(material.embeddings))
        members = group_rows(material.embeddings.read("base/labels"))
        if len(members) < self.ways:
            raise FewmanyError(f"ways is {self.ways}, and there are {len(members)} base classes")
        per_epoch = ceil(self.episodes * self.sets * len(cs) / self.batch_size)
        per_round = self.epochs * per_epoch if self.epochs else ceil(self.steps / self.rounds)
        torch.manual_seed(self.seed)
        shape = (base.shape[1], self.form, self.blocks, self.hidden, self.dropout)
        network = Functional(*shape, loss="multinomial", ways=self.ways)
        episode = partial(self._episode, base, members, cs, many_shot_c)
        return self.optimise(
            network,
            lambda first: self.errors(
                network, self._batches(base, episode, per_round, first), material.device
            ),
            lambda: material.validate(partial(network.classify, cs=[VALIDATION_C]), self.ways),
            per_round * self.rounds,
            material,
        )

    @property
    def _labels(self) -> Tensor:
        return torch.arange(self.ways).repeat_interleave(self.shots)[None]

    def _batches(
        self, base: Tensor, draw: Callable[[np.random.Generator], Three], per_round: int, first: int
    ) -> Iterator[Three]:
        for outer in count(first // per_round):
            rng = np.random.default_rng([self.seed, outer])
            drawn = [draw(rng) for _ in range(self.episodes)]
            many_shot, support, duals = (torch.stack(part) for part in zip(*drawn, strict=True))
            for step in range(max(first, outer * per_round), (outer + 1) * per_round):
                rng = np.random.default_rng([self.seed, outer, step, 1])
                episode, c, chosen = (
                    rng.integers(n, size=self.batch_size) for n in duals.shape[:3]
                )
                x, dual = base[support[episode, chosen]], duals[episode, c, chosen]
                few_shot = torch.cat([dual[..., :-1] @ x, dual[..., -1:]], dim=2)
                yield (
                    few_shot.flatten(1),
                    prototypes(x, self._labels).flatten(1),
                    many_shot[episode].flatten(1),
                )

    def _episode(
        self,
        base: Tensor,
        members: list[np.ndarray],
        cs: list[float],
        many_shot_c: float,
        rng: np.random.Generator,
    ) -> Three:
        """A many-shot classifier, the rows of its few-shot sets, and their duals at each C."""
        classes = [members[c] for c in rng.choice(len(members), self.ways, replace=False)]
        every = torch.arange(self.ways).repeat_interleave(torch.tensor([len(c) for c in classes]))
        many_shot = fit_classifiers(
            base[np.concatenate(classes)][None], every[None], many_shot_c, "multinomial"
        )
        picks = [
            rows[rng.random((self.sets, len(rows))).argsort()[:, : self.shots]] for rows in classes
        ]
        support = torch.from_numpy(np.concatenate(picks, axis=1))
        x, _ = in_span(base[support], base[support[:, :0]])
        labels = self._labels.expand(self.sets, -1)
        duals = []
        for c in cs:
            fitted = fit_classifiers(x, labels, c, "multinomial")
            # At the optimum W = −C ∇ℓ X, in any basis.
            slopes, _ = derivatives(
                "multinomial", linear_scores(fitted, x).mT.numpy(), one_hot(labels).mT.numpy()
            )
            duals.append(torch.cat([-c * torch.from_numpy(slopes), fitted[..., -1:]], dim=2))
        return many_shot[0], support, torch.stack(duals)


LEARNER = MulticlassLearner
