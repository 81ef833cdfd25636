"""The one shape of every method, and how a row of `evaluate.methods` becomes one."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, InstanceOf
from torch import Tensor

from fewmany.compute.weights import Network, Weights
from fewmany.geometry import unit
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import Name, Settings, parse

NONE = "none"  # in a row: it reads no functional, or no adapted embeddings
Code = Annotated[str, Field(pattern=r"^\w+(/\w+)*(\.py)?$")]


@dataclass(frozen=True)
class Run:
    """What a method may need of the run that made the embeddings."""

    base_mean: Tensor | float = 0.0
    base_classes: Callable[[], list[Tensor]] | None = None  # each one's raw embeddings
    functional: Weights | None = None
    adapt: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]] | None = None

    def trained(self, kind: Callable[..., Network]) -> Network:
        """The functional that the method's row names, as a network of this kind."""
        assert self.functional is not None
        return self.functional.restore(kind)

    def centred(self, points: Tensor) -> Tensor:
        """Subtract the base classes' mean, then normalise (CL2N)."""
        moved = points - self.base_mean
        return unit(moved, out=moved)


class Method(Settings):
    """A method's fields are its settings. Call it on a batch of tasks."""

    transductive: ClassVar[bool] = False  # whether an answer depends on the other queries
    assumes_balance: ClassVar[bool] = False
    max_points: ClassVar[int] = 1_000_000  # support and queries in one task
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

    def check_size(self, name: str, ways: int, points: int) -> None:
        if ways > self.max_ways or points > self.max_points:
            raise FewmanyError(
                f"{name} takes up to {self.max_ways:,} classes and {self.max_points:,} images in a "
                f"task, and this one has {ways:,} and {points:,}"
            )


class Row(Settings, extra="allow"):
    """A row of `evaluate.methods`. DVC reads these three keys; the others are the method's own."""

    code: Code
    functional: Name
    adapted: Name

    def build(self, run: Run, where: str) -> Method:
        kind: type[Method] = load(self.code, "method", where)
        for key, needed in (("functional", kind.learner is not None), ("adapted", kind.adapts)):
            if needed == (getattr(self, key) == NONE):
                need = "needs one" if needed else f"reads none: write {NONE}"
                raise FewmanyError(f"{where}.{key} is {getattr(self, key)}, and {self.code} {need}")
        return parse(kind, {**(self.model_extra or {}), "run": run}, where)


def load(code: str, part: str, where: str) -> Any:
    """The name `PART` in a file of the library or, for a folder, in its `part.py`."""
    path = Path(code) if code.endswith(".py") else Path(code) / f"{part}.py"
    if not (Path(__file__).parent / path).is_file():
        raise FewmanyError(f"{where}.code is {code}, and there is no pipeline/fewmany/{path}")
    module = import_module(".".join(["fewmany", *path.with_suffix("").parts]))
    if not hasattr(module, part.upper()):
        raise FewmanyError(f"{where}.code is {code}, which defines no {part.upper()}")
    return getattr(module, part.upper())
