"""Gather what a project has trained into one model folder."""

import json
import shutil
import tempfile
from pathlib import Path

from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import read_yaml
from fewmany.runtime.store import Store, header, read_description


def export_model(project: Path, folder: Path) -> list[str]:
    """Write the model, and return the names of its methods."""
    from dvc.repo import Repo

    params, data = read_yaml(project / "params.yaml"), project / "data"
    train_on, functionals = params["data"]["train_on"], params["train"]["functionals"]
    made = [
        data / "backbone.safetensors",
        *(data / "functionals" / f"{n}.safetensors" for n in functionals),
    ]
    held = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    ours = "model.json" in held and all(
        n == "model.json" or n.endswith(".safetensors") for n in held
    )
    if folder.is_file() or (held and not ours):
        raise FewmanyError(f"{folder} holds other files: name a new folder")
    # A functional fits only the embeddings that it was trained on, so nothing may be out of date.
    stages = ["pretrain", f"embed@{train_on}", *(f"train@{name}" for name in functionals)]
    if any(params["train"]["functionals"][name]["reads"] != "none" for name in functionals):
        stages.append("episodes")
    with Repo(str(project)) as repo:
        if stale := repo.status([f"{project / 'dvc.yaml'}:{stage}" for stage in stages]):
            raise FewmanyError(
                f"{', '.join(stale)} must be brought up to date first: run `dvc repro`"
            )
    for path in made:
        read_description(path)
    embeddings = Store(data / "embeddings" / f"{train_on}.zarr", "embeddings")
    adapt = params["adapt"]
    description = header("model", {"train_on": train_on}) | {
        "views": params["embed"]["views"],
        "base_mean": embeddings.read("base/mean").tolist(),
        "methods": params["evaluate"]["methods"],
        "variants": {
            name: adapt["shared"] | changes for name, changes in adapt["variants"].items()
        },
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        new = Path(scratch) / "new"
        new.mkdir()
        shutil.copyfile(made[0], new / made[0].name)
        for path in made[1:]:
            shutil.copyfile(path, new / f"functional-{path.name}")
        (new / "model.json").write_text(json.dumps(description))
        if folder.exists():
            folder.rename(Path(scratch) / "old")
        new.rename(folder)
    return list(params["evaluate"]["methods"])
