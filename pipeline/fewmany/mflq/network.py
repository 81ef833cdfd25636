"""A learnt rule that refines class scores from the other queries, without assuming their mix.

It sees similarities and never coordinates, so one set of weights serves any backbone, width and
number of classes. One small network is shared by all pairs of a query and a candidate class.
"""

import math

import torch
from torch import Tensor, nn

from fewmany.geometry import unit
from fewmany.mflq.evidence import CHANGING, FIXED, Evidence

MEMORY = 2  # values that a pair hands to the next round


def group_size(ways: int) -> int:
    """The most queries that are read together. More add little but time."""
    return min(1000, max(300, 20 * ways))


class QueryReader(nn.Module):
    def __init__(self, hidden: int, rounds: int) -> None:
        super().__init__()
        self.arguments = {"hidden": hidden, "rounds": rounds}
        self.fixed = nn.Linear(FIXED, hidden)
        self.changing = nn.Linear(CHANGING + 2 * MEMORY, hidden, bias=False)
        self.round = nn.Parameter(torch.zeros(rounds, hidden))
        middle, last = nn.Linear(hidden, hidden), nn.Linear(hidden, 5 + MEMORY)
        last.weight.data[:5] = last.bias.data[:5] = 0  # so it starts as the nearest prototype
        self.rest = nn.Sequential(nn.ReLU(inplace=True), middle, nn.ReLU(), last)

    def forward(self, support: Tensor, labels: Tensor, query: Tensor) -> list[Tensor]:
        """Scores (tasks, queries, ways) for normalised embeddings: in training, after each round.

        In a round, score ← score/2 + δ + a weighted sum of four similarities to the class.
        """
        evidence = Evidence(support, labels, query)
        near, cosine, *_ = fixed = evidence.fixed()
        context = self.fixed(torch.stack(fixed, dim=3))
        scores, memory, rounds = 2 * near, near.new_zeros(*near.shape, MEMORY), []
        for offset in self.round:
            p = scores.clamp(min=scores.detach().amax(1, keepdim=True) - 30).softmax(1)
            mean, centre, *_ = changing = evidence.changing(p)
            for own in memory.unbind(3):
                changing += [own, evidence.among_neighbours(own)]
            output = self.rest(context + self.changing(torch.stack(changing, dim=3)) + offset)
            a, b, c, d, delta = output[..., :5].unbind(3)
            scores = scores / 2 + (1 + a) * near + b * cosine + c * mean + d * centre + 3 * delta
            memory = output[..., 5:].tanh()
            rounds.append(scores)
        return [evidence.all_scores(found) for found in (rounds if self.training else rounds[-1:])]

    def classify(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """Scores for centred embeddings. Many queries are read in groups, at a linear cost."""
        device = self.round.device
        support, labels, query = unit(support).to(device), labels.to(device), unit(query).to(device)
        ways = int(labels.max()) + 1
        groups = math.ceil(query.shape[1] / group_size(ways))
        if groups == 1:
            return self(support, labels, query)[-1].cpu()
        # A hash of each query's bits deals the groups, so their order in the input plays no part.
        odd = torch.arange(1, 2 * query.shape[2], 2, dtype=torch.int32, device=device)
        order = (
            (query.view(torch.int32) * odd).sum(2).remainder(1_000_003).argsort(dim=1, stable=True)
        )
        scores = query.new_empty(*query.shape[:2], ways)
        task = torch.arange(len(query), device=device)[:, None]
        for group in range(groups):
            rows = order[:, group::groups]
            scores[task, rows] = self(support, labels, query[task, rows])[-1]
        return scores.cpu()
