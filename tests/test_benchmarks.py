"""Every benchmark runs to its last line, at a toy size. No time is judged here."""

import argparse
import runpy

import pytest

from benchmarks import framing, methods, pipeline, predict, pretraining, safety, tuples
from fewmany.classify.model import SHIPPED
from helpers import ROOT, write_embeddings, write_tree

pytestmark = pytest.mark.slow


@pytest.fixture
def printed(capsys):
    return lambda: [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def shrink(monkeypatch):
    def patch(module, **sizes):
        for name, value in sizes.items():
            monkeypatch.setattr(module, name, value)

    return patch


def test_methods_are_as_accurate_as_their_peers(embeddings, shrink, printed):
    shrink(methods, TASKS=4)
    methods.main(embeddings.path)
    _, *rows = printed()
    *alike, bems = (float(row[-2]) - float(row[-1]) for row in rows)
    assert len(alike) == 6 and all(abs(lead) < 10 for lead in alike)
    assert bems > -10  # its peer is another network, which ours may beat by any margin


def test_tuples_are_scikit_learns(embeddings, tmp_path, shrink, printed):
    trained = [("commfl-iu3", "composite", 3, 10)]
    shrink(tuples, TUPLES=20_000, CHECKED=20, READY=8, TRAINED=trained, WIDTHS=(8, 16))
    tuples.main(embeddings.path, tmp_path / "project")
    found = dict(printed())
    assert float(found["Worst relative error of 20 against scikit-learn"]) < 1e-2
    assert "Width 1,600 against 256" in found


def test_pretraining(smoke, shrink, printed):
    shrink(pretraining, STEPS=2)
    pretraining.main(smoke.path / "data/datasets/glyphs.zarr")
    assert printed()[-1][1].endswith(" times")


def test_predict(tmp_path, shrink, printed, monkeypatch):
    monkeypatch.setenv("FEWMANY_CACHE", str(tmp_path))  # so that the benchmark's own is undone
    shrink(predict, PHOTOS=12, LARGE_PHOTOS=1, CROWDS=[(4, 2)])
    predict.main(tmp_path)
    assert printed()[-1][0] == "4 queries, 2 classes of 5"


def test_pipeline(tmp_path, shrink, printed):
    brief = {"train.functionals": {}, "adapt.variants": {}, "episodes.tuples": 1000}
    alone = {"prototype": {"method": "prototype", "functional": "none", "adapted": "none"}}
    shrink(pipeline, BRIEF=pipeline.BRIEF | brief | {"evaluate.methods": alone})
    pipeline.measure("small", tmp_path)
    stages, commands = printed()
    assert stages[-1].startswith("report") and commands[-1].startswith("predict")


def test_framing(tmp_path, shrink, printed):
    shrink(framing, TASKS=2, SHOTS=(1,))
    for name in "ab":
        write_tree(tmp_path / name, ["cat", "dog"], 2)
    framing.main(tmp_path)
    assert [row[0] for row in printed()] == ["Set", "a", "b", "Gain"]


def test_safety(tmp_path, printed):
    path = write_embeddings(tmp_path / "set.zarr").path
    sizes = {"ways": [5], "shots": [1], "queries": [10], "effort": 500}
    safety.main(
        argparse.Namespace(
            embeddings=path, weights=SHIPPED["mfl-q"], splits=None, centre=False, **sizes
        )
    )
    assert printed()[-1][0] == "5 cells"


def test_shortcuts(printed):
    runpy.run_path(ROOT / "benchmarks/shortcuts.py", run_name="__main__")
    assert [row[0].rpartition(": ")[2] for row in printed()] == ["ours", "torch's"] * 2
