"""Write down what each stage runs, so that DVC reruns just those whose code or images changed.

This stage runs every time. Every other depends on its own file in `data/fingerprints`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewmany.runtime.errors import FewmanyError, note
from fewmany.runtime.hashes import digest, files_state
from fewmany.runtime.plugins import Kind, code_digests, module_name, network_modules
from fewmany.runtime.seeds import SEEDED
from fewmany.runtime.settings import NAME, look_up, parse
from fewmany.storage.git import keep_out_of_git
from fewmany.storage.work import write_whole
lazy from fewmany.datasets.sources import Data, files_read

FINGERPRINTS = Path("data/fingerprints")
PLACEHOLDERS = ("data/none", "data/functionals/none.safetensors", "data/adapted/none.zarr")

SINGLE = ("check", "tasks", "pretrain", "episodes", "report")
ACROSS_DOMAINS = ("tasks", "episodes", "evaluate", "report")
FOR_EACH = {
    "prepare": "data.sets",
    "embed": "data.sets",
    "train": "train.functionals",
    "adapt": "adapt.variants",
    "evaluate": "evaluate.methods",
}
# The key by which a row names its code, and where that is found.
NAMING: dict[str, tuple[str, Kind]] = {
    "train": ("learner", "functionals"),
    "evaluate": ("method", "methods"),
}

type Params = dict[str, Any]


def write_all(params: Params) -> None:
    stages = list(_stages(params))
    for stage in stages:
        record(stage, params)
    for file in FINGERPRINTS.iterdir():
        if file.name not in stages:
            file.unlink()
    for path in map(Path, PLACEHOLDERS):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"DVC needs a path also where a row of params.yaml says none.\n")
    for name, row in look_up(params, "data.sets").items():
        if source := row.get("source"):
            keep_out_of_git(Path(source), Path.cwd())
            if not Path(source).exists():
                note(f"{source} is missing, so {name} stays as it was last prepared")


def record(stage: str, params: Params) -> dict[str, Any]:
    """Bring the stage's fingerprint up to date, and return it."""
    kind, _, item = stage.partition("@")
    modules = [module_of(kind, params), *_named_modules(kind, item, params)]
    found: dict[str, Any] = {"code": code_digests(modules, [("stages", Path(__file__).parent)])}
    if kind == "prepare":
        found |= _source(item, params)
    if kind in SEEDED:  # so that a new `seed` spares a stage that has its own
        found["seed"] = look_up(params, f"{SEEDED[kind]}.seed")
    if found != recorded(stage):
        FINGERPRINTS.mkdir(parents=True, exist_ok=True)
        write_whole(FINGERPRINTS / stage, json.dumps(found, indent=1).encode())
    return found


def module_of(kind: str, params: Params) -> str:
    """The module that runs a stage. Some have another where each set serves one purpose."""
    across = any(row.get("split") == "train" for row in look_up(params, "data.sets").values())
    return f"stages.domains.{kind}" if across and kind in ACROSS_DOMAINS else f"stages.{kind}"


def recorded(stage: str) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((FINGERPRINTS / stage).read_bytes())
    return {}


def _stages(params: Params) -> Iterator[str]:
    yield from SINGLE
    for kind, section in FOR_EACH.items():
        # The set that is trained on comes first, since the others' fingerprints include it.
        for item in sorted(look_up(params, section), key=look_up(params, "data.train_on").__ne__):
            if not re.fullmatch(NAME, str(item)):
                raise FewmanyError(f"{section} has {item}: use only letters, digits, - and _")
            yield f"{kind}@{item}"


def _named_modules(kind: str, item: str, params: Params) -> Iterator[str]:
    """What a stage imports because params.yaml names it."""
    if kind in ("pretrain", "embed"):
        yield from network_modules(look_up(params, "pretrain.backbone"))
    for user, (key, folder) in NAMING.items():
        for name, row in look_up(params, FOR_EACH[user]).items():
            if key not in row:
                advice = "run `fewmany upgrade`" if "code" in row else "give it by name"
                raise FewmanyError(f"{FOR_EACH[user]}.{name}.{key} is missing: {advice}")
            if kind == "check" or (kind, item) == (user, name):
                yield module_name(folder, row[key])


def _source(name: str, params: Params) -> dict[str, Any]:
    """All else that decides a set's pixels. Someone without its source keeps what was recorded."""
    data = parse(Data, look_up(params, "data"), "data")
    row = data.sets[name]
    if row.source and not row.source.exists():
        files = recorded(f"prepare@{name}").get("files")
    else:
        files = files_state(files_read(row))
    home = None if name == data.train_on else recorded(f"prepare@{data.train_on}")
    settings = [row.model_dump(), data.model_dump(exclude={"sets"}), home]
    return {"files": files, "settings": digest(settings)}
