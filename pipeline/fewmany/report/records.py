"""results/tasks.csv: how many queries of each task each method got right.

It is small enough for Git, and enough to pair any two methods of a run long afterwards.
"""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewmany.runtime.errors import FewmanyError
from fewmany.storage.tables import as_csv


class Place(NamedTuple):
    """Names a cell of the results."""

    dataset: str
    split: str
    protocol: str
    shape: str


@dataclass(frozen=True)
class Record:
    cell: Place
    method: str
    transductive: bool
    paper: str  # the published accuracy, if there is one for this very setting
    queries: np.ndarray  # in each task, or one number for all
    right: np.ndarray

    @property
    def accuracies(self) -> np.ndarray:
        return 100 * self.right / self.queries


COLUMNS = [*Place._fields, "method", "transductive", "paper", "queries", "right"]


def write_records(records: Iterable[Record]) -> str:
    def spaced(counts: np.ndarray) -> str:
        return " ".join(map(str, counts.astype(int)))

    rows = (
        (*r.cell, r.method, r.transductive, r.paper, spaced(r.queries), spaced(r.right))
        for r in records
    )
    return as_csv(COLUMNS, rows)


def read_records(text: str, source: str) -> list[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = csv.DictReader(io.StringIO(text), restval="")
    if rows.fieldnames != COLUMNS:
        raise FewmanyError(f"{source} is no tasks.csv, whose columns are {', '.join(COLUMNS)}")
    try:
        return [_record(row) for row in rows]
    except ValueError as error:
        raise FewmanyError(f"{source} is damaged at line {rows.line_num}: {error}") from None


def _record(row: dict[str, str]) -> Record:
    queries, right = (np.array(row[key].split(), int) for key in ("queries", "right"))
    if len(right) < 2 or not ((right >= 0) & (right <= queries) & (queries > 0)).all():
        raise ValueError("it needs two tasks or more, each with a possible count")
    cell = Place(*(row[key] for key in Place._fields))
    transductive = row["transductive"].lower() == "true"
    return Record(cell, row["method"], transductive, row["paper"], queries, right)
