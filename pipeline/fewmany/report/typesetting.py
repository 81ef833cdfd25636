"""Summaries as a table in Markdown, LaTeX or CSV."""

import re
from collections.abc import Iterable
from dataclasses import astuple, fields

from tabulate import tabulate

from fewmany.report.records import Place
from fewmany.report.summary import Estimate, Summary
from fewmany.storage.tables import as_csv

type Table = list[list[str]]  # the header, and then the rows

NOTHING = "–"


def as_numbers(summaries: list[Summary]) -> str:
    """CSV with every statistic, for other programs."""

    def numbers(found: Estimate | None) -> list[float | None]:
        values = astuple(found) if found else [None] * len(fields(Estimate))
        return [value and round(value, 2) for value in values]

    def row(s: Summary) -> list[object]:
        about = [s.experiment, *s.cell, s.method, s.transductive, s.paper, s.runs, s.tasks]
        return [*about, *numbers(s.accuracy), s.reference, *numbers(s.gain)]

    spreads = ["ci95", "sd_tasks", "sd_runs"]
    columns = ["experiment", *Place._fields, "method", "transductive", "paper", "runs", "tasks"]
    columns += ["accuracy", *spreads, "reference", "gain", *(f"gain_{name}" for name in spreads)]
    return as_csv(columns, map(row, summaries))


def as_markdown(summaries: list[Summary], long: bool) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_<>|&~$]|\](?=[(\[]))", r"\\\1", text)

    header, *rows = ([plain(cell) for cell in row] for row in _table(summaries, long))
    body = tabulate(rows, header, "github", disable_numparse=True)
    return f"{body}\n\n{plain(_caption(summaries, long))}\n"


def as_latex(summaries: list[Summary], long: bool) -> str:
    """A tabular for the booktabs package, with its caption as a comment."""
    header, *rows = _table(summaries, long)
    body = tabulate(rows, header, "latex_booktabs", disable_numparse=True)
    for sign, command in {"±": r"$\pm$", "−": "$-$", NOTHING: "--"}.items():
        body = body.replace(sign, command)
    return f"% {' '.join(_caption(summaries, long).split())}\n{body}\n"


def with_interval(found: Estimate, signed: bool = False) -> str:
    mean = f"{found.mean:{'+' * signed}z.1f}".replace("-", "−")
    return f"{mean} ±{found.ci95:.1f}"


def _table(summaries: list[Summary], long: bool) -> Table:
    several = len({summary.experiment for summary in summaries}) > 1
    shared = _shared(summaries)
    varying = [field for field in Place._fields if field not in shared]
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for summary in summaries:
        names = (*[summary.experiment] * several, summary.method + " (T)" * summary.transductive)
        cell = ", ".join(_words(getattr(summary.cell, field) for field in varying))
        if long:
            rows[*names, cell] = _statistics(summary)
        else:
            rows.setdefault(names, {})[cell] = _in_brief(summary)
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    header = [*["Experiment"] * several, "Method", *["Tasks"] * long, *columns]
    return [header, *([*names, *(rows[names].get(c, NOTHING) for c in columns)] for names in rows)]


def _in_brief(summary: Summary) -> str:
    gain = f" ({with_interval(summary.gain, signed=True)})" if summary.gain else ""
    return with_interval(summary.accuracy) + gain + f" [{summary.paper}]" * bool(summary.paper)


def _statistics(summary: Summary) -> dict[str, str]:
    found = {"Accuracy": with_interval(summary.accuracy)}
    if (spread := summary.accuracy.between_runs) is not None:
        found["SD between runs"] = f"{spread:.1f}"
    found["SD between tasks"] = f"{summary.accuracy.between_tasks:.1f}"
    if summary.gain:
        found["Gain"] = with_interval(summary.gain, signed=True)
    return found | ({"Paper": summary.paper} if summary.paper else {})


def _shared(summaries: list[Summary]) -> dict[str, str]:
    """What every cell has in common. The shape always heads a column."""
    values = {field: {getattr(s.cell, field) for s in summaries} for field in Place._fields[:-1]}
    return {field: found.pop() for field, found in values.items() if len(found) == 1}


def _words(values: Iterable[str]) -> list[str]:
    """5way1shot becomes 5-way 1-shot."""
    return [re.sub(r"(\d)(way|shot)(?=\d|$)", r"\1-\2 ", value).strip() for value in values]


def _caption(summaries: list[Summary], long: bool) -> str:
    def span(counts: Iterable[int], thing: str) -> str:
        low, *_, high = 2 * sorted(set(counts))
        return f"{low:,}{f' to {high:,}' * (high > low)} {thing}{'s' * (high > 1)}"

    runs = span((s.runs for s in summaries), "run")
    tasks = span((s.tasks // s.runs for s in summaries), "task")
    where = f" ({', '.join(shared.values())})" if (shared := _shared(summaries)) else ""
    sentences = [f"Accuracy in percent with its 95% interval, from {runs} of {tasks}{where}."]
    if references := " or ".join(dict.fromkeys(s.reference for s in summaries if s.reference)):
        place = "The gain is" if long else "Round brackets hold the gain"
        sentences.append(f"{place} over {references} on the same tasks.")
    if not long and any(summary.paper for summary in summaries):
        sentences.append("Square brackets hold the paper's figure.")
    if any(summary.transductive for summary in summaries):
        sentences.append("T marks a transductive method.")
    return " ".join(sentences)
