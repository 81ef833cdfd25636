"""A learnt rule that refines class scores from the other queries, without assuming their mix.

It sees similarities and never coordinates, so one set of weights serves any backbone, width and
number of classes. One small network is shared by all pairs of a query and a candidate class.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewmany.geometry import centre_on_task, one_hot, unit

CANDIDATES = 10  # the classes nearest to a query; the others keep their distance behind these
SHARPNESS = (8.0, 24.0)  # of the two softmaxes over a query's neighbours
MEMORY = 2  # values that a pair hands to the next round
GROUP = 1000  # the most queries that are read together


class View(NamedTuple):
    """A task's inner products. Class axes come before query axes, which vectorises better."""

    gram: Tensor  # (tasks, queries, queries), with a zero diagonal
    to_support: Tensor  # (tasks, ways, queries): each query with the sum of a class's support
    support_norm: Tensor  # (tasks, ways, 1): that sum's squared length

    @classmethod
    def of(cls, support: Tensor, members: Tensor, query: Tensor) -> "View":
        sums, gram = members.mT @ support, query @ query.mT
        gram.diagonal(dim1=1, dim2=2).zero_()
        return cls(gram, sums @ query.mT, sums.square().sum(2, keepdim=True))


class QueryReader(nn.Module):
    def __init__(self, hidden: int, rounds: int) -> None:
        super().__init__()
        self.arguments, self.rounds = {"hidden": hidden, "rounds": rounds}, rounds
        self.fixed, self.changing = (
            nn.Linear(11, hidden),
            nn.Linear(15 + 2 * MEMORY, hidden, bias=False),
        )
        self.round = nn.Parameter(torch.zeros(rounds, hidden))
        self.rest = nn.Sequential(
            nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 5 + MEMORY)
        )
        self.rest[-1].weight.data[:5] = self.rest[-1].bias.data[:5] = 0  # type: ignore[index]

    def forward(self, support: Tensor, labels: Tensor, query: Tensor) -> list[Tensor]:
        """Scores (tasks, queries, ways) after each round, for normalised embeddings."""
        members = one_hot(labels).to(support)
        shots = members.sum(1)[..., None]
        (tasks, queries, _), ways = query.shape, shots.shape[1]
        centred_support, centred_query = centre_on_task(support, query)
        plain, centred = (
            View.of(support, members, query),
            View.of(centred_support, members, centred_query),
        )
        # Backbones crowd their embeddings to different degrees: measure plain cosines in that unit.
        spread = (1 - (plain.to_support / shots).mean((1, 2), keepdim=True)).clamp(min=0.02)
        nearness = (plain.to_support / shots - plain.support_norm / shots**2 / 2) / spread
        candidates = nearness.topk(CANDIDATES, dim=1).indices if ways > CANDIDATES else None

        def pairs(values: Tensor) -> Tensor:
            values = values.expand(tasks, ways, queries)
            return values if candidates is None else values.gather(1, candidates)

        def dense(values: Tensor) -> Tensor:
            return (
                values
                if candidates is None
                else torch.zeros_like(nearness).scatter(1, candidates, values)
            )

        def relative(values: Tensor) -> Tensor:
            return 4 * (values - values.mean(1, keepdim=True))

        cosines = [
            pairs(v.to_support * v.support_norm.clamp(min=1e-6).rsqrt()) for v in (plain, centred)
        ]
        near, cosine = relative(pairs(nearness)), relative(cosines[0] / spread)
        sizes = [
            torch.full_like(near, math.log(n) / 3 - 1) for n in (ways, queries, support.shape[1])
        ]
        fixed = [
            near,
            cosine,
            relative(cosines[1]),
            2 * cosines[1],
            (1 - cosines[0]) / spread - 1,
            *sizes,
        ]
        fixed += [pairs(1 / shots), relative(pairs(shots.log())) / 4]
        fixed += [pairs((1 - plain.support_norm / shots**2) / spread)]
        context = self.fixed(torch.stack(fixed, dim=3))

        others = 1 - torch.eye(queries).to(query)
        closest = centred.gram - 1e4 * (1 - others)
        links = [((s * closest).clamp(min=-30).softmax(2) * others).mT for s in SHARPNESS]
        behind = 8 * (nearness - pairs(nearness).amin(1, keepdim=True))
        scores, memory, results = 2 * near, near.new_zeros(*near.shape, MEMORY), []
        for index in range(self.rounds):
            p = scores.clamp(min=scores.detach().amax(1, keepdim=True) - 30).softmax(1)
            weights = dense(p)
            mass = weights.sum(2, keepdim=True)
            rivals = pairs(mass) - p  # the class's soft count among the other queries
            means, refined = [], []
            for view in (plain, centred):
                total = view.to_support + weights @ view.gram  # each query with its class's sum
                norm = view.support_norm + (weights * (view.to_support + total + weights)).sum(
                    2, keepdim=True
                )
                without = pairs(norm) - p * (2 * pairs(total) + p)
                means.append(pairs(total) / (pairs(shots) + rivals))
                refined.append(pairs(total) * without.clamp(min=0.05).rsqrt())

            def class_mean(values: Tensor) -> Tensor:
                return pairs(dense(p * values).sum(2, keepdim=True) / (mass + 0.5))  # noqa: B023

            mean, pulled = relative(means[1]), relative(refined[0] / spread)
            share = ((rivals + 0.5) / ((queries - 1) / ways + 0.5)).log()
            changing = [
                mean,
                pulled,
                relative(means[0] / spread),
                relative(refined[1]),
                2 * refined[1],
            ]
            changing += [2 * pairs(weights @ link) - 1 for link in links]
            changing += [
                2 * p - 1,
                (2 * p.amax(1, keepdim=True) - 1).expand_as(p),
                (p + 1e-4).log() / 4 + 1,
            ]
            changing += [share / 2, rivals.log1p() / 2 - 1, 4 * class_mean(means[1])]
            changing += [class_mean(near), class_mean(p)]
            for own in memory.unbind(3):
                changing += [own, pairs(dense(own) @ links[0])]
            output = self.rest(
                context + self.changing(torch.stack(changing, dim=3)) + self.round[index]
            )
            *gains, delta = output[..., :5].unbind(3)
            memory = output[..., 5:].tanh()
            scores = (
                scores / 2
                + (1 + gains[0]) * near
                + gains[1] * cosine
                + gains[2] * mean
                + gains[3] * pulled
                + 3 * delta
            )
            if candidates is None:
                results.append(scores.mT)
            else:
                results.append(
                    (scores.amin(1, keepdim=True) + behind).scatter(1, candidates, scores).mT
                )
            if not self.training:
                del results[:-1]
        return results

    def classify(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """Scores for centred embeddings. Many queries are read in groups, so the cost stays linear."""
        device = self.round.device
        support, labels, query = unit(support).to(device), labels.to(device), unit(query).to(device)
        groups = math.ceil(query.shape[1] / GROUP)
        if groups == 1:
            return self(support, labels, query)[-1].cpu()
        # A hash of each query's bits deals the groups, so their order in the input plays no part.
        odd = torch.arange(1, 2 * query.shape[2], 2, dtype=torch.int32, device=device)
        order = (
            (query.view(torch.int32) * odd).sum(2).remainder(1_000_003).argsort(dim=1, stable=True)
        )
        scores = query.new_empty(*query.shape[:2], int(labels.max()) + 1)
        task = torch.arange(len(query), device=device)[:, None]
        for group in range(groups):
            rows = order[:, group::groups]
            scores[task, rows] = self(support, labels, query[task, rows])[-1]
        return scores.cpu()
