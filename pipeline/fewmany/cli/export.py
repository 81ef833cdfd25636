"""Gather what a project has trained into one model folder."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from dvc.repo import Repo

from fewmany.adaptation.training import Adapt
from fewmany.cli.project import run_dvc
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.seeds import read_params
from fewmany.storage.formats import header, read_description
from fewmany.storage.store import Store

DESKTOP_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def export_model(project: Path, folder: Path) -> list[str]:
    """Write the model, and return the names of its methods."""
    params, data = read_params(project / "params.yaml"), project / "data"
    train_on, functionals = params["data"]["train_on"], params["train"]["functionals"]
    made = [
        data / "backbone.safetensors",
        *(data / "functionals" / f"{n}.safetensors" for n in functionals),
    ]
    folder = folder.resolve()
    if folder.exists() and not _is_replaceable(folder):
        raise FewmanyError(f"{folder} holds files that fewmany did not write: name a new folder")
    # A functional fits only the embeddings that it was trained on, so nothing may be out of date.
    stages = [
        f"prepare@{train_on}",
        "pretrain",
        f"embed@{train_on}",
        *(f"train@{name}" for name in functionals),
    ]
    if any(params["train"]["functionals"][name]["reads"] != "none" for name in functionals):
        stages.append("episodes")
    run_dvc(project, "repro", "--quiet", "fingerprint")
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
        "variants": {name: Adapt.variant(adapt, name).model_dump() for name in adapt["variants"]},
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


def _is_replaceable(folder: Path) -> bool:
    """Whether the folder is empty or an earlier export, by what each file says of itself."""
    if not folder.is_dir():
        return False
    held = {path.name: path for path in folder.iterdir() if path.name not in DESKTOP_LITTER}
    try:
        if held and json.loads(held.pop("model.json").read_bytes())["format"] != "fewmany.model":
            return False
        for path in held.values():
            read_description(path)
    except OSError, ValueError, LookupError, TypeError:
        return False
    return all(re.fullmatch(r"(backbone|functional-.+)\.safetensors", name) for name in held)
