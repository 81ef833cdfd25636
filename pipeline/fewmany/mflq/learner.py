"""Train `mfl-q` on base-class tasks of every shape and mix that users bring."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from fewmany.compute.weights import Weights
from fewmany.geometry import closeness, prototypes, unit
from fewmany.learner import Learner, Material
from fewmany.mflq.evidence import CANDIDATES
from fewmany.mflq.network import QueryReader, group_size
from fewmany.runtime.store import Store

STANDARD_PAIRS = 375  # of a query and a class, in a 5-way task: `batch_size` counts such tasks
VALIDATION_SHAPES = 200


class ReaderLearner(Learner):
    kind = "mfl-q"
    reads_tuples = False
    max_gradient = 1.0

    rounds: PositiveInt = 8
    regret: NonNegativeFloat = 4.0
    balanced: bool = False  # whether to count on every class having as many queries
    # The shares of tasks that are 5-way with 75 queries, that have even queries, and whose
    # embeddings are altered to resemble another backbone's.
    standard: float = Field(0.3, ge=0, le=1)
    even: float = Field(0.2, ge=0, le=1)
    altered: float = Field(0.6, ge=0, le=1)

    def train(self, material: Material) -> Weights:
        base, validation = (Pool(material.embeddings, split) for split in ("base", "validation"))
        torch.manual_seed(self.seed)
        reader = QueryReader(self.hidden, self.rounds, self.balanced)

        def loss(rng: np.random.Generator) -> Tensor:
            *task, truth = self._tasks(base, rng, material.device)
            found = reader(*task)
            rounds = torch.stack([F.cross_entropy(scores.mT, truth) for scores in found])
            # A task that goes worse than by the nearest prototype costs extra, despite the others.
            plain = closeness(task[2], prototypes(*task[:2])).argmax(2) == truth
            right = (3 * found[-1]).softmax(2).gather(2, truth[..., None])[..., 0]
            regret = (plain.float() - right).mean(1).relu().mean()
            return rounds[-1] + 0.3 * rounds.mean() + self.regret * regret

        def losses(first: int) -> Iterator[Tensor]:
            for step in count(first):
                rng = np.random.default_rng([self.seed, step])
                yield loss(rng) + loss(rng)  # two shapes, so that neither pulls the weights alone

        def validate() -> float:
            """On the same mix of shapes as in training, since it must serve them all."""
            rng, shapes = np.random.default_rng(0), min(self.steps, VALIDATION_SHAPES)
            drawn = (self._tasks(validation, rng, material.device) for _ in range(shapes))
            right = [
                (reader(*task)[-1].argmax(2) == truth).float().mean() for *task, truth in drawn
            ]
            return 100 * torch.stack(right).mean().item()

        return self.optimise(reader, losses, validate, self.steps, material)

    def _tasks(self, pool: "Pool", rng: np.random.Generator, device: torch.device) -> list[Tensor]:
        """A batch of one shape: the support, its labels, the queries and theirs."""
        shots, queries = self._shape(len(pool.sizes), rng)
        ways = len(shots)
        cost = queries * min(ways, CANDIDATES) + (shots.sum() + queries) * 2
        tasks = max(1, self.batch_size * STANDARD_PAIRS // 2 // cost)
        concentration = _log_uniform(0.03, 20, rng, (tasks, 1))
        shares = rng.gamma(np.broadcast_to(concentration, (tasks, ways))) + 1e-30
        counts = rng.multinomial(queries, shares / shares.sum(1, keepdims=True))
        kind = rng.random(tasks) / max(self.even, 1e-9)  # half of the even ones only on average
        counts[kind < 1] = rng.multinomial(queries, np.full(ways, 1 / ways), (kind < 1).sum())
        exactly_even = (kind < 0.5) | self.balanced
        counts[exactly_even] = np.bincount(np.arange(queries) % ways, minlength=ways)
        points, labels = pool.draw(shots, counts, self.altered, rng)
        (support, query), (known, unknown) = (
            t.to(device).tensor_split([shots.sum()], dim=1) for t in (points, labels)
        )
        return [support, known, query, unknown]

    def _shape(self, classes: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Each class's shots, and the number of queries."""
        if rng.random() < self.standard:
            return np.full(min(5, classes), rng.choice([1, 1, 5])), 75
        ways = min(classes, int(_log_uniform(2, rng.choice([12, 200]), rng)))
        shots = _log_uniform(1, 21, rng, ways if rng.random() < 0.3 else 1).astype(int)
        return np.broadcast_to(shots, ways), int(_log_uniform(1, group_size(ways) + 1, rng))


class Pool:
    """The classes to draw tasks from. Turned images make new ones, as hard as novel classes."""

    def __init__(self, embeddings: Store, split: str) -> None:
        mean = torch.from_numpy(embeddings.read("base/mean"))
        labels, parts = embeddings.read(f"{split}/labels"), [embeddings.read(f"{split}/embeddings")]
        if split == "base" and "turned/embeddings/zarr.json" in embeddings.attributes["files"]:
            parts += list(embeddings.read("turned/embeddings"))
        classes = [x[labels[: len(x)] == label] for x in parts for label in range(labels.max() + 1)]
        classes = [unit(torch.from_numpy(x) - mean) for x in classes if len(x) > 1]
        self.points, self.means = torch.cat(classes), torch.stack([x.mean(0) for x in classes])
        self.sizes = np.array([len(x) for x in classes])
        self.starts = np.cumsum(self.sizes) - self.sizes

    def draw(
        self, shots: np.ndarray, counts: np.ndarray, altered: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Points and labels of tasks with `counts` (tasks, ways) queries, the support first."""
        tasks, ways = counts.shape
        classes = rng.random((tasks, len(self.sizes))).argsort()[:, :ways]
        each = np.hstack([np.broadcast_to(shots, counts.shape), counts]).ravel()
        labels = np.tile(np.arange(ways), 2 * tasks).repeat(each).reshape(tasks, -1)
        rank = (np.arange(labels.size) - (np.cumsum(each) - each).repeat(each)).reshape(tasks, -1)
        chosen = np.take_along_axis(classes, labels, 1)
        # A class's rows are shuffled: its support and then its queries are a run from a random
        # start. A class that runs out repeats images, but no query repeats the support.
        size = self.sizes[chosen]
        known = np.minimum(shots[labels], size - 1)
        place = np.where(
            np.arange(rank.shape[1]) < shots.sum(), rank % known, known + rank % (size - known)
        )
        start = np.take_along_axis(rng.integers(1 << 30, size=counts.shape), labels, 1)
        points = self.points[self.starts[chosen] + (start + place) % size]

        # Stronger backbones give classes that are tighter and nearer to orthogonal (signs flipped
        # by class), detail that no two images share, and an offset common to all.
        change = (rng.random((1, tasks, 1, 1)) < altered) * rng.random((5, tasks, 1, 1))
        tighten, part, misled, noise, offset = torch.from_numpy(change).float()
        generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
        count, width = points.shape[1:]
        random = unit(torch.randn(tasks, count + 1, width, generator=generator))
        signs = 1 - 2.0 * (torch.rand(tasks, ways, width, generator=generator) < part**2 / 2)
        points = points.lerp(self.means[chosen], 0.5 * tighten - 0.1 * tighten.sign())
        points = unit(points * signs[np.arange(tasks)[:, None], labels])
        # In fine-grained domains images also cluster by what is no class: pose, colour, background.
        themes = rng.integers(len(self.sizes), size=(tasks, int(_log_uniform(2, 30, rng))))
        theme = np.take_along_axis(themes, rng.integers(themes.shape[1], size=labels.shape), 1)
        distraction = self.points[self.starts[theme] + rng.integers(self.sizes[theme])]
        points += (3 * misled - 1.2).clamp(min=0) * distraction.lerp(self.means[theme], 0.5)
        points += 1.2 * noise * random[:, 1:] + 2 * offset**3 * random[:, :1]
        return unit(points), torch.from_numpy(labels)


def _log_uniform(
    low: float, high: float, rng: np.random.Generator, size: int | tuple[int, ...] = ()
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


LEARNER = ReaderLearner
