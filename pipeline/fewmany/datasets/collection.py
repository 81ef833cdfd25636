"""What every source becomes before it is stored: labelled items, and a split for each class."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fewmany.runtime.settings import Split


@dataclass(frozen=True)
class Collection:
    names: Sequence[object]  # where each item came from, for messages
    labels: Sequence[str]
    splits: dict[str, Split]
    load: Callable[[int], np.ndarray]  # item i: an image (size, size, 3), or features (width,)


def in_order(classes: Iterable[str]) -> list[str]:
    """Sort class names: numbers by value, then the others by their characters."""
    return sorted(set(classes), key=lambda n: (0, int(n), n) if n.isdecimal() else (1, 0, n))


def split_by_index(classes: Iterable[str]) -> dict[str, Split]:
    """The standard rule of CUB, Cars and Places: of every four classes, two are base."""
    cycle: tuple[Split, ...] = ("base", "validation", "base", "novel")
    return {name: cycle[index % 4] for index, name in enumerate(in_order(classes))}
