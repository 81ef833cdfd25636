"""Find the images in a tree of folders, and the class that each folder stands for."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fewmany.datasets.images import is_image
from fewmany.runtime.errors import FewmanyError, note, some

Labelled = list[tuple[Path, str]]
LITTER = {"thumbs.db", "__macosx", "@eadir", "__pycache__", "$recycle.bin"}


def entries(folder: Path) -> list[Path]:
    """What a folder holds, in order, less what systems and editors leave there."""
    names = (n for n in os.listdir(folder) if not n.startswith(".") and n.lower() not in LITTER)
    return [folder / name for name in sorted(names)]


class Listing(NamedTuple):
    folder: Path
    images: list[Path]
    other_files: list[Path]
    is_leaf: bool


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Listing]:
    """List each folder of a tree. Links are followed, loops not."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    folders: list[Path] = []
    images: list[Path] = []
    others: list[Path] = []
    for path in entries(folder):
        if path.is_dir():
            folders.append(path)
        elif is_image(path):
            images.append(path)
        elif path.is_file():
            others.append(path)
    yield Listing(folder, images, others, not folders)
    for child in folders:
        yield from walk(child, (*above, real))


def find_images(path: Path) -> list[Path]:
    """One file, or every image in a tree."""
    if not path.exists():
        raise FewmanyError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    found: list[Path] = []
    skipped: Counter[str] = Counter()
    for listing in walk(path):
        found += listing.images
        skipped.update(other.suffix.lower() or other.name for other in listing.other_files)
    if skipped:  # a camera's raw files are photos to their owner
        note(f"Skipped, as no known kind of image: {some(f'{n} {s}' for s, n in skipped.items())}")
    if not found:
        raise FewmanyError(f"{path} holds no images")
    return found


def class_name(text: str) -> str:
    # macOS spells an accented file name in another way than a keyboard does.
    return unicodedata.normalize("NFC", text)


def read_tree(root: Path) -> Labelled:
    """Each folder with images is a class, named by its path under `root`."""
    labelled: Labelled = []
    empty, loose = [], []
    for folder, files, _, leaf in walk(root):
        name = class_name(folder.relative_to(root).as_posix())
        if folder == root:
            loose = files
        elif leaf and not files:
            empty.append(folder)
        else:
            labelled += [(file, name) for file in files]
    if not labelled:
        raise FewmanyError(f"{root} holds no images in class folders: it needs a folder a class")
    if loose:
        raise FewmanyError(f"these images are in no class's folder: {some(loose)}")
    if empty:
        raise FewmanyError(f"these classes hold no images: {some(empty)}")
    classes = {name for _, name in labelled}
    if inner := sorted(name for name in classes if name.rpartition("/")[0] in classes):
        note(f"These lie in another class's folder, and are classes of their own: {some(inner)}")
    return labelled
