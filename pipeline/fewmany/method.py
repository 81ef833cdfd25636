"""The one shape of every method, and how a row of `evaluate.methods` becomes one."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from pydantic import Field, InstanceOf
from torch import Tensor, nn

from fewmany.geometry import centred
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.plugins import load
from fewmany.runtime.settings import NONE, Name, Settings, parse
from fewmany.storage.weights import Weights

Scorer = Callable[[Tensor], Tensor]  # from queries to their class scores

MAX_IMAGES = 1_000_000
MAX_PAIRS = 500_000_000  # of a query and a class: 2 GB of probabilities


@dataclass(frozen=True)
class Run:
    """What a method may need of the run that made the embeddings."""

    base_mean: Tensor | float = 0.0
    base_classes: Callable[[], list[Tensor]] | None = None  # each one's raw embeddings
    functional: Weights | None = None
    adapt: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]] | None = None

    def trained[Network: nn.Module](self, kind: Callable[..., Network]) -> Network:
        """The functional that the method's row names, as a network of this kind."""
        assert self.functional is not None
        return self.functional.restore(kind)

    def centred(self, points: Tensor) -> Tensor:
        """Subtract the base classes' mean, then normalise (CL2N)."""
        return centred(points, self.base_mean)


class Method(Settings):
    """A method's fields are its settings. Call it on a batch of tasks."""

    transductive: ClassVar[bool] = False  # whether an answer depends on the other queries
    assumes_balance: ClassVar[bool] = False  # whether it fails when all queries are of one class
    reads_lengths: ClassVar[bool] = False  # whether it uses embeddings that it has not normalised
    reads_views: ClassVar[bool] = False  # whether it reads more of an image than its embedding
    reads_base_classes: ClassVar[bool] = False  # whether it needs all their embeddings
    sorts_queries: ClassVar[bool] = False  # whether it puts them in an order of its own
    # What it can hold at once: the support, and the queries if it reads them all together.
    max_points: ClassVar[int] = 200_000
    max_pairs: ClassVar[int] = 50_000_000  # of those points and the classes
    max_ways: ClassVar[int] = 10_000
    learner: ClassVar[str | None] = None  # the kind of functional that it reads
    adapts: ClassVar[bool] = False

    run: InstanceOf[Run] = Field(exclude=True)

    @abstractmethod
    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        """Map raw embeddings to class scores (tasks, queries, ways), as logits.

        `support` is (tasks, points, width), `labels` (tasks, points) from 0 up, and `query`
        (tasks, queries, width). Classes may have unequal shots, and each has at least one.
        """

    def takes(self, ways: int) -> bool:
        """Whether it applies to tasks with this many classes."""
        return True

    def fit(self, support: Tensor, labels: Tensor) -> Scorer:
        """Do once what needs only the support, for queries that then come in blocks."""
        return partial(self, support, labels)

    def group_size(self, ways: int) -> int | None:
        """The most queries that a transductive method reads together, if not all."""
        return None

    def check(self, name: str, ways: int, examples: int, queries: int) -> None:
        """Refuse, from its sizes alone, a task that it could not answer."""
        if not self.takes(ways):
            raise FewmanyError(f"{name} was trained for another number of classes than {ways:,}")
        together = self.transductive and self.group_size(ways) is None
        held, points = ("images", examples + queries) if together else ("examples", examples)
        for what, count, most in (
            ("classes", ways, self.max_ways),
            (held, points, self.max_points),
            (f"{held} times classes", points * ways, self.max_pairs),
            ("images", examples + queries, MAX_IMAGES),
            ("queries times classes", queries * ways, MAX_PAIRS),
        ):
            if count > most:
                raise FewmanyError(
                    f"{name} takes up to {most:,} {what} in a task, and this one has {count:,}"
                )


class Inductive(Method):
    """A method that is fitted to the support, and then scores each query alone."""

    @abstractmethod
    def fit(self, support: Tensor, labels: Tensor) -> Scorer: ...

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self.fit(support, labels)(query)


class Judging(Method):
    """A method that also says which queries seem to belong to no class."""

    @abstractmethod
    def judge(self, support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """The class scores, and how strange each query is: (tasks, queries)."""

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        return self.judge(support, labels, query)[0]


class Row(Settings, extra="allow"):
    """A row of `evaluate.methods`. Any other key is a setting of the method."""

    method: Name  # the name of the method
    functional: Name  # the row of `train.functionals` that it reads, or `none`
    adapted: Name  # the row of `adapt.variants` that it reads, or `none`

    def build(self, run: Run, where: str) -> Method:
        kind: type[Method] = load("methods", self.method, "METHOD")
        for key, needed in (("functional", kind.learner is not None), ("adapted", kind.adapts)):
            if needed == (getattr(self, key) == NONE):
                need = "needs one" if needed else f"reads none: write {NONE}"
                raise FewmanyError(
                    f"{where}.{key} is {getattr(self, key)}, and {self.method} {need}"
                )
        return parse(kind, {**(self.model_extra or {}), "run": run}, where)
