"""Write everything in `results/`: the numbers, the figures and one self-contained page."""

import base64
import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from fewmany.report import figures
from fewmany.report.comparison import MEAN, Outcomes, compare, records, table
from fewmany.report.records import Place, Record, write_records
from fewmany.report.results import REFERENCE, Report, Results, Score
from fewmany.storage.class_rows import group_rows
from fewmany.storage.store import Store
from fewmany.storage.tables import as_csv
from fewmany.tasks.drawing import Scenario
from fewmany.tasks.trials import PLAIN

HERE = Path(__file__).parent
Picture = tuple[str, bytes, str]  # a file name, a PNG and its caption


@dataclass(frozen=True)
class Sources:
    """What a report is made from."""

    train_on: str
    results: Results
    embeddings: dict[str, Store]
    labels: dict[str, Store]
    adapted: Store | None
    backbone: dict[str, Any]  # the settings of its pretraining
    episodes: dict[str, Any]
    curves: dict[str, list[dict[str, float]]]

    def names(self, scenario: Scenario) -> list[str]:
        return self.embeddings[scenario.dataset].attributes["classes"][scenario.split]


def write_report(settings: Report, sources: Sources) -> dict[str, bytes]:
    """Each file's content, by its path under `results/`."""
    results = sources.results
    rows = [score.as_row() for score in results.scores]
    cells = [field.name for field in fields(Scenario)]
    pictures = list(_pictures(settings, sources))
    metrics = results.verdict(sources.train_on) | {"tuples": sources.episodes["tuples"]}
    metrics |= results.metrics(sources.train_on)
    texts = {
        "metrics.json": json.dumps(metrics, indent=2) + "\n",
        "accuracy.csv": as_csv(list(rows[0]), (row.values() for row in rows)),
        "tasks.csv": write_records(_records(sources)),
        **_curves(sources.curves),
        "classes.csv": as_csv([*cells, "method", "class", "accuracy"], _class_rows(sources)),
        "report.html": _page(sources, pictures),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return files | {f"figures/{name}.png": png for name, png, _ in pictures}


def write_comparison(
    outcomes: Outcomes,
    transductive: dict[str, bool],
    curves: dict[str, list[dict[str, float]]],
    labels: dict[str, Store],
) -> dict[str, bytes]:
    """The same files for a run across domains. Its classes.csv lists what each set held."""
    lines = compare(outcomes)
    means = (x for x in lines if (x.dataset, x.pile, x.shots) == (MEAN, PLAIN, MEAN))
    classes = (
        (dataset, split, name, len(rows))
        for dataset, store in labels.items()
        for split, names in store.attributes["classes"].items()
        for name, rows in zip(names, group_rows(store.read(f"{split}/labels")), strict=True)
    )
    texts = {
        "metrics.json": json.dumps({x.method: round(x.accuracy, 2) for x in means}, indent=2)
        + "\n",
        "accuracy.csv": table(lines),
        "tasks.csv": write_records(records(outcomes, transductive)),
        **_curves(curves),
        "classes.csv": as_csv(["dataset", "split", "class", "images"], classes),
        "report.html": _template(HERE / "comparison.html").render(lines=lines),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return files | ({"figures/curves.png": figures.learning_curves(curves)} if curves else {})


def _curves(curves: dict[str, list[dict[str, float]]]) -> dict[str, str]:
    rows = ((name, *point.values()) for name, curve in curves.items() for point in curve)
    return {
        "curves.csv": as_csv(["network", "step", "loss", "validation"], rows),
        "curves.vega.json": (HERE / "curves.vega.json").read_text(),  # for `dvc plots`
    }


def _records(sources: Sources) -> Iterator[Record]:
    published = _published(sources)
    for score in sources.results.scores:
        scenario, method = score.scenario, score.method
        correct = sources.results.correct(scenario, method)
        yield Record(
            Place(scenario.dataset, scenario.split, scenario.protocol, scenario.shape),
            method,
            score.transductive,
            paper=published.get(scenario, {}).get(method, ""),
            queries=np.array(correct.shape[1:]),
            right=np.count_nonzero(correct, axis=1),
        )


def _class_rows(sources: Sources) -> Iterator[tuple[Any, ...]]:
    for score in sources.results.scores:
        names = sources.names(score.scenario)
        found = sources.results.class_accuracy(score.scenario, score.method, len(names))
        for name, accuracy in zip(names, found.round(2).tolist(), strict=True):
            if not np.isnan(accuracy):
                yield (*astuple(score.scenario), score.method, name, accuracy)


def _pictures(settings: Report, sources: Sources) -> Iterator[Picture]:
    results = sources.results
    main = results.headline(sources.train_on)
    focus = settings.focus or results.best_inductive(sources.train_on)
    home = [s for s in results.tasks if (s.dataset, s.split) == (main.dataset, main.split)]
    # The MFL paper looks at single classes and decision regions on 2-way tasks.
    closely = [s for s in home if focus in results.answers[s]]
    pair = min(closely, key=lambda s: s.shape != "2way1shot", default=None)
    compared = REFERENCE in results.traits

    if compared:
        shown = [s for s in home if s.way == main.way and s.shot in (main.shot, 5)][:4]
        panels = {
            f"{_title(s)}, {s.protocol}": [x for x in results.scores if x.scenario == s]
            for s in shown
        }
        caption = f"Gain over {REFERENCE} on the same {main.split} tasks, with its 95% interval."
        yield "gains", figures.gains(panels), caption
    if any(sources.curves.values()):
        caption = (
            "Accuracy on validation data during training. A dot marks the checkpoint that was kept."
        )
        yield "curves", figures.learning_curves(sources.curves), caption
    if pair is None:
        return
    names = sources.names(pair)
    if compared:
        ours, theirs = (
            results.class_accuracy(pair, name, len(names)) for name in (focus, REFERENCE)
        )
        caption = f"The gain of {focus} for each {pair.split} class, {_title(pair)}."
        yield "class-gains", figures.class_gains(names, ours - theirs, focus), caption
    counts = results.confusion(closely[0], focus, len(names))
    yield (
        "confusion",
        figures.confusion(names, counts),
        f"What {focus} confuses, {_title(closely[0])}.",
    )
    if settings.tsne:
        yield from _maps(sources, pair, main, [REFERENCE] * compared + [focus])


def _maps(
    sources: Sources, pair: Scenario, main: Scenario, methods: list[str]
) -> Iterator[Picture]:
    """Always the first task, so that no figure is picked for its looks."""
    results, legend = sources.results, "Stars are the support, and colours the true classes."

    def first_task(scenario: Scenario) -> tuple[np.ndarray, np.ndarray, int]:
        tasks = results.tasks[scenario]
        rows = np.r_[tasks.support[0], tasks.query[0]]
        x = sources.embeddings[scenario.dataset].read(f"{scenario.split}/embeddings", rows)
        labels = np.r_[tasks.support_labels[0], tasks.query_labels[0]]
        return (
            x / np.linalg.norm(x, axis=1, keepdims=True).clip(min=1e-12),
            labels,
            tasks.support.shape[1],
        )

    x, labels, support = first_task(pair)
    panels: dict[str, tuple[np.ndarray, np.ndarray | None]] = {
        f"{name}: {results.correct(pair, name)[0].mean():.0f}%": (x, results.answers[pair][name][0])
        for name in methods
    }
    caption = f"The first {_title(pair)} task by t-SNE, shaded by each method's answers. {legend}"
    yield "decisions", figures.task_maps(panels, labels, support), caption
    if sources.adapted:
        x, labels, support = first_task(main)
        panels = {"Before": (x, None), "After BEMS": (sources.adapted.read(main.key, 0), None)}
        caption = f"The first {_title(main)} task by t-SNE, before and after adaptation. {legend}"
        yield "adaptation", figures.task_maps(panels, labels, support), caption


def _title(scenario: Scenario) -> str:
    return f"{scenario.way}-way {scenario.shot}-shot"


def _published(sources: Sources) -> dict[Scenario, dict[str, str]]:
    """The MFL paper's figures for this run's cells, backbone and classifier, on the same split."""
    ours = (sources.train_on, sources.backbone["backbone"], sources.episodes["classifier"])
    standard = {n for n, store in sources.labels.items() if store.attributes["standard_split"]}
    found: dict[Scenario, dict[str, str]] = defaultdict(dict)
    for row in csv.DictReader((HERE / "published.csv").read_text().splitlines()):
        cell = Scenario(row["dataset"], "novel", "balanced", int(row["way"]), int(row["shot"]))
        theirs = (row["train_on"], row["backbone"], row["classifier"])
        if theirs == ours and cell in sources.results.tasks and {ours[0], cell.dataset} <= standard:
            found[cell][row["method"]] = row["accuracy"]
    return found


def _tables(sources: Sources) -> Iterator[dict[str, Any]]:
    """One table for each data set, split and protocol, of at most three shapes."""
    groups: dict[tuple[str, str, str], dict[Scenario, dict[str, Score]]] = defaultdict(dict)
    for score in sources.results.scores:
        groups[astuple(score.scenario)[:3]].setdefault(score.scenario, {})[score.method] = score
    published = _published(sources)
    for key in sorted(groups, key=lambda key: (key[1] != "novel", key[0] != sources.train_on)):
        cells = list(groups[key])
        for start in range(0, len(cells), 3):
            columns = [
                {
                    "title": _title(cell),
                    "scores": groups[key][cell],
                    "paper": published.get(cell, {}),
                }
                for cell in cells[start : start + 3]
            ]
            quoted = {
                name: None for cell in cells[start : start + 3] for name in published.get(cell, {})
            }
            yield dict(zip(("dataset", "split", "protocol"), key, strict=True)) | {
                "columns": columns,
                "quoted": [
                    name
                    for name in quoted
                    if name in ("baseline", "protonet", "maml", "metamodelnet")
                    and name not in sources.results.traits
                ],
            }


def _template(path: Path) -> jinja2.Template:
    templates = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return templates.from_string(path.read_text("utf-8"))


def _page(sources: Sources, pictures: list[Picture]) -> str:
    main = sources.results.headline(sources.train_on)
    return _template(HERE / "report.html").render(
        sources=sources,
        main=main,
        tasks=sources.results.tasks[main],
        home=sources.embeddings[sources.train_on].attributes,
        traits=sources.results.traits,
        reference=REFERENCE,
        tables=list(_tables(sources)),
        pictures={
            name: (base64.b64encode(png).decode(), caption) for name, png, caption in pictures
        },
    )
