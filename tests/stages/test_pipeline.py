"""The real pipeline under real DVC."""

import csv
import hashlib
import json
import re
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from fewmany import FewShotClassifier
from fewmany.runtime.plugins import INERT, LIBRARY
from fewmany.storage.store import Store
from fewmany.tasks.drawing import TaskSet
from helpers import PARAMS, ROOT, clusters, write_tree

pytestmark = pytest.mark.slow

METHODS = list(PARAMS["evaluate"]["methods"])
FUNCTIONALS = list(PARAMS["train"]["functionals"])
TRAIN = {f"train@{name}" for name in FUNCTIONALS}
EVALUATE = {f"evaluate@{name}" for name in METHODS}
READ_FUNCTIONALS = {f"evaluate@{name}" for name in [*FUNCTIONALS, "mfl-bems"]}
EMBED = {"embed@glyphs", "embed@digits"}
AFTER_EMBED = {"episodes", "adapt@bems", "report"} | TRAIN | EVALUATE


def accuracy_rows(project):
    return list(csv.DictReader((project.path / "results/accuracy.csv").read_text().splitlines()))


def assert_deps_cover_imports(project):
    """What each stage really imported, as Python saw it, is in its fingerprint."""
    for path in (project.path / "data/fingerprints").iterdir():
        imported = {*json.loads((project.path / ".git/imports" / path.name).read_text())}
        listed = {*json.loads(path.read_text())["code"]}
        assert len(imported) > 5
        assert imported - listed - INERT <= {"fewmany.runtime.imports", "fewmany.storage.git"}, (
            path.name
        )


def test_every_stage_runs_once_and_lists_what_it_imports(smoke, project):
    assert (
        smoke.stages
        == {"prepare@glyphs", "prepare@digits", "check", "tasks", "pretrain"} | EMBED | AFTER_EMBED
    )
    assert_deps_cover_imports(project)
    assert set(project.run("git", "ls-files", "*.py", "*.yaml").split()) == {
        "dvc.yaml",
        "params.yaml",
    }
    for folder in ("data", "data/embeddings", "data/embeddings/glyphs.zarr", "results/figures"):
        (project.path / folder / ".DS_Store").write_text("litter")
    assert project.repro() == set()
    assert project.run("git", "status", "--short") == ""
    assert not [path for path in (project.path / "data/.work").iterdir() if path.is_dir()]


def test_the_results_agree_with_each_other(project):
    rows, metrics = (
        accuracy_rows(project),
        json.loads((project.path / "results/metrics.json").read_text()),
    )
    assert (
        ",".join(rows[0])
        == "dataset,split,protocol,way,shot,method,transductive,accuracy,ci95,gain,gain_ci95"
    )
    assert len(rows) == 6 * len(METHODS) and metrics["tuples"] == 800_000
    assert {row["method"] for row in rows if row["transductive"] == "True"} == {
        "soft-kmeans",
        "bems",
        "mfl-bems",
    }
    page = (project.path / "results/report.html").read_text()
    assert "This is a demo" in page and not re.search(r'(src|href)="(?!data:)', page)
    for row in rows:
        assert row["accuracy"].rstrip("0") in page
        if row["dataset"] == "glyphs":
            assert metrics[row["split"]][f"5way{row['shot']}shot"][row["method"]] == float(
                row["accuracy"]
            )
    table = project.run("fewmany", "table", "--format", "csv", "--cells", "validation,novel")
    ours, theirs = (
        {
            (r["dataset"], r["split"], r["method"], r["accuracy"], r["ci95"], float(r["gain"] or 0))
            for r in found
        }
        for found in (csv.DictReader(table.splitlines()), rows)
    )
    assert ours == theirs
    chosen = [row for row in rows if row["split"] == "validation"]
    assert metrics["mean_of_methods"] == pytest.approx(
        np.mean([float(row["accuracy"]) for row in chosen]), abs=0.011
    )
    project.run("dvc", "plots", "show")
    assert "commfl-iu3" in (project.path / "dvc_plots/index.html").read_text()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (
            {"data__sets__digits__max_per_class": 25},
            {"prepare@digits", "tasks", "embed@digits", "adapt@bems", "report"} | EVALUATE,
        ),
        ({"tasks__count": 11}, {"tasks", "adapt@bems", "report"} | EVALUATE),
        ({"pretrain__seed": 1}, {"pretrain"} | EMBED | AFTER_EMBED),
        ({"embed__views": "mirror"}, EMBED | AFTER_EMBED),
        ({"episodes__tuples": 64_000}, {"episodes", "report"} | TRAIN | READ_FUNCTIONALS),
        ({"train__functionals__mfl__hidden": 50}, {"train@mfl", "evaluate@mfl", "report"}),
        ({"train__shared__seed": 1}, {"report"} | TRAIN | READ_FUNCTIONALS),
        (
            {"adapt__shared__t": 0.25},
            {"adapt@bems", "evaluate@bems", "evaluate@mfl-bems", "report"},
        ),
        ({"evaluate__methods__logreg__cs": [1]}, {"evaluate@logreg", "report"}),
        ({"report__tsne": False}, {"report"}),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_an_edit_reruns_exactly_what_uses_it(project, edit, expected):
    project.set(**edit)
    assert project.repro() == expected | {"check"}


def test_one_seed_reaches_every_stage_that_draws_random_numbers(project):
    project.set(seed=1)
    assert project.stale() == {"check", "tasks", "pretrain", "episodes", "adapt@bems"} | TRAIN


def test_another_release_makes_stale_only_the_stages_whose_code_it_changes(project):
    library = project.use_library_copy()
    edits = {
        "methods/soft_kmeans.py": {"check", "evaluate@soft-kmeans"},
        "adaptation/loss.py": {"check", "adapt@bems"},
        "backbones/objectives.py": {"check", "pretrain"},
        "tuples/episodes.py": {"check", "episodes"},
        "report/report.html": {"report"},
        "runtime/progress.py classify/estimator.py backbones/networks/resnet12.py": set(),
    }
    for names, expected in edits.items():
        originals = {library / name: (library / name).read_bytes() for name in names.split()}
        for path, content in originals.items():
            path.write_bytes(content + b"\nEDITED = 1\n")
        assert project.stale() == expected, names
        for path, content in originals.items():
            path.write_bytes(content)
    for path in (*library.rglob("*.py"), *library.rglob("*.html"), project.path / "params.yaml"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert project.stale() == set()


def test_bad_input_stops_the_run_before_any_training(project):
    project.set(pretrain__epochs=3, evaluate__methods__logreg__C=1)
    output = project.run("dvc", "repro", check=False)
    assert "evaluate.methods.logreg.C is not a setting" in output
    assert "Traceback" not in output and "Running stage 'pretrain'" not in output


def test_a_diverged_run_fails_and_leaves_the_results(project):
    before = accuracy_rows(project)
    project.set(
        train__functionals__mfl__optimiser="sgd", train__functionals__mfl__learning_rate=1e12
    )
    assert "training diverged" in project.run("dvc", "repro", check=False)
    assert accuracy_rows(project) == before


def test_a_damaged_shard_is_named_and_its_command_repairs_it_and_dvcs_copy(project):
    before, shard = project.outputs(), project.path / "data/episodes.zarr/duals/c.3.0.0.0"
    whole = shard.read_bytes()
    name = hashlib.md5(whole).hexdigest()
    cached = project.path / ".dvc/cache/files/md5" / name[:2] / name[2:]
    for path in (shard, cached):
        path.chmod(0o644)
        path.write_bytes(whole[:5000] + bytes([whole[5000] ^ 4]) + whole[5001:])
    cached.chmod(0o444)  # as DVC leaves what it trusts
    output = project.run("dvc", "repro", "--force", "--single-item", "train@mfl", check=False)
    assert "data/episodes.zarr/duals/c.3.0.0.0 is damaged. Run `fewmany repair`" in output
    (project.path / ".dvc/tmp/rwlock").write_text("")
    project.run("fewmany", "repair")
    project.repro()
    assert project.outputs() == before and shard.read_bytes() == cached.read_bytes() == whole


def test_experiments_run_their_own_code_and_show_as_a_table(project):
    original = (LIBRARY / "methods/prototype.py").read_text()
    source = project.path / "methods/mine.py"
    source.parent.mkdir()
    source.write_text(original)
    project.set(evaluate__methods__prototype__method="mine")
    project.commit()
    source.write_text(original + "Prototype.__call__ = lambda s, *t: -s.fit(*t[:2])(t[2])\n")
    project.run("dvc", "exp", "run", "--temp", "--name", "worst")
    project.run("dvc", "exp", "run", "--queue", "--name", "queued", "-S", "report.tsne=false")
    source.write_text(original)
    project.run("dvc", "exp", "run", "--run-all")
    project.run(
        "dvc", "exp", "run", "--name", "hot", "-S", "+evaluate.methods.soft-kmeans.temperature=40"
    )
    keep = r"Experiment|validation.5way1shot.(prototype|soft-kmeans)$|.*soft-kmeans.temperature"
    for _ in range(30):
        table = project.run("dvc", "exp", "show", "--csv", "--drop", ".*", "--keep", keep)
        rows = {row["Experiment"]: row for row in csv.DictReader(table.splitlines())}
        if rows["queued"]["validation.5way1shot.prototype"]:
            break
        time.sleep(1)
    scores = {
        name: float(rows[name]["validation.5way1shot.prototype"])
        for name in ("hot", "worst", "queued")
    }
    assert scores["worst"] == scores["queued"] < 20 < scores["hot"]
    assert len(rows["hot"]) == 4 and rows["hot"]["evaluate.methods.soft-kmeans.temperature"] == "40"
    header = project.run("dvc", "exp", "show", "--md").splitlines()[0]
    assert "mean_of_methods" in header[:160]
    drop = "data/|validation|novel"
    changed = project.run("dvc", "exp", "show", "--csv", "--only-changed", "--drop", drop)
    rows = {row["Experiment"]: row for row in csv.DictReader(changed.splitlines())}
    assert float(rows["worst"]["mean_of_methods"]) < float(rows["hot"]["mean_of_methods"])
    assert len(rows["hot"]) < 16


def test_seeds_run_apart_from_the_workspace_and_spare_the_stages_that_have_their_own(project):
    project.keep_methods("prototype", "logreg")
    project.set(pretrain__seed=0, episodes__seed=0, adapt__variants={})
    before = project.outputs()
    output = project.run("fewmany", "seeds", "2", "-S", "tasks.count=7")
    assert "SD between runs" in output and output.count("Running stage 'pretrain'") == 1
    assert project.outputs() == before
    table = project.run("fewmany", "table", "run1", "--format", "csv", "--against", "prototype")
    rows = list(csv.DictReader(table.splitlines()))
    assert {(row["runs"], row["tasks"]) for row in rows} == {("2", "14")}
    assert all(float(row["sd_runs"]) > 0 for row in rows)


def test_every_kind_of_method_runs_on_a_users_own_features(project, tmp_path):
    x, y = clusters(24, 30, width=24)
    np.savez(tmp_path / "mine.npz", features=x, labels=y)
    names = ["folder", "smoke", "rivals", "mfl-q", "mfl-near", "mfl-3way", "mfl-2of6"]
    project.keep_methods("logreg")
    project.run("fewmany", "preset", *names, "--source", tmp_path / "mine.npz")
    project.set(
        tasks__count=3,
        tasks__shots=[1],
        tasks__extra_shapes=["3way1shot"],
        episodes__tuples=10_000,
        adapt__variants={},
    )
    project.set(**{f"train__functionals__mfl-3way__{key}": 3 for key in ("episodes", "sets")})
    project.repro()
    assert_deps_cover_imports(project)
    rows = accuracy_rows(project)
    assert {row["protocol"] for row in rows} == {"balanced", "dirichlet"} and len(
        {row["method"] for row in rows}
    ) == 16
    assert {row["way"] for row in rows if row["method"] == "mfl-3way"} == {"3"}
    assert min(float(row["accuracy"]) for row in rows) > 30


def test_a_timm_backbone_stands_in_for_pretraining_on_uneven_classes(project, tmp_path):
    write_tree(tmp_path / "photos", [f"class {i}" for i in range(8)], 10)
    write_tree(tmp_path / "photos", ["class 0", "class 1"], 14)
    project.keep_methods("logreg", "mfl")
    project.run(
        "fewmany",
        "preset",
        "folder",
        "smoke",
        "--source",
        tmp_path / "photos",
        "--backbone",
        "timm/resnet18.a1_in1k",
    )
    assert "`fewmany predict SUPPORT QUERY` needs no training" in project.run(
        "dvc", "repro", check=False
    )
    project.set(tasks__ways=[2], episodes__tuples=10_000, adapt__variants={})
    project.repro()
    assert_deps_cover_imports(project)
    assert min(float(row["accuracy"]) for row in accuracy_rows(project)) > 70


def test_evaluate_predict_and_the_estimator_give_the_same_answers(project, tmp_path):
    project.run("fewmany", "export", tmp_path / "model")
    data, key = project.path / "data", "glyphs.novel.balanced.5way5shot"
    tasks = TaskSet.load(Store(data / "tasks/scored.zarr", "tasks"), key)
    images = Store(data / "datasets/glyphs.zarr", "datasets").read("novel/images")
    x = Store(data / "embeddings/glyphs.zarr", "embeddings").read("novel/embeddings")
    paths = [f"support/{label}/{i:02}.png" for i, label in enumerate(tasks.support_labels[0])]
    paths += [f"query/{i:02}.png" for i in range(75)]
    for path, row in zip(paths, [*tasks.support[0], *tasks.query[0]], strict=True):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[row]).save(tmp_path / path)
    for method in ("prototype", "commfl-iu3", "soft-kmeans", "mfl-bems"):
        expected = Store(data / f"predictions/{method}.zarr", "predictions").read(key, 0).tolist()
        estimator = FewShotClassifier(method, tmp_path / "model").fit(
            x[tasks.support[0]], tasks.support_labels[0]
        )
        assert estimator.predict(x[tasks.query[0]]).tolist() == expected
        output = project.run(
            "fewmany",
            "predict",
            tmp_path / "support",
            tmp_path / "query",
            "--model",
            tmp_path / "model",
            "--method",
            method,
        )
        assert [int(label) for label in re.findall(r"\.png,(\d),", output)] == expected

    project.set(pretrain__seed=1)
    assert "pretrain must be brought up to date" in project.run(
        "fewmany", "export", tmp_path / "model", check=False
    )


def test_a_temporary_experiment_in_a_clone_runs_its_own_copy_of_the_library(project):
    library = project.use_library_copy()
    for name in ("pipeline", "stages"):
        shutil.copytree(library.parent.parent / name, project.path / name)
    for name in ("dvc.yaml", ".gitignore"):
        shutil.copy(ROOT / name, project.path)
    project.commit()
    with (project.path / "pipeline/fewmany/backbones/networks/conv4.py").open("a") as source:
        source.write("raise SystemExit(f'ran {__file__}')\n")
    output = project.run("dvc", "exp", "run", "--temp", "pretrain", check=False)
    assert re.search(r"ran .*/\.dvc/tmp/exps/.*/conv4\.py", output)
