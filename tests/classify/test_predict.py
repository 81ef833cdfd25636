"""`fewmany predict` and the estimator, on a model whose backbone is an untrained Conv4."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.profiler import profile
from typer.testing import CliRunner

from fewmany import FewShotClassifier, embed_images
from fewmany import method as methods
from fewmany.backbones.embedding import embed
from fewmany.classify import answers, files
from fewmany.cli import predict as command
from fewmany.cli.main import app
from fewmany.datasets.lists import read_list
from fewmany.methods import mfl_q
from fewmany.runtime.errors import FewmanyError
from helpers import BIN, clusters, picture, write_model, write_tree

NAMES = ["2", "10", "NA", "猫 & <b>犬"]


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


@pytest.mark.parametrize("method", ["mfl-domains", "mfl-q", "prototype", "logreg", "bems", "tim"])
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
        atol=1e-3,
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
    for name in ("a.XMP", "b.xmp", "clip.mov"):
        (home / "query" / name).write_bytes(bytes(100))
    write_tree(home / "support", [("NA/old", 9)], 1)
    rows, said = predict()
    assert len(rows) == 8 and "2 .xmp, 1 .mov" in said and "of their own: NA/old" in said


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
def test_a_bad_option_is_named(home, no_embedding, options, message):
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
    # A class of pictures that differ: those of one kind are near copies.
    for index, name in enumerate(NAMES):
        for seed in range(3):
            varied(index, seed).save(home / "support" / name / f"{seed}.png")
        for seed in (10, 11):
            varied(index, seed).save(home / "query" / name / f"{seed}.png")
    picture(50).save(home / "query/stranger.png")
    rows, _ = predict("--reject", "0.1")
    assert (rows[0]["label"], rows[0]["note"]) == ("", "none of these")
    assert sum(row["label"] != "" for row in rows) >= 6


def varied(kind, seed):
    return Image.blend(picture(kind), picture(200 + 20 * kind + seed), 0.4)


@pytest.mark.parametrize("copies", ["none", "exact", "of each", "one long burst"])
@pytest.mark.parametrize("noise", [0.02, 0.2])
def test_about_the_asked_share_of_true_members_is_rejected(copies, noise):
    x, y = clusters(20, 120)
    rows = {"none": [], "one long burst": [0] * 400}.get(copies, [*range(400)] * 3)
    near = x[rows] + np.random.default_rng(0).normal(
        0, noise * (copies != "exact"), (len(rows), 32)
    )
    estimator = FewShotClassifier("prototype").fit(np.r_[x[:400], near], np.r_[y[:400], y[rows]])
    assert estimator.is_outlier(x[400:], 0.2).mean() == pytest.approx(0.2, abs=0.05)


def test_near_copies_of_one_picture_a_class_are_too_few_to_reject_by():
    x, y = clusters(4, 1)
    burst = x.repeat(10, 0) + np.random.default_rng(0).normal(0, 0.1, (40, 32))
    with pytest.raises(ValueError, match="there are 0, with near copies counted as one"):
        FewShotClassifier("prototype").fit(burst, y.repeat(10)).is_outlier(x)


@pytest.fixture
def no_embedding(monkeypatch):
    monkeypatch.setattr(command, "embed_files", lambda *_: pytest.fail("the long work began"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "31 queries times classes in a task, and this one has 32"),
        (["--method", "dc"], "only the pipeline has"),
    ],
)
def test_a_limit_is_refused_before_embedding(home, no_embedding, monkeypatch, options, message):
    monkeypatch.setattr(methods, "MAX_PAIRS", 31)
    with pytest.raises(FewmanyError, match=message):
        predict(*options)


@pytest.mark.parametrize(("method", "marked"), [("soft-kmeans", True), ("mfl-q", False)])
def test_the_summary_says_whether_the_method_assumes_balance(home, method, marked):
    assert ("assumes balance" in predict("--method", method)[1]) == marked


def test_a_folder_of_queries_among_the_classes_is_no_class(home):
    expected = [row["label"] for row in predict()[0]]
    (home / "query").rename(home / "support/new")
    rows, said = predict(query="support/new")
    assert [row["label"] for row in rows] == expected and "4 classes, 12 examples" in said


def test_an_unreadable_folder_or_a_dangling_link_costs_only_its_own_answer(home, monkeypatch):
    (home / "query/linked").symlink_to("nowhere")
    (home / "query/locked").mkdir()
    scan = os.scandir

    def refuse(path):  # root may read anything
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", str(path))
        return scan(path)

    monkeypatch.setattr(os, "scandir", refuse)
    rows, said = predict(status=3)
    assert {row["path"] for row in rows if not row["label"]} == {"query/linked", "query/locked"}
    assert len(rows) == 10 and "query/linked" in said and "query/locked" in said


@pytest.mark.parametrize("kind", ["page", "empty", "folder", "link", "dangling link"])
def test_the_gallery_replaces_nothing_that_is_not_its_own(home, no_embedding, kind):
    page, text = home / "page.html", "<!doctype html><title>Labels from fewmany</title>"
    (home / "mine.html").write_text(text)
    {
        "page": lambda: page.write_text(text),
        "empty": page.touch,
        "folder": page.mkdir,
        "link": lambda: page.symlink_to("mine.html"),
        "dangling link": lambda: page.symlink_to("nowhere"),
    }[kind]()
    with pytest.raises(FewmanyError, match="no gallery from fewmany"):
        predict("--gallery", "page.html")


def test_the_gallery_replaces_its_own_page_and_the_first_releases(home):
    (home / "page.html").write_text(
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="viewport" '
        'content="width=device-width, initial-scale=1">\n<title>Labels from fewmany</title>\n'
    )
    for method in ("prototype", "logreg"):
        predict("--gallery", "page.html", "--method", method)
        assert f"method {method}" in (home / "page.html").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("fault", ["full", "short", "closed"])
def test_answers_that_were_not_all_written_are_no_success(home, fault, unbuffered):
    predict("--method", "prototype")  # fills the cache, which could not grow under the limit
    arguments = [BIN / "fewmany", "predict", "support", "query", "--model", "model"]
    if fault == "closed":
        reader, target = os.pipe()
        os.close(reader)
    else:
        target = os.open("/dev/full" if fault == "full" else "out.csv", os.O_WRONLY | os.O_CREAT)
    if fault == "short":
        os.lseek(target, 2**20 - 50, os.SEEK_SET)
        arguments = ["prlimit", f"--fsize={2**20}", *arguments]
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(arguments, stdout=target, stderr=subprocess.PIPE, text=True, env=env)
    os.close(target)
    status, last = (141, "Model model") if fault == "closed" else (1, "error: the answers were cut")
    assert done.returncode == status and done.stderr.splitlines()[-1].startswith(last)


AWKWARD = [
    "-a.png",
    "=1+1.png",
    "+a.png",
    "@a.png",
    " a.png",
    "\ta.png",
    "'a.png",
    'a,"b".png',
    "-1",
]


@pytest.mark.parametrize("name", [*AWKWARD, "\ra.png", "a\r=b.png", "a\n=b.png"])
def test_a_path_names_its_file_starts_no_formula_and_reads_back(home, monkeypatch, name):
    (home / "new").mkdir()
    shutil.copy(home / "query/NA/10.png", home / "new" / name)
    monkeypatch.chdir(home / "new")
    written = CliRunner().invoke(app, ["predict", "../support", ".", "--model", "../model"])
    Path("answers.csv").write_bytes(written.stdout_bytes)
    with open("answers.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["path"][0] in ".a" and os.path.samefile(row["path"], name)
    if name in AWKWARD:  # in a list, a line break before a file's name is taken for an open quote
        assert read_list(Path("answers.csv")) == [(Path(name), "NA")]


def test_names_stay_text_in_the_csv_and_the_gallery(home):
    (home / "support/NA").rename(home / "support/=1+1")
    (home / "query/2/10.png").rename(home / 'query/2/"><script>.png')
    rows, _ = predict("--gallery", "page.html")
    page = (home / "page.html").read_text()
    assert "'=1+1" in {row["label"] for row in rows}
    assert '"><script>.png' not in page and "<b>犬" not in page
    cards = json.loads(page.split('type="application/json">')[1].split("</script>")[0])["cards"]
    guessed = {card["path"]: card["guesses"][0][0] for card in cards if card["guesses"]}
    assert guessed == {row["path"]: row["label"].lstrip("'") for row in rows}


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
    with pytest.raises(ValueError, match="2,000 images in a task, and this one has 2,210"):
        FewShotClassifier("bems").fit(x[:10], y[:10]).predict(x)


def test_vectors_of_another_width_are_refused_at_every_door(home):
    x, y = clusters(2, 10)
    with pytest.raises(ValueError, match=r"width 32, and the embeddings of timm/resnet18 have 512"):
        FewShotClassifier(model="resnet18").fit(x, y)
    estimator = FewShotClassifier(model="resnet18").fit(np.tile(x, 16), y)
    for ask in (estimator.predict, estimator.predict_proba, estimator.is_outlier):
        with pytest.raises(ValueError, match="expecting 512 features"):
            ask(x)
    with pytest.raises(ValueError, match="width 32"):
        estimator.fit(x, y)
    with pytest.raises(NotFittedError):
        estimator.predict(x)


@pytest.mark.parametrize(
    "change", [normalize, lambda x: x / 50, lambda x: x * 50], ids=["unit", "short", "long"]
)
def test_rescaled_vectors_are_refused_where_lengths_matter(change):
    model = Path(__file__).parent.parent / "samples/v1/model"
    mean = np.array(json.loads((model / "model.json").read_text())["base_mean"])
    x, y = clusters(2, 10, width=len(mean))
    x = x * mean
    with pytest.raises(ValueError, match="neither normalised nor rescaled"):
        FewShotClassifier("prototype", model).fit(change(x), y)
    for estimator in (FewShotClassifier("prototype", model), FewShotClassifier("protonet")):
        with pytest.raises(ValueError, match="both, or neither"):
            estimator.fit(x, y).predict(change(x))
    plain = FewShotClassifier("prototype").fit(x, y)
    np.testing.assert_allclose(plain.predict_proba(change(x)), plain.predict_proba(x), atol=1e-5)


def test_lengths_are_compared_from_the_width_at_which_chance_no_longer_explains_them():
    x, y = clusters(2, 10, width=16)
    assert len(FewShotClassifier("protonet").fit(x[:, 1:], y).predict(50 * x[:, 1:])) == len(x)
    with pytest.raises(ValueError, match="both, or neither"):
        FewShotClassifier("protonet").fit(x, y).predict(50 * x)


@pytest.mark.parametrize("method", ["prototype", "logreg", "mfl-q"])
def test_no_table_of_all_queries_by_all_classes_is_made(method):
    x, y = clusters(20, 250, width=4)
    estimator = FewShotClassifier(method).fit(x[:200], y[:200])
    with pytest.MonkeyPatch.context() as patch, profile(profile_memory=True) as memory:
        patch.setattr(answers, "BLOCK_VALUES", 10_000)
        patch.setattr(mfl_q, "group_size", lambda ways: 20)
        estimator.predict(x[: 500 if method == "mfl-q" else None].repeat(10, 0))
    assert max(event.self_cpu_memory_usage for event in memory.events()) < 4 * 20 * len(x)
