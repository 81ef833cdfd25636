"""`fewmany table`: its statistics against SciPy's, and what it finds by each kind of name."""

import csv

import numpy as np
import pytest
from scipy import stats

from fewmany.cli.experiments import make_table, run_seeds
from fewmany.report.records import Place, Record, write_records
from fewmany.report.summary import estimate
from fewmany.runtime.errors import FewmanyError
from helpers import Project

CELLS = [
    Place("birds", split, "balanced", shape)
    for split in ("validation", "novel")
    for shape in ("5way1shot", "5way5shot")
]


def right_answers(seed, tasks=400):
    """Tasks differ much, and methods on the same task little."""
    rng = np.random.default_rng(seed)
    ease = rng.integers(20, 60, tasks)
    leads = {"logreg": 0, "prototype": 1, "bems": 4 + seed}
    return {name: ease + lead + rng.integers(0, 3, tasks) for name, lead in leads.items()}


def write_run(path, seed=0, tasks=400, cells=CELLS):
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [
        Record(cell, name, name == "bems", "51.48" * (name == "logreg"), np.array([75]), right)
        for cell in cells
        for name, right in right_answers(seed, tasks).items()
    ]
    path.write_text(write_records(records))
    return str(path)


def numbers(*names, **options):
    return list(csv.DictReader(make_table(list(names), "csv", **options).splitlines()))


def half_width(values):
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return (high - low) / 2


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A Git repository with experiments where DVC keeps them."""
    project = Project(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name in ("dvc.yaml", "params.yaml"):
        (tmp_path / name).touch()
    project.run("git", "init")
    project.commit()
    for seed, name in enumerate(["wide-seed0", "wide-seed1", "wide-seed2", "wider"]):
        write_run(tmp_path / "results/tasks.csv", seed)
        project.commit()
        project.run("git", "update-ref", f"refs/exps/ab/cdef/{name}", "HEAD")
    write_run(tmp_path / "results/tasks.csv", 9)
    return project


@pytest.mark.parametrize("against", ["logreg", "prototype"])
def test_gains_are_paired_against_any_method(tmp_path, against):
    path = write_run(tmp_path / "run.csv")
    row, _ = numbers(path, against=against, methods="bems")
    ours, theirs = (right_answers(0)[name] / 0.75 for name in ("bems", against))
    expected = [ours.mean(), half_width(ours), (ours - theirs).mean(), half_width(ours - theirs)]
    found = [float(row[key]) for key in ("accuracy", "ci95", "gain", "gain_ci95")]
    np.testing.assert_allclose(found, expected, atol=0.011)
    assert (row["split"], row["reference"], row["sd_runs"]) == ("novel", against, "")


def test_seeds_are_pooled_with_both_spreads(tmp_path):
    for seed in range(3):
        write_run(tmp_path / f"seed{seed}.csv", seed)
    (row,) = numbers(str(tmp_path), methods="bems", cells="5way1shot")
    runs = [right_answers(seed) for seed in range(3)]
    gains = np.array([(run["bems"] - run["logreg"]) / 0.75 for run in runs])
    found = [float(row[f"gain{key}"]) for key in ("", "_ci95", "_sd_runs", "_sd_tasks")]
    means = gains.mean(1)
    expected = [means.mean(), half_width(means), means.std(ddof=1), gains.std(1, ddof=1).mean()]
    np.testing.assert_allclose(found, expected, atol=0.011)
    assert (row["runs"], row["tasks"]) == ("3", "1200")


@pytest.mark.parametrize("between_runs", [0, 0.1, 3])
def test_the_interval_of_three_runs_holds_the_truth(between_runs):
    rng = np.random.default_rng(0)
    trials = rng.normal(0, between_runs, (1000, 3, 1)) + rng.normal(0, 1, (1000, 3, 50))
    assert np.mean([abs(found.mean) <= found.ci95 for found in map(estimate, trials)]) > 0.935


def test_each_kind_of_name_finds_its_own_runs(project):
    def found(name):
        (row,) = numbers(name, methods="bems", cells="5way1shot")
        return int(row["runs"]), round(float(row["gain"]) * 0.75 - 4)

    expected = {"wide": (3, 1), "wide-seed2": (1, 2), "wider": (1, 3), "HEAD~3": (1, 0)}
    expected |= dict.fromkeys(["workspace", ".", "results", "results/tasks.csv"], (1, 9))
    assert {name: found(name) for name in expected} == expected


def test_markdown_has_a_column_for_each_cell_and_says_what_it_shows(project):
    header, _, first, *rest = make_table(["wide", "wider"], "markdown").splitlines()
    assert header.replace(" ", "") == "|Experiment|Method|5-way1-shot|5-way5-shot|"
    assert first.count("[51.48]") == 2 and "bems (T)" in rest[1]
    assert "1 to 3 runs of 400 tasks (birds, novel, balanced)" in rest[-1]
    assert "SD between runs" in make_table(["wide"], "markdown", long=True)


def test_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [write_run(tmp_path / name).rpartition("/")[2] for name in ("=a_b&c%.csv", "<b>|.csv")]
    latex = make_table(names, "latex", against="bems")
    assert r"=a\_b\&c\%.csv" in latex and r"($-$" in latex and latex.isascii()
    assert r"\<b\>\|.csv" in make_table(names, "markdown")
    assert numbers(*names)[0]["experiment"] == "'=a_b&c%.csv"


def test_the_most_tasks_that_a_run_may_have_are_read(tmp_path):
    path = write_run(tmp_path / "run.csv", tasks=100_000, cells=CELLS[:1])
    assert {row["tasks"] for row in numbers(path)} == {"100000"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("wyde", {}, r"wyde \(did you mean wide\?\) is no experiment"),
        ("HEAD~4", {}, "earlier release"),
        ("params.yaml", {}, "is no tasks.csv"),
        ("wide", {"against": "proto"}, "did you mean prototype"),
        ("wide", {"methods": "bems,tim"}, "no method is called tim"),
        ("wide", {"cells": "cars"}, "no cell has cars. They have 5way1shot"),
    ],
)
def test_what_cannot_be_found_is_named(project, name, options, message):
    with pytest.raises(FewmanyError, match=message):
        make_table([name], "markdown", **options)


@pytest.mark.parametrize("ending", [",75,", ",75,80 3\n", ",75,3 x\n"])
def test_a_damaged_file_is_refused(tmp_path, ending):
    path = tmp_path / "run.csv"
    write_run(path)
    path.write_text(path.read_text().rpartition(",75,")[0] + ending)
    with pytest.raises(FewmanyError, match="damaged at line 13"):
        numbers(str(path))


def test_new_seeds_never_join_the_runs_of_an_earlier_experiment(project):
    with pytest.raises(FewmanyError, match="wide has been run"):
        run_seeds(project.path, 2, "wide", [])
