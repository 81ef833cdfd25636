"""`fewmany predict` and the estimator, on a model whose backbone is an untrained Conv4."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from typer.testing import CliRunner

from fewmany import FewShotClassifier, embed_images
from fewmany.backbones.embedding import embed
from fewmany.backbones.networks import Backbone
from fewmany.cli.main import app
from fewmany.labelling import files
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.store import header
from helpers import clusters, picture, write_tree

NAMES = ["2", "10", "NA", "猫 & <b>犬"]


def write_model(folder, seed=0):
    torch.manual_seed(seed)
    backbone = Backbone("conv4", 32).eval()
    folder.mkdir()
    backbone.weights().save(folder / "backbone.safetensors", "backbone", {})
    mean = embed(
        backbone, np.stack([picture(kind, size=(32, 32)) for kind in range(100, 140)])
    ).mean(0)
    about = {"views": "single", "base_mean": mean.tolist(), "methods": {}, "variants": {}}
    (folder / "model.json").write_text(json.dumps(header("model", {}) | about))
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWMANY_CACHE", str(tmp_path / "cache"))
    write_tree(tmp_path / "support", NAMES, 3)
    write_tree(tmp_path / "query", NAMES, 2, first=10)
    write_model(tmp_path / "model")
    return tmp_path


def predict(*options, support="support", query="query", status=0):
    result = CliRunner().invoke(
        app, ["predict", support, query, "--model", "model", *options], catch_exceptions=False
    )
    assert result.exit_code == status
    assert result.stdout.startswith("path,label,probability")
    return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr


@pytest.mark.parametrize("method", ["mfl-q", "prototype", "logreg", "bems", "tim"])
def test_each_file_gets_its_class_as_the_estimator_gives_it(home, method):
    rows, said = predict("--method", method)
    assert [row["label"] for row in rows] == [row["path"].split("/")[1] for row in rows]
    assert len(rows) == 8 and f"Model model, method {method}" in said
    support = sorted((home / "support").glob("*/*"))
    estimator = FewShotClassifier(method, "model").fit(
        embed_images(support, "model"), [p.parent.name for p in support]
    )
    found = estimator.predict_proba(embed_images([row["path"] for row in rows], "model"))
    np.testing.assert_allclose(
        found.max(1),
        [float(row["probability"]) for row in rows],
        atol=0.03 if method == "bems" else 1e-3,
    )


def test_one_query_and_a_csv_of_examples(home):
    lines = [
        f"{path.relative_to(home)};{path.parent.name}" for path in (home / "support").glob("*/*")
    ]
    (home / "list.csv").write_text("Path;Label\r\n" + "\r\n".join(lines), "utf-8-sig")
    assert predict(support="list.csv")[0] == predict()[0]
    assert [row["label"] for row in predict(query="query/NA/10.png")[0]] == ["NA"]


def test_a_corrupt_query_costs_only_its_own_answer(home):
    clean, _ = predict()
    for name in ("bad.jpg", "copy.jpg"):
        (home / "query" / name).write_text("not an image")
    (home / "query/gone.png").symlink_to("nowhere")
    rows, said = predict(status=3)
    assert rows[3:] == clean and [row["label"] for row in rows[:3]] == [""] * 3
    assert all(f"query/{name}" in said for name in ("bad.jpg", "copy.jpg", "gone.png"))


def test_skipped_files_and_a_class_inside_another_are_named(home):
    for name in ("a.CR3", "b.cr3", "clip.mov"):
        (home / "query" / name).write_bytes(bytes(100))
    write_tree(home / "support", [("NA/old", 9)], 1)
    rows, said = predict()
    assert len(rows) == 8 and "2 .cr3, 1 .mov" in said and "of their own: NA/old" in said


def test_bad_examples_are_named(home):
    shutil.copy(home / "support/2/0.png", home / "support/NA/twin.png")
    with pytest.raises(
        FewmanyError, match=r"several classes: support/2/0\.png \(2\), support/NA/twin\.png"
    ):
        predict()
    (home / "support/NA/twin.png").write_text("not an image")
    with pytest.raises(FewmanyError, match=r"twin\.png cannot be read"):
        predict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "mflq"], "did you mean mfl-q"),
        (["--method", "mfl"], "needs the functional mfl"),
        (["--model", "support"], "no model from"),
        (["--model", "some/where"], "neither a folder"),
        (["--gallery", "query/2/10.png"], "name an .html file"),
        (["--reject", "0.01"], "needs 99 support images"),
    ],
)
def test_a_bad_option_is_named(home, options, message):
    with pytest.raises(FewmanyError, match=message):
        predict(*options)


def test_only_new_content_is_embedded_for_each_model(home, monkeypatch):
    embedded = []
    monkeypatch.setattr(
        files, "embed", lambda b, images, v: embedded.append(len(images)) or embed(b, images, v)
    )
    first, _ = predict()
    assert predict()[0] == first and sum(embedded) == 20
    (home / "query/2/10.png").rename(home / "query/2/renamed.png")
    picture(2, 99).save(home / "query/2/11.png")
    assert predict()[0][2]["label"] == "NA" and sum(embedded) == 21
    shutil.rmtree(home / "model")
    write_model(home / "model", seed=1)
    predict()
    assert sum(embedded) == 41


def test_a_stranger_is_none_of_these(home):
    picture(50).save(home / "query/stranger.png")
    rows, _ = predict("--reject", "0.1")
    assert (rows[0]["label"], rows[0]["note"]) == ("", "none of these")
    assert sum(row["label"] != "" for row in rows) >= 6


def test_about_the_asked_share_of_true_members_is_rejected():
    x, y = clusters(20, 120)
    assert FewShotClassifier("prototype").fit(x[:400], y[:400]).is_outlier(
        x[400:], 0.2
    ).mean() == pytest.approx(0.2, abs=0.05)


def test_names_stay_text_in_the_csv_and_the_gallery(home):
    (home / "support/NA").rename(home / "support/=1+1")
    (home / "query/2/10.png").rename(home / 'query/2/"><script>.png')
    rows, _ = predict("--gallery", "page.html")
    page = (home / "page.html").read_text()
    assert "'=1+1" in {row["label"] for row in rows}
    assert "<script>" not in page and "<b>犬" not in page and "&lt;b&gt;犬" in page
    twos = sorted(
        (row for row in rows if row["label"] == "10"), key=lambda row: float(row["probability"])
    )
    assert twos[0]["probability"] == twos[1]["probability"] or page.index(
        twos[0]["path"]
    ) < page.index(twos[1]["path"])


@parametrize_with_checks([FewShotClassifier("prototype"), FewShotClassifier("logreg")])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_under_cross_validation():
    x, y = clusters(4, 12)
    scores = cross_val_score(
        make_pipeline(StandardScaler(), FewShotClassifier()), x, np.array(NAMES)[y], cv=3
    )
    assert scores.min() > 0.9


def test_embeddings_of_another_model_and_oversized_tasks_are_refused(home):
    x, y = clusters(2, 1100)
    with pytest.raises(ValueError, match="width 32, and the embeddings of model have 256"):
        FewShotClassifier(model="model").fit(x, y)
    with pytest.raises(ValueError, match="2,000 images in a task, and this one has 2 and 2,210"):
        FewShotClassifier("bems").fit(x[:10], y[:10]).predict(x)
