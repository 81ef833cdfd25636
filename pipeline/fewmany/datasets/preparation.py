"""Store a collection split by split, a shard at a time, with no image in two places."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from fewmany.datasets.collection import Collection, in_order
from fewmany.datasets.sources import DataSet
from fewmany.runtime.errors import FewmanyError, note, some
from fewmany.runtime.machine import worker_count
from fewmany.runtime.progress import bar
from fewmany.runtime.rows import EXCLUDED
from fewmany.runtime.settings import Split
from fewmany.runtime.store import Draft
from fewmany.runtime.work import digest

SHARD_BYTES = 32 << 20


def store_collection(
    collection: Collection, settings: DataSet, splits: tuple[Split, ...], draft: Draft
) -> dict[str, list[str]]:
    """Write `<split>/images` and `<split>/labels`, and return each split's class names."""
    members = _members(collection, settings)
    classes = {s: in_order(n for n in members if collection.splits[n] == s) for s in splits}
    classes = {split: names for split, names in classes.items() if names}
    if not classes:
        raise FewmanyError(f"the source has no {' or '.join(splits)} classes with enough images")
    # Shuffled, so that any shard is a fair sample when a set is too large to hold at once.
    rows = {
        split: np.random.default_rng(0).permutation([i for name in names for i in members[name]])
        for split, names in classes.items()
    }
    contents = _store_images(collection, rows, draft)
    repeated = _repeats(collection, contents)
    for split, items in rows.items():
        index = {name: position for position, name in enumerate(classes[split])}
        labels = [EXCLUDED if i in repeated else index[collection.labels[i]] for i in items]
        draft.put(f"{split}/labels", np.array(labels, dtype=np.int32))
    return {str(split): names for split, names in classes.items()}


def _members(collection: Collection, settings: DataSet) -> dict[str, list[int]]:
    members = defaultdict(list)
    for item, label in enumerate(collection.labels):
        members[label].append(item)
    if small := [name for name, items in members.items() if len(items) < settings.min_per_class]:
        note(f"Left out, with under {settings.min_per_class} images: {some(small, 50)}")
    return {
        name: items[: settings.max_per_class]
        for name, items in members.items()
        if len(items) >= settings.min_per_class
    }


def _store_images(
    collection: Collection, rows: dict[Split, np.ndarray], draft: Draft
) -> dict[int, str]:
    """Decode and write every item, and return a hash of each one's content."""
    contents: dict[int, str] = {}
    faults: list[FewmanyError] = []

    def load(items: np.ndarray) -> list[np.ndarray]:
        loaded = []
        for item in items.tolist():
            try:
                loaded.append(collection.load(item))
                contents[item] = digest(loaded[-1].tobytes())
            except FewmanyError as fault:
                faults.append(fault)
        return loaded

    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(worker_count()))
        advance = stack.enter_context(bar("Decoding", sum(map(len, rows.values()))))
        for split, items in rows.items():
            sample = next((found[0] for item in items[:, None] if (found := load(item))), None)
            if sample is None:
                continue
            step = min(len(items), max(1, SHARD_BYTES // sample.nbytes))
            shape = (len(items), *sample.shape)
            draft.add(f"{split}/images", shape, sample.dtype, (step, *sample.shape))
            for start in range(0, len(items), step):
                shard, images = items[start : start + step], []
                for part in pool.map(load, np.array_split(shard, 64)):
                    images += part
                    advance(len(part))
                if not faults:  # after a fault, go on only to name every bad file at once
                    draft.write(f"{split}/images", slice(start, start + step), np.stack(images))
    if faults:
        raise FewmanyError(some(sorted({f"\n  {fault}" for fault in faults}), 50))
    return contents


def _repeats(collection: Collection, contents: dict[int, str]) -> set[int]:
    """Within a class one copy of an image stays. In two classes, neither label can be trusted."""
    copies = defaultdict(list)
    for item in sorted(contents):
        copies[contents[item]].append(item)
    repeated: set[int] = set()
    for items in copies.values():
        if len({collection.labels[item] for item in items}) > 1:
            places = (f"{collection.names[item]} ({collection.labels[item]})" for item in items)
            note(f"Left out, as one image in several classes: {some(places)}")
            repeated.update(items)
        else:
            repeated.update(items[1:])
    if repeated:
        note(f"Left out {len(repeated):,} repeated images in all")
    return repeated
