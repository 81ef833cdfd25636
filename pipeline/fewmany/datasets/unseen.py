"""What a source reads and DVC does not hash: linked folders, and a list's files elsewhere."""

import os
from collections.abc import Iterable
from pathlib import Path

from fewmany.datasets.folders import entries, walk
from fewmany.runtime.work import files_state


def unseen_folders(source: Path, items: Iterable[object]) -> list[str]:
    """The folders that `source` links to, or takes `items` from, outside its own tree."""
    folders = {item.parent for item in items if isinstance(item, Path)}
    if any(os.path.islink(f"{top}/{name}") for top, names, _ in os.walk(source) for name in names):
        folders |= {listing.folder for listing in walk(source)}
    real = source.resolve()
    return sorted(str(folder) for folder in folders if not folder.resolve().is_relative_to(real))


def state_of(folders: list[str]) -> str:
    """Changes when anything directly in one of the folders is added, removed or written."""
    present = (Path(folder) for folder in folders if os.path.isdir(folder))
    return files_state(path for folder in present for path in entries(folder))
