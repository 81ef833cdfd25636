"""The table that compares methods across domains, in percent."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, fields, replace
from typing import Any

import numpy as np

from fewmany.report.outcomes import BINS
from fewmany.report.records import Place, Record
from fewmany.report.results import interval
from fewmany.storage.tables import as_csv
from fewmany.tasks.trials import PLAIN, Cell

REFERENCE = "scikit-learn"  # gains are paired differences from this method
MEAN = "mean"  # in place of a set or a shot count

type Outcomes = dict[str, dict[Cell, np.ndarray]]  # each method's


@dataclass(frozen=True)
class Line:
    """A row of accuracy.csv. NaN stands for what does not apply."""

    dataset: str
    pile: str
    shots: int | str
    method: str
    tasks: int
    accuracy: float
    ci95: float
    gain: float
    gain_ci95: float
    calibration_error: float
    right_when_sure: float  # of the answers that were given at 0.9 or more
    auroc: float  # of strangers against members
    shots_to_match: float = np.nan  # what the reference needs for this accuracy


def compare(outcomes: Outcomes) -> list[Line]:
    """Every cell; the means over the sets, where all have the cell; and those over the shots."""
    lines = [
        _line(cell, method, found, outcomes.get(REFERENCE, {}).get(cell))
        for method, cells in outcomes.items()
        for cell, found in cells.items()
    ]
    sets = len({line.dataset for line in lines})
    lines += [
        _mean(group, dataset=MEAN)
        for group in _grouped(lines, lambda line: (line.pile, line.shots, line.method))
        if len(group) == sets
    ]
    lines = list(_matched(lines))
    by_shots = _grouped(lines, lambda line: (line.dataset, line.pile, line.method))
    return lines + [_mean(group, shots=MEAN) for group in by_shots]


def table(lines: list[Line]) -> str:
    def shown(value: object) -> object:
        return value if not isinstance(value, float) else "" if np.isnan(value) else round(value, 2)

    return as_csv([field.name for field in fields(Line)], (map(shown, astuple(x)) for x in lines))


def records(outcomes: Outcomes, transductive: dict[str, bool]) -> Iterator[Record]:
    for method, cells in outcomes.items():
        for (dataset, pile, shots), found in cells.items():
            cell = Place(dataset, "novel", pile, f"{shots}shot")
            yield Record(cell, method, transductive[method], "", *_counts(found))


def _line(cell: Cell, method: str, found: np.ndarray, reference: np.ndarray | None) -> Line:
    counts, right, confidence = found[:, 1:].sum(0).reshape(3, BINS)
    gains = _accuracies(found) - (np.nan if reference is None else _accuracies(reference))
    return Line(
        *cell,
        method,
        len(found),
        *interval(_accuracies(found)),
        *interval(gains),
        calibration_error=float(100 * np.abs(right - confidence).sum() / counts.sum()),
        right_when_sure=float(100 * right[-1] / counts[-1]) if counts[-1] else np.nan,
        auroc=float(100 * found[:, 0].mean()),
    )


def _counts(found: np.ndarray) -> np.ndarray:
    """Each task's queries, and its right answers."""
    return found[:, 1:].reshape(-1, 3, BINS).sum(2).T[:2]


def _accuracies(found: np.ndarray) -> np.ndarray:
    counts, right = _counts(found)
    return 100 * right / counts


def _grouped(lines: list[Line], key: Callable[[Line], object]) -> list[list[Line]]:
    groups = defaultdict(list)
    for line in lines:
        groups[key(line)].append(line)
    return list(groups.values())


def _mean(lines: list[Line], **names: Any) -> Line:
    """Cells are drawn apart, so their intervals add as squares."""
    merged: dict[str, Any] = {"tasks": sum(line.tasks for line in lines), "shots_to_match": np.nan}
    for name in (field.name for field in fields(Line)[5:-1]):
        values = np.array([getattr(line, name) for line in lines])
        total = np.linalg.norm(values) if name.endswith("ci95") else values.sum()
        merged[name] = float(total) / len(lines)
    return replace(lines[0], **merged | names)


def _matched(lines: list[Line]) -> Iterator[Line]:
    """Read each accuracy off the reference's curve, between the shot counts that were tried."""
    for group in _grouped(lines, lambda line: (line.dataset, line.pile)):
        curve = sorted((x.shots, x.accuracy) for x in group if x.method == REFERENCE)
        if group[0].pile != PLAIN or not curve:
            yield from group
            continue
        shots, reached = np.array(curve).T
        for line in group:
            at = np.interp(
                line.accuracy, np.maximum.accumulate(reached), np.log(shots), *[np.nan] * 2
            )
            yield replace(line, shots_to_match=float(np.exp(at)))
