"""Bring a params.yaml of release 0.2 to today's keys, and keep its comments."""

from pathlib import Path
from statistics import mode
from typing import Any

from fewmany.catalogue import defaults
from fewmany.presets.choice import Choice
from fewmany.presets.editing import dump, put
from fewmany.runtime.seeds import SEEDED
from fewmany.runtime.settings import look_up, read_yaml
from fewmany.storage.migrations import EARLY_BEMS, by_name
from fewmany.storage.work import write_whole

# Rows could give these, and their learners never read them.
UNREAD = {
    "mfl-q": "epochs dropout",
    "metamodelnet": "hidden dropout",
    "mfl-near": "epochs hidden dropout steps batch_size optimiser learning_rate milestones "
    "validations",
}
# The sections whose defaults have improved, as release 0.2 had them.
SUPERSEDED: dict[str, dict[str, Any]] = {
    "train.shared": {"steps": 1000, "epochs": None, "optimiser": "adam", "learning_rate": 0.003},
    "adapt.shared": {
        "lambda_support": 0.1,
        "lambda_query": 0.1,
        "t": 10,
        "temperature": 5,
        "width": "span",
        "steps": 100,
        "learning_rate": 0.01,
        "weight_decay": 1.0,
        "dropout": 0.5,
    }
    | EARLY_BEMS,
}


def upgrade_params(path: Path) -> None:
    params = read_yaml(path, "rt")
    for section, key in (("train.functionals", "learner"), ("evaluate.methods", "method")):
        for row in look_up(params, section).values():
            if "code" in row:
                row.insert(0, key, by_name(row, key)[key])
                for unread in ("code", *UNREAD.get(row.get("learner"), "").split()):
                    row.pop(unread, None)
    data = look_up(params, "data")
    if "framing" not in data:
        data.insert(2, "framing", "centre" if data["train_on"] != "folder" else "whole")
    for row in data["sets"].values():
        if row.get("source") == "data/none":
            del row["source"]
    if "preset" not in params:
        put(params, "preset", Choice(data=data["train_on"]).model_dump())
    if "seed" not in params:
        _share_seed(params)
        _renew_training(params)
    write_whole(path, dump(params).encode())


def _share_seed(params: Any) -> None:
    """The seed that most sections have becomes the one that they follow."""
    sections = [look_up(params, key) for key in SEEDED.values()]
    params.insert(0, "seed", mode(section["seed"] for section in sections))
    for section in sections:
        if section["seed"] == params["seed"]:
            section["seed"] = None


def _renew_training(params: Any) -> None:
    """A section that the user left alone gets today's defaults. Any other keeps its meaning."""
    adapt = look_up(params, "adapt.shared")
    adapt.update({key: value for key, value in EARLY_BEMS.items() if key not in adapt})
    for key, early in SUPERSEDED.items():
        section = look_up(params, key)
        if all(section.get(name) == value for name, value in early.items()):
            section.update({name: look_up(defaults(), key)[name] for name in early})
    for row in look_up(params, "train.functionals").values():
        if row["learner"] == "mfl-multiclass":
            row["reads"] = "episodes.zarr"
