"""Embed image files, and remember each embedding by the file's content and the model."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs

from fewmany.backbones.embedding import embed
from fewmany.backbones.networks import IDENTITY
from fewmany.datasets.images import decode
from fewmany.labelling.model import Model
from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.machine import worker_count
from fewmany.runtime.progress import bar
from fewmany.runtime.work import file_digest

CACHE_VERSION = 1  # raise it when decoding or embedding changes
BATCH = 64  # what an interrupted run can lose


def embed_files(model: Model, paths: Sequence[Path]) -> list[np.ndarray | FewmanyError]:
    """Each file's embedding, or what is wrong with the file."""
    with ThreadPoolExecutor(worker_count()) as pool, _cache(model) as cache:
        keys = list(pool.map(_content, paths))
        found: dict[str, np.ndarray] = {}
        new: dict[str, Path] = {}
        for path, key in zip(paths, keys, strict=True):
            if isinstance(key, str) and key not in found:
                if row := cache.execute(
                    "SELECT vector FROM embeddings WHERE content = ?", [key]
                ).fetchone():
                    found[key] = np.frombuffer(row[0], np.float32)
                else:
                    new[key] = path
        if new and model.backbone.name == IDENTITY:
            raise FewmanyError(f"{model.name} was trained on features, and cannot read images")
        waiting, faults = list(new), dict[str, FewmanyError]()
        with bar("Embedding", len(waiting)) as advance:
            for batch in (waiting[i : i + BATCH] for i in range(0, len(waiting), BATCH)):
                size = model.backbone.image_size
                decoded = pool.map(_decode, [new[key] for key in batch], [size] * len(batch))
                images = {}
                for key, image in zip(batch, decoded, strict=True):
                    if isinstance(image, FewmanyError):
                        faults[key] = image
                    else:
                        images[key] = image
                if images:
                    vectors = embed(model.backbone, np.stack(list(images.values())), model.views)
                    found |= zip(images, vectors, strict=True)
                    with cache:
                        rows = [(key, found[key].tobytes()) for key in images]
                        cache.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
                advance(len(batch))
    # Copies of a bad file share a key, and each must be named by its own path.
    results: list[np.ndarray | FewmanyError] = []
    for path, content in zip(paths, keys, strict=True):
        if isinstance(content, str) and content in faults:
            content = FewmanyError(str(faults[content]).replace(str(new[content]), str(path)))
        results.append(content if isinstance(content, FewmanyError) else found[content])
    return results


def require_all(results: Sequence[np.ndarray | FewmanyError]) -> np.ndarray:
    """The embeddings as one array, or an error that names every bad file."""
    if faults := [f"\n  {result}" for result in results if isinstance(result, FewmanyError)]:
        raise FewmanyError(f"some images cannot be used:{some(faults, 50)}")
    return np.array(results)


def _content(path: Path) -> str | FewmanyError:
    try:
        return file_digest(path)
    except OSError as error:
        return FewmanyError(f"{path} cannot be read: {error.strerror}")


def _decode(path: Path, size: int) -> np.ndarray | FewmanyError:
    try:
        return decode(path, size)
    except FewmanyError as error:
        return error


@contextmanager
def _cache(model: Model) -> Iterator[sqlite3.Connection]:
    folder = Path(os.environ.get("FEWMANY_CACHE") or platformdirs.user_cache_dir("fewmany"))
    # Embeddings say much about private photos.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"{model.identity}-v{CACHE_VERSION}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute(
                "CREATE TABLE IF NOT EXISTS embeddings (content TEXT PRIMARY KEY, vector BLOB)"
            )
            yield cache
    except sqlite3.DatabaseError as error:
        raise FewmanyError(
            f"the cache {path} is unusable ({error}): delete it, or set FEWMANY_CACHE"
        ) from None
