"""Small synthetic data, and a handle on a real project."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from ruamel.yaml import YAML

from fewmany.backbones.backbone import Backbone
from fewmany.backbones.embedding import embed
from fewmany.catalogue import DEFAULTS, FUNCTIONALS
from fewmany.learner import Material, Recipe, Row
from fewmany.runtime.plugins import load
from fewmany.runtime.seeds import read_params
from fewmany.runtime.settings import read_yaml
from fewmany.storage.class_rows import group_rows
from fewmany.storage.formats import header
from fewmany.storage.store import Draft, Store
from fewmany.tasks.drawing import Scenario, draw_tasks
from fewmany.tasks.scoring import accuracy

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
PARAMS = read_params(DEFAULTS)


def clusters(classes, each, width=32, spread=1.0, seed=0):
    """Non-negative points, as a ReLU gives them, in shuffled order."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(classes).repeat(each))
    points = rng.normal(size=(classes, width))[labels] + spread * rng.normal(
        size=(len(labels), width)
    )
    return (points + 1).clip(min=0).astype(np.float32), labels.astype(np.int32)


def write_embeddings(path, width=32, classes=8, each=30):
    draft, names = Draft(path), {}
    for seed, split in enumerate(("base", "validation", "novel")):
        points, labels = clusters(classes, each, width, seed=seed)
        draft.put(f"{split}/embeddings", points)
        draft.put(f"{split}/labels", labels)
        names[split] = [f"{split}{index}" for index in range(classes)]
        if split == "base":
            draft.put("base/mean", points.mean(0))
    draft.seal("embeddings", {"stage": "embed@test"}, classes=names, width=width)
    return Store(path, "embeddings")


def make_tasks(count=6, way=3, shot=2, queries=8, width=32, spread=1.0):
    """Support, labels, queries, and the queries' labels."""
    points, labels = clusters(8, 40, width, spread, seed=5)
    tasks = draw_tasks(
        Scenario("test", "novel", "balanced", way, shot), group_rows(labels, 8), queries, count, 0
    )
    parts = (
        points[tasks.support],
        tasks.support_labels.astype(int),
        points[tasks.query],
        tasks.query_labels,
    )
    return [torch.from_numpy(part) for part in parts]


def train(name, embeddings, tuples, work, **changes):
    """Train a functional of the catalogue, briefly."""
    small = {"steps": 12, "batch_size": 16, "hidden": 16, "validations": 2}
    if name.endswith("way"):
        small |= {"episodes": 3, "sets": 4, "rounds": 2}
    read = load("functionals", FUNCTIONALS[name]["learner"], "LEARNER").model_fields
    row = Row(**FUNCTIONALS[name] | {k: v for k, v in small.items() if k in read} | changes)
    points = torch.from_numpy(embeddings.read("validation/embeddings"))
    members = group_rows(embeddings.read("validation/labels"), 8)

    def validate(classifier, ways=3):
        tasks = draw_tasks(Scenario("test", "validation", "balanced", ways, 1), members, 5, 20, 0)
        return accuracy(classifier, points, tasks)

    work.mkdir(exist_ok=True)
    learner = row.build(Recipe(**PARAMS["train"]["shared"]), name)
    return learner.train(Material(embeddings, tuples, validate, torch.device("cpu"), work))


def picture(kind, seed=0, size=(48, 40)):
    """A smooth, lopsided picture. Those of one kind look alike."""
    base = np.random.default_rng(kind).uniform(0, 255, (3, 4, 3))
    noisy = base + np.random.default_rng([kind, seed]).normal(0, 12, base.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )


def write_tree(root, classes, each, first=0):
    """A folder for each class, which is a name or a pair of a name and a kind of picture."""
    for kind, name in enumerate(classes):
        name, kind = (name, kind) if isinstance(name, str) else name
        (root / name).mkdir(parents=True, exist_ok=True)
        for seed in range(first, first + each):
            picture(kind, seed).save(root / name / f"{seed}.png")
    return root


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


def files_of(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


class Project:
    """A real Git and DVC project, driven by the commands that a user types."""

    def __init__(self, path):
        self.path = path
        self.env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def run(self, *command, check=True, **env):
        done = subprocess.run(
            [str(part) for part in command], cwd=self.path, env=self.env | env, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=900,
        )  # fmt: skip
        assert (done.returncode == 0) == check, done.stdout
        return done.stdout

    def repro(self, *options, **env):
        """The stages that ran, but for the one that always does."""
        output = self.run("dvc", "repro", *options, **env)
        return set(re.findall(r"Running stage '(.+?)'", output)) - {"fingerprint"}

    def stale(self):
        """The stages whose own code or settings have changed."""
        self.repro("fingerprint")
        return set(json.loads(self.run("dvc", "status", "--json"))) - {"fingerprint"}

    def use_library_copy(self):
        """From now on run a copy of the package, as if another release had been installed."""
        home = self.path.parent / "another release"
        for name in ("pipeline", "stages"):
            shutil.copytree(ROOT / name, home / name)
        self.env["PYTHONPATH"] = str(home / "pipeline")
        return home / "pipeline/fewmany"

    def set(self, **values):
        """Edit params.yaml. A double underscore in a name stands for a dot."""
        yaml = YAML()
        params = yaml.load(self.path / "params.yaml")
        for key, value in values.items():
            *parents, last = key.split("__")
            section = params
            for parent in parents:
                section = section[parent]
            section[last] = value
        yaml.dump(params, self.path / "params.yaml")

    def keep_methods(self, *names):
        params = read_yaml(self.path / "params.yaml")
        methods = {name: params["evaluate"]["methods"][name] for name in names}
        used = {row["functional"] for row in methods.values()}
        functionals = {k: v for k, v in params["train"]["functionals"].items() if k in used}
        self.set(evaluate__methods=methods, train__functionals=functionals, report__tsne=False)

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--allow-empty", "--message", "Save")

    def copy(self, path):
        shutil.copytree(self.path, path, symlinks=True)
        return Project(path)

    def outputs(self):
        """Each output's hash, as dvc.lock has it."""
        stages = read_yaml(self.path / "dvc.lock")["stages"].values()
        return {out["path"]: out["md5"] for stage in stages for out in stage["outs"]}
