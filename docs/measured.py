"""The tables of measurements: ours from `docs/results/`, and the papers' from the library."""

import csv
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean

import fewmany
from docs import reference

type Row = dict[str, str]
type Table = list[list[str]]
type Label = Callable[[Row], str]

RESULTS = Path(__file__).with_name("results")
PUBLISHED = next(Path(fewmany.__file__).parent.glob("*/published.csv"))
SETS = {"cifar-fs": "CIFAR-FS", "mini-imagenet": "miniImageNet", "omniglot": "Omniglot"}
SETS |= {"cub": "CUB", "cars": "Cars", "scenes": "Scenes"}
FORMS = "mfl mfl-iu3 mfl-p-iu3 commfl-iu3"


def read(path: Path, **wanted: str) -> list[Row]:
    """The rows that have, in each given column, one of the given words, in those words' order."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for column, words in wanted.items():
        rows = [row for word in words.split() for row in rows if row[column] == word]
    return rows


def ours(name: str = "accuracy", **wanted: str) -> list[Row]:
    return read(RESULTS / f"{name}.csv", **wanted)


def theirs(**wanted: str) -> list[Row]:
    return read(PUBLISHED, backbone="conv4", **wanted)


def pivot(rows: list[Row], corner: str, down: Label, across: Label, cell: Label) -> Table:
    cells = {(down(row), across(row)): cell(row) for row in rows}
    lines, columns = (dict.fromkeys(labels) for labels in zip(*cells, strict=True))
    body = ([line, *(cells.get((line, column), "–") for column in columns)] for line in lines)
    return [[corner, *columns], *body]


def listing(rows: list[Row], columns: dict[str, Label]) -> Table:
    return [list(columns), *([cell(row) for cell in columns.values()] for row in rows)]


# How a row is put into words.


def text(template: str) -> Label:
    return lambda row: template.format_map(row | {"set": SETS.get(row.get("dataset", ""), "")})


def shots(template: str = "{shots}") -> Label:
    return lambda row: text(template)(row | {"shots": f"{row['shot']}-shot"})


def signed(value: str, interval: str = "") -> str:
    number = f"{float(value):+.1f}".replace("-", "−") if float(value) else "0.0"
    return f"{number} ±{interval}" if interval else number


def gain(row: Row) -> str:
    return signed(row["gain"], row["gain_ci95"])


def score(row: Row) -> str:
    return row["accuracy"] + (f" ({gain(row)})" if row["gain"] else f" ±{row['ci95']}")


def grouped(value: str) -> str:
    return f"{int(value):,}" if value.isdigit() else value


def beside_paper(row: Row) -> str:
    same = {column: row[column] for column in ("dataset", "way", "shot", "method")}
    run = {"train_on": row["run"], "classifier": "logistic"}
    if row["run"] == "svm":
        run = {"train_on": "mini-imagenet", "classifier": "svm"}
    return " ".join([row["accuracy"], *(f"({r['accuracy']})" for r in theirs(**same, **run))])


def marked(row: Row) -> str:
    found = reference.method(row["method"])
    return f"`{row['method']}`" + " T" * found.transductive + ", B" * found.assumes_balance


METHOD, ACCURACY = text("`{method}`"), text("{accuracy}")


# results.md


def data_presets(*names: str) -> Table:
    rows = [r for name in names for r in ours(run=name, dataset=name) if r["gain"] or r["ci95"]]
    return pivot(rows, "Method", marked, shots("{set}, {shots}"), score)


def protocols(run: str) -> Table:
    across = shots("{shots}, {protocol}")
    return pivot(ours(run=run), "Method", marked, across, score)


def one_class() -> Table:
    return pivot(ours("one-class"), "Method", marked, text("{queries}"), ACCURACY)


def framing() -> Table:
    return pivot(ours("framing"), "Image set", text("{dataset}"), text("{framing}"), ACCURACY)


def leads() -> Table:
    down = shots("`{method}` against `{reference}`, {shots}")
    return pivot(ours("leads"), "Comparison", down, text("{set}"), score)


def best_parts(part: str) -> Table:
    def change(row: Row) -> str:
        return f"`{row['change']}`" if row["change"] else "None"

    return pivot(
        ours("best-parts", part=part), "Change", change, shots("{shots}, seed {seed}"), ACCURACY
    )


def tuple_count() -> Table:
    rows, across = ours("tuple-count"), text("`{method}`, {training}, {split}")
    return pivot(rows, "Tuples", lambda row: grouped(row["tuples"]), across, ACCURACY)


def safety() -> Table:
    columns = {
        "Backbone and data set": text("{backbone} on {set}"),
        "Cells": text("{cells}"),
        "Mean gain": lambda row: signed(row["mean_gain"]),
        "Worst cell": lambda row: signed(row["worst_gain"], row["worst_ci95"]),
        "Cells that lose over 0.5": text("{cells_below_limit}"),
    }
    return listing(ours("safety"), columns)


def mixes() -> Table:
    return listing(ours("mixes"), {"Mix of classes": text("{mix}"), "Gain": gain})


def calibration() -> Table:
    down = text("`{method}`, {statistic}")
    return pivot(ours("calibration"), "Method", down, text("{way} classes"), text("{error}"))


# domains.md


SCORED = {"cars": "Cars", "cub": "Birds", "dtd10": "Textures", "pacs_sketch": "Sketches"}
SCORED |= {"rsscn7": "Aerial views", "mean": "Mean"}
COUNTS, SHOTS = "1 2 4 8 16", text("{shots}-shot")


def on_domains(name: str = "run-domains", **wanted: str) -> list[Row]:
    """Rows of a `domains` run's own accuracy.csv, rounded."""
    rows = ours(name, **{"dataset": "mean", "pile": "plain", "shots": COUNTS} | wanted)
    for row in rows:
        row |= {key: f"{float(value):.1f}" for key, value in row.items() if "." in value}
        row |= {"gain": ""} if row["method"] == "scikit-learn" else {}
    return rows


def scored(row: Row) -> str:
    return SCORED[row["dataset"]]


def to_match(row: Row) -> str:
    return row["shots_to_match"] or ("under 1" if float(row["gain"]) < 0 else "over 32")


def domain_headlines() -> Table:
    names = {"scikit-learn": "scikit-learn's `LogisticRegression()`", "mfl-domains": "fewmany"}
    rows = on_domains(method=" ".join(names))
    table = pivot(rows, "Examples a class", lambda r: names[r["method"]], text("{shots}"), ACCURACY)
    matched = map(to_match, on_domains(method="mfl-domains"))
    return [*table, ["Examples that scikit-learn needs to match it", *matched]]


def domain_methods() -> Table:
    names = "scikit-learn scikit-learn-tuned prototype label-spreading alpha-tim"
    rows = on_domains(method=f"{names} mfl-domains-alone mfl-domains")
    return pivot(rows, "Method", marked, SHOTS, score)


def domain_sets(cell: Label = score) -> Table:
    rows = on_domains(dataset=" ".join(SCORED), method="mfl-domains")
    return pivot(rows, "Set", scored, SHOTS, cell)


def domain_matches() -> Table:
    return domain_sets(to_match)


def domain_calibration() -> Table:
    two = on_domains(
        dataset=" ".join(SCORED), pile="two-classes", shots="mean", method="mfl-domains"
    )
    last = ["Two classes", *(row["calibration_error"] for row in two)]
    return [
        [*line, cell]
        for line, cell in zip(domain_sets(text("{calibration_error}")), last, strict=True)
    ]


def domain_piles() -> Table:
    kinds = "two-classes uneven-shots one-class bursts strangers wrong-labels"
    rows = on_domains(
        pile=kinds, shots="mean", method="scikit-learn prototype mfl-domains-alone mfl-domains"
    )
    return pivot(rows, "Pile", text("`{pile}`"), METHOD, score)


def strangers() -> Table:
    names = {"scikit-learn": "Distance to the nearest example", "mfl-domains": "`mfl-domains`"}
    rows = on_domains(
        dataset=" ".join(SCORED), pile="strangers", shots="mean", method=" ".join(names)
    )
    return pivot(rows, "Score", lambda row: names[row["method"]], scored, text("{auroc}"))


def domain_backbones() -> Table:
    names = {"dinov2-b": "DINOv2-B", "resnet50": "ResNet-50"}
    rows = [
        row | {"backbone": shown}
        for name, shown in names.items()
        for row in on_domains(f"domains-{name}", method="mfl-domains")
    ]
    return pivot(rows, "Backbone", text("{backbone}"), SHOTS, score)


def means(name: str, by: str, corner: str, columns: dict[str, str], digits: int = 1) -> Table:
    """The mean of some columns over the runs of each leader or user."""
    rows = ours(name)
    table = [[corner, *columns]]
    for key in dict.fromkeys(row[by] for row in rows):
        own = [row for row in rows if row[by] == key]
        cells = (fmean(float(row[column]) for row in own) for column in columns.values())
        table.append([key, *(f"{cell:.{digits}f}" for cell in cells)])
    return table


def sorted_rightly() -> Table:
    efforts = [*product((12, 24, 48, 96), ["labels"]), *product((20, 40, 60), ["presses"])]
    columns = {f"{n} {unit}": f"right_at_{n}_{unit}" for n, unit in efforts}
    return means("labelling", "leader", "Who picks", columns)


def efforts() -> Table:
    goals = product(("labels", "presses"), (90, 95))
    columns = {f"{unit.title()} for {goal}%": f"{unit}_for_{goal}" for unit, goal in goals}
    return means("labelling", "leader", "Who picks", columns, digits=0)


def coverage() -> Table:
    columns = {"At any look": "any_look", "At the last": "last"}
    columns |= {"Once it says 90%": "share_90", "Once its low end is 80%": "low_80"}
    return means("estimate", "user", "User", columns | {"Width": "width", "Error": "error"})


# papers.md


def not_rerun(across: Label, **wanted: str) -> Table:
    rows = theirs(classifier="logistic", **wanted, method="protonet maml")
    names = {"protonet": "ProtoNet, not rerun", "maml": "MAML, not rerun"}
    return pivot(rows, "", lambda row: names[row["method"]], across, text("({accuracy})"))[1:]


def mfl_ways(dataset: str) -> Table:
    cells = {"dataset": dataset, "shot": "1", "way": "2 3 4 5 10 20"}
    rows = ours(run=dataset, **cells, method=f"baseline metamodelnet logreg {FORMS}")
    across = text("{way}-way")
    return pivot(rows, "Method", METHOD, across, beside_paper) + not_rerun(across, **cells)


def mfl_cs() -> Table:
    values = {"c01": "C = 0.1", "c1": "C = 1", "ensemble": "Ensemble"}
    rows = [
        row | {"form": form, "c": c}
        for form in f"logreg {FORMS}".split()
        for suffix, c in values.items()
        for row in ours(method=f"{form}-{suffix}")
    ]
    return pivot(rows, "Method", text("`{form}`"), text("{c}"), beside_paper)


def mfl_domains() -> Table:
    methods, across = f"baseline metamodelnet logreg {FORMS}", shots("{set}, {shots}")
    rows = ours(run="mini-imagenet", dataset="cub cars scenes", method=methods)
    others = [[*line, "–", "–"] for line in not_rerun(across, dataset="cub cars")]
    return pivot(rows, "Method", METHOD, across, beside_paper) + others


def mfl_shots(run: str, plain: str, *counts: str) -> Table:
    cells = {"dataset": "mini-imagenet", "way": "5", "shot": " ".join(counts)}
    rows = ours(run=run, **cells, method=f"{plain} {FORMS}")
    return pivot(rows, "Method", METHOD, shots(), beside_paper)


# performance.md


def run_times() -> Table:
    columns = {"Run": text("{run}"), "Cores": text("{cores}"), "Minutes": text("{minutes}")}
    return listing(ours("run-times"), columns | {"Peak memory, GB": lambda r: r["peak_gb"] or "–"})


def stage_times() -> Table:
    down = text("{step}, {unit}")
    return pivot(ours("stage-times"), "Step", down, text("{input}"), text("{value}"))


def speed(benchmark: str) -> Table:
    def result(row: Row) -> str:
        return f"{grouped(row['value'])} {row['unit']}".strip()

    return listing(
        ours("speed", benchmark=benchmark), {"Measure": text("{measure}"), "Result": result}
    )


def training_rates() -> Table:
    columns = {
        "Functional": text("`{functional}`"),
        "Tuples a second": lambda row: grouped(row["tuples_per_second"]),
        "Against ready-made batches": text("{times_ready_batches} times"),
        "Against a `DataLoader`": text("{times_dataloader} times"),
        "Against the usual loop": text("{times_usual_loop} times"),
    }
    return listing(ours("training-rates"), columns)


def method_times(width: str) -> Table:
    columns = {
        "Method": METHOD,
        "Peer": text("{peer}"),
        "ms a task": text("{ms_per_task}"),
        "Times as fast as the peer": text("{times_peer}"),
        "Accuracy": lambda row: row["accuracy"] or "–",
        "The peer's accuracy": lambda row: row["peer_accuracy"] or "–",
    }
    return listing(ours("method-times", width=width), columns)
