"""Accuracies and paired gains, over the tasks of one run or of several seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
lazy from scipy.special import stdtrit

from fewmany.report.records import Place, Record
from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import hint

type Runs = list[list[Record]]  # of one experiment: they differ only in their seed

REFERENCES = ("logreg", "scikit-learn")  # the first that was scored is the usual one


@dataclass(frozen=True)
class Estimate:
    mean: float
    ci95: float  # the half-width of its 95% interval
    between_tasks: float  # the standard deviation within a run
    between_runs: float | None  # that of the runs' means


def estimate(runs: Sequence[np.ndarray]) -> Estimate:
    """From each run's value for each task.

    Several runs get Student's interval over their means. A few runs may agree by chance, so it is
    never narrower than the interval that the tasks alone give.
    """
    means = np.array([values.mean() for values in runs])
    variances = np.array([values.var(ddof=1) for values in runs])
    half = 1.96 * np.sqrt((variances / [len(values) for values in runs]).sum()) / len(runs)
    spread = None
    if len(runs) > 1:
        spread = float(means.std(ddof=1))
        half = max(half, stdtrit(len(runs) - 1, 0.975) * spread / len(runs) ** 0.5)
    return Estimate(float(means.mean()), float(half), float(variances.mean() ** 0.5), spread)


@dataclass(frozen=True)
class Summary:
    """One method in one cell of one experiment."""

    experiment: str
    cell: Place
    method: str
    transductive: bool
    paper: str
    runs: int
    tasks: int  # of all the runs
    accuracy: Estimate
    reference: str | None
    gain: Estimate | None


def summarise(experiment: str, runs: Runs, against: str | None = None) -> list[Summary]:
    """Gains are paired: each is the difference from `against` on the same task."""
    scored = list(dict.fromkeys(record.method for run in runs for record in run))
    if against and against not in scored:
        raise FewmanyError(
            f"{experiment} did not score {against}{hint(against, scored)}, but {some(scored, 30)}"
        )
    reference = against or next((name for name in REFERENCES if name in scored), None)
    records, gains = defaultdict(list), defaultdict(list)
    for run in runs:
        others = {record.cell: record.accuracies for record in run if record.method == reference}
        for record in run:
            records[record.cell, record.method].append(record)
            if record.method != reference and (other := others.get(record.cell)) is not None:
                if len(other) != len(record.right):
                    raise FewmanyError(f"{experiment} is damaged: {record.method} has other tasks")
                gains[record.cell, record.method].append(record.accuracies - other)
    return [
        Summary(
            experiment,
            *key,
            found[0].transductive,
            found[0].paper,
            runs=len(found),
            tasks=sum(len(record.right) for record in found),
            accuracy=estimate([record.accuracies for record in found]),
            reference=reference if key in gains else None,
            gain=estimate(gains[key]) if key in gains else None,
        )
        for key, found in records.items()
    ]


def select(summaries: list[Summary], methods: list[str], cells: list[str]) -> list[Summary]:
    """Keep what the patterns name, in their order. Unless a split is named, novel classes show."""
    if methods:
        summaries = _matching(summaries, methods, [s.method for s in summaries], "method")
    known = {word for summary in summaries for word in summary.cell}
    if unknown := [word for word in cells if not _among([word], known)]:
        raise FewmanyError(f"no cell has {some(unknown)}. They have {some(sorted(known), 30)}")
    for field in Place._fields:
        values = [getattr(summary.cell, field) for summary in summaries]
        usual = ["novel"] if field == "split" else []
        if named := _among(cells, set(values)) or _among(usual, set(values)):
            summaries = _matching(summaries, named, values, field)
    if not all(_among([word], {w for s in summaries for w in s.cell}) for word in cells):
        raise FewmanyError(f"not all of {some(cells)} were scored together")
    return summaries


def _among(patterns: list[str], words: set[str]) -> list[str]:
    return [pattern for pattern in patterns if any(fnmatchcase(word, pattern) for word in words)]


def _matching(
    summaries: list[Summary], patterns: list[str], values: list[str], what: str
) -> list[Summary]:
    kept: dict[Summary, None] = {}
    for pattern in patterns:
        found = [
            s for s, value in zip(summaries, values, strict=True) if fnmatchcase(value, pattern)
        ]
        if not found:
            raise FewmanyError(f"no {what} is called {pattern}{hint(pattern, values)}")
        kept |= dict.fromkeys(found)
    return list(kept)
