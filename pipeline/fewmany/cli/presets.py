"""Patch params.yaml in place, keeping the user's other edits and comments."""

import copy
import fnmatch
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from fewmany.registry import DEFAULTS, method_row, registry
from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import hint, read_yaml
from fewmany.runtime.work import write_whole

PRESETS = Path(__file__).with_name("presets.yaml")
NO_SOURCE = "data/none"
BUILT_IN = ("glyphs", "digits", "cifar-fs")


def apply_presets(
    path: Path,
    names: list[str],
    source: Path | None,
    test_on: list[str],
    backbone: str | None,
    reset: bool,
) -> list[str]:
    """Apply the presets in order, and return a line for each key that changed."""
    if not path.exists():
        raise FewmanyError(
            f"there is no {path.name} here: work in a project, or make one with `fewmany init DIR`"
        )
    try:
        before = read_yaml(path)
    except FewmanyError:
        if not reset:
            raise
        before = {}
    params, presets = read_yaml(DEFAULTS if reset else path, "rt"), read_yaml(PRESETS)
    for name in map(str.lower, names):
        for key, value in _keys_of(name, presets, params).items():
            _apply(params, key, value)
    sets = _at(params, "data.sets")
    if source:
        _set_source(sets[params["data"]["train_on"]], source, path.parent)
        features = _holds_features(Path(sets[params["data"]["train_on"]]["source"]))
        backbone = backbone or ("identity" if features else None)
        if not features and not backbone and params["pretrain"]["backbone"] == "identity":
            backbone = "conv4"
    for pair in test_on:
        name, _, location = pair.partition("=")
        if (
            not location
            or not re.fullmatch(r"[A-Za-z0-9][\w-]*", name, re.ASCII)
            or name == params["data"]["train_on"]
        ):
            raise FewmanyError(
                f"--test-on is {pair!r}: give another set's NAME=PATH, such as cub=~/cub"
            )
        known = presets["data"].get(name, {}).get("data.sets", {}).get(name, {})
        _put(sets, name, {"source": NO_SOURCE, **known})
        _set_source(sets[name], Path(location), path.parent)
    if backbone:
        params["pretrain"]["backbone"] = backbone
        if backbone.startswith("timm/"):
            params["data"]["image_size"] = 224
    for name, row in sets.items():
        if name not in BUILT_IN and row["source"] == NO_SOURCE:
            raise FewmanyError(f"{name} needs your copy of the data: add --source PATH")
    write_whole(path, _dump(params).encode())
    return list(_changes(before, read_yaml(path)))


def _keys_of(name: str, presets: dict[str, Any], params: Any) -> dict[str, Any]:
    if name in presets["data"]:
        keys = {"data.train_on": name} | presets["data_defaults"] | presets["data"][name]
        held = _at(params, "data.sets")
        keys["data.sets"] = {
            n: {"source": held.get(n, {}).get("source", NO_SOURCE), **row}
            for n, row in keys["data.sets"].items()
        }
        if _at(params, "pretrain.backbone") == "identity" and name not in held:
            keys["pretrain.backbone"] = "conv4"
        if _at(params, "pretrain.backbone").startswith("timm/"):
            del keys["data.image_size"]  # it belongs to the backbone
        return keys
    if name in presets["effort"]:
        return presets["effort"][name]
    if name in registry()["methods"]:
        return {"more_methods": [name]}
    known = [*presets["data"], *presets["effort"]]
    raise FewmanyError(
        f"no preset or method is called {name}{hint(name, [*known, *registry()['methods']])}. "
        f"The presets are {some(known, 50)}"
    )


def _apply(params: Any, key: str, value: Any) -> None:
    if key in ("methods", "more_methods"):
        _add_methods(params, value, replace=key == "methods")
    elif key == "data.sets":
        _keep_only(_at(params, key), list(value))
        for name, row in value.items():
            _put(_at(params, key), name, row)
    elif "*" in key:
        for name in _at(params, key.partition(".*")[0]):
            _apply(params, key.replace("*", name, 1), value)
    else:
        parent, _, last = key.rpartition(".")
        _put(_at(params, parent), last, value)


def _add_methods(params: Any, patterns: list[str], replace: bool) -> None:
    """Add each method's row, and the rows that it reads. A row that is there stays as it is."""
    names = [
        name for pattern in patterns for name in fnmatch.filter(registry()["methods"], pattern)
    ]
    methods = _at(params, "evaluate.methods")
    for name in names:
        if name not in methods:
            _put(methods, name, method_row(name))
    if replace:
        _keep_only(methods, names)
        params["report"]["focus"] = None
    for slot, section in (("functional", "train.functionals"), ("adapted", "adapt.variants")):
        rows, catalogue = _at(params, section), registry()[section.partition(".")[2]]
        needed = [row[slot] for row in methods.values()]
        for name in needed:
            if name not in rows and name in catalogue:
                _put(rows, name, catalogue[name])
        if replace:
            _keep_only(rows, needed)


def _at(params: Any, key: str) -> Any:
    for part in key.split("."):
        if not isinstance(params, dict) or params.get(part) is None:
            raise FewmanyError(f"{key} is missing from params.yaml: restore it, or add --reset")
        params = params[part]
    return params


def _put(mapping: Any, key: str, value: Any) -> None:
    if key in mapping and mapping[key] == value:
        return
    if isinstance(value, dict | list):
        value = (CommentedMap if isinstance(value, dict) else CommentedSeq)(copy.deepcopy(value))
        value.fa.set_flow_style()
    mapping[key] = value
    if isinstance(value, dict):
        mapping.fa.set_block_style()  # a row a line, also in a section that was empty


def _keep_only(mapping: Any, keys: list[str]) -> None:
    for key in [key for key in mapping if key not in keys]:
        del mapping[key]


def _set_source(row: Any, source: Path, project: Path) -> None:
    source = source.expanduser().resolve()
    if not source.exists():
        raise FewmanyError(f"the source {source} does not exist")
    if source.is_file() and source.suffix.lower() != ".npz":
        source = source.parent  # a list's images and an array's labels are dependencies too
    project = project.resolve()
    if project.is_relative_to(source):
        raise FewmanyError(
            f"{source} holds the project itself: keep the data in a folder of its own"
        )
    if source.is_relative_to(project):
        # `dvc exp run` would commit a dependency that Git does not ignore, and a push share it.
        line = "/" + re.sub(r"([\\*?\[ ])", r"\\\1", source.relative_to(project).as_posix())
        with (project / ".gitignore").open("a+", encoding="utf-8") as ignored:
            ignored.seek(0)
            if line not in ignored.read().splitlines():
                ignored.write(f"\n{line}\n")
    row["source"] = source.as_posix()


def _holds_features(source: Path) -> bool:
    paths = source.iterdir() if source.is_dir() else [source]
    return any(path.suffix.lower() in (".npy", ".npz") for path in paths)


def _dump(params: Any) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1000
    yaml.representer.add_representer(
        type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(params, text)
    return text.getvalue()


def _changes(before: Any, after: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in after | before:
            where = f"{key}.{name}" if key else name
            if name not in after:
                yield f"- {where}"
            elif name not in before:
                yield f"+ {where}: {after[name]}"
            else:
                yield from _changes(before[name], after[name], where)
    elif before != after:
        yield f"  {key}: {before} -> {after}"
