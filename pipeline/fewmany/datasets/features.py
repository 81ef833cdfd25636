"""A user's own features: an array of shape (images, width), and a label for each row."""

import zipfile
from pathlib import Path

import numpy as np

from fewmany.runtime.errors import FewmanyError, some


def read_features(path: Path) -> list[tuple[np.ndarray, str]]:
    """Read an .npz with both arrays, or NAME.npy beside NAME_labels.npy or labels.npy."""
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
        else:
            named = path.with_name(f"{path.stem}_labels.npy")
            files = (path, named if named.exists() else path.with_name("labels.npy"))
            arrays = {file.stem: np.load(file, mmap_mode="r") for file in files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FewmanyError(f"{path} cannot be read as plain numeric arrays: {error}") from None
    tables = [
        a for a in arrays.values() if a.ndim == 2 and a.shape[1] > 1 and a.dtype.kind in "fiu"
    ]
    columns = {name.lower(): a for name, a in arrays.items() if a.ndim and a.size == len(a)}
    headed = [columns[name] for name in ("labels", "label", "y") if name in columns]
    labels = headed or list(columns.values())
    if len(tables) != 1 or len(labels) != 1 or len(labels[0]) != len(tables[0]):
        shapes = some(f"{name} {array.shape}" for name, array in arrays.items())
        raise FewmanyError(f"{path} needs features (images, width) and labels (images,): {shapes}")
    features = np.asarray(tables[0], dtype=np.float32)
    if (bad := np.flatnonzero(~np.isfinite(features).all(axis=1))).size:
        raise FewmanyError(f"{path} has NaN or infinite values in rows {some(bad)}")
    names = [str(label).removesuffix(".0") for label in labels[0].ravel().astype(str)]
    return list(zip(features, names, strict=True))
