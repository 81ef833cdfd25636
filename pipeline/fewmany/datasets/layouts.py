"""One reader for the ways people hold a data set: split folders, CSV lists, a tree, or features."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fewmany.datasets import lists
from fewmany.datasets.collection import Collection, split_by_index
from fewmany.datasets.features import read_features
from fewmany.datasets.folders import Labelled, entries, find_images, read_tree
from fewmany.datasets.images import decode
from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import Split

SplitRule = Callable[[Iterable[str]], dict[str, Split]]

SPLIT_NAMES: dict[Split, str] = {
    "base": r"train(ing)?|base",
    "validation": r"val(id(ation)?)?",
    "novel": r"test(ing)?|novel",
}
FEATURE_SUFFIXES = (".npy", ".npz")
CARS_LABELS = "devkit/train_perfect_preds.txt"


def read_source(source: Path, size: int, rule: SplitRule | None) -> Collection:
    """Read `source`. Without a `rule` it keeps the split that it has, or is split by index."""
    if not source.exists():
        raise FewmanyError(
            f"the source {source} does not exist. To work from pulled data without it, run "
            "`dvc checkout`, and then `dvc repro --allow-missing`."
        )
    if source.is_file() and source.suffix.lower() != ".npz":
        raise FewmanyError(
            f"the source must be the folder that holds {source.name} and the files it goes with, "
            "so that DVC sees every change"
        )
    parts: dict[Any, Path] = _split_parts(source) or {None: _whole(source)}
    kinds = {path.suffix.lower() in FEATURE_SUFFIXES for path in parts.values()}
    if len(kinds) > 1:
        raise FewmanyError(f"{source} mixes features and images: {some(parts.values())}")
    features = kinds.pop()
    read: dict[Any, list[tuple[Any, str]]] = {
        split: read_features(path) if features else _read_images(path)
        for split, path in parts.items()
    }
    items = [item for part in read.values() for item, _ in part]
    labels = [label for part in read.values() for _, label in part]
    splits: dict[str, Split] = {}
    if rule or None in parts:
        splits = (rule or split_by_index)(labels)
    else:
        for split, part in read.items():
            classes = {label for _, label in part}
            if shared := sorted(classes & splits.keys()):
                raise FewmanyError(
                    f"{source} has {some(shared)} among both its {splits[shared[0]]} and its "
                    f"{split} classes, and few-shot splits must share none. To pool the images "
                    "and split them by class, set `split: index` for this set in params.yaml."
                )
            splits |= dict.fromkeys(classes, split)
    if features:
        names = [f"{path} row {row}" for s, path in parts.items() for row in range(len(read[s]))]
        if len(widths := {len(item) for item in items}) > 1:
            raise FewmanyError(f"the features in {source} differ in width: {some(sorted(widths))}")
        return Collection(names, labels, splits, items.__getitem__)
    return Collection(items, labels, splits, lambda index: decode(items[index], size))


def _split_parts(source: Path) -> dict[Any, Path]:
    """The list, folder or features of each split. A list says more than a folder, so it wins."""
    if not source.is_dir():
        return {}
    found: dict[Split, Path] = {}
    held = entries(source)
    for path in sorted(held, key=Path.is_file):
        readable = path.is_dir() or path.suffix.lower() in (".csv", ".tsv", *FEATURE_SUFFIXES)
        for split, names in SPLIT_NAMES.items():
            if readable and re.fullmatch(f"(meta[-_]?)?({names})", path.stem, re.IGNORECASE):
                found[split] = path
    # A folder called `train` that holds images and no classes is itself a class: trains.
    folders = [path for path in found.values() if path.is_dir()]
    return {} if folders and not any(p.is_dir() for f in folders for p in entries(f)) else found


def _whole(source: Path) -> Path:
    """The one file that describes a folder, if there is one; otherwise the source itself."""
    if source.is_dir():
        held = entries(source)
        arrays = [p for p in held if p.suffix.lower() in FEATURE_SUFFIXES]
        arrays = [p for p in arrays if not p.stem.lower().endswith("labels")]
        tables = [p for p in held if p.suffix.lower() in (".csv", ".tsv")]
        if len(arrays) > 1:
            raise FewmanyError(f"{source} holds several arrays of features: {some(arrays)}")
        if arrays:
            return arrays[0]
        if len(tables) == 1 and sum(p.is_dir() for p in held) <= 1:
            return tables[0]
    return source


def _read_images(path: Path) -> Labelled:
    if path.is_file():
        return lists.read_list(path)
    if (path / CARS_LABELS).exists():
        files, labels = find_images(path / "cars_train"), (path / CARS_LABELS).read_text().split()
        if len(files) != len(labels):
            raise FewmanyError(f"{path} has {len(files)} training images for {len(labels)} labels")
        return list(zip(files, labels, strict=True))
    if (path / "images").is_dir() and (path / "classes.txt").exists():  # CUB's own archive
        return read_tree(path / "images")
    return read_tree(path)
