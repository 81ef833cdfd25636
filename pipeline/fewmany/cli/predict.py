"""`fewmany predict`: from two folders of images to labels."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from fewmany.compute.device import take_machine
from fewmany.datasets.collection import in_order
from fewmany.datasets.folders import Labelled, find_images, read_tree
from fewmany.datasets.lists import read_list
from fewmany.labelling.answers import outliers, probabilities
from fewmany.labelling.files import embed_files, require_all
from fewmany.labelling.gallery import Answer, render_gallery
from fewmany.labelling.model import Model
from fewmany.runtime.errors import FewmanyError, note, some
from fewmany.runtime.machine import keep_freed_memory
from fewmany.runtime.work import write_whole
from fewmany.tables import as_csv

SOME_UNREADABLE = 3  # the exit status; 1 is an error, and 2 a misused command
REJECTED = "none of these"


def run(
    support: Path,
    query: Path,
    model_name: str | None,
    method_name: str,
    reject: float,
    gallery: Path | None,
) -> int:
    if gallery and (gallery.suffix.lower() not in (".html", ".htm") or not gallery.parent.is_dir()):
        raise FewmanyError(f"--gallery is {gallery}: name an .html file in a folder that exists")
    examples, files = _read_support(support), find_images(query)
    classes = in_order(label for _, label in examples)
    if len(classes) < 2:
        raise FewmanyError(f"{support} has only the class {classes[0]}: it needs two or more")
    take_machine()
    keep_freed_memory()
    model = Model.open(model_name)
    method = model.method(method_name)
    method.check_size(method_name, len(classes), len(examples) + len(files))
    summary = (
        f"Model {model.name}, method {method_name}{' (transductive)' * method.transductive}: "
        f"{len(classes):,} classes, {len(examples):,} examples, {len(files):,} queries"
    )
    note(summary)

    known = require_all(embed_files(model, [path for path, _ in examples]))
    _refuse_contradictions(examples, known)
    position = {label: index for index, label in enumerate(classes)}
    labels = np.array([position[label] for _, label in examples])
    if reject:  # if the examples are too few, say so before the long part
        outliers(model, known, labels, known[:1], reject)
    embedded = embed_files(model, files)
    answers = [Answer(path, "", 0.0, REJECTED) for path in files]
    for row, result in enumerate(embedded):
        if isinstance(result, FewmanyError):
            answers[row] = Answer(files[row], "", None, str(result))
    rows = np.flatnonzero([answer.probability is not None for answer in answers])
    unknown = np.array([embedded[row] for row in rows])
    del embedded
    if reject and len(rows):
        # Strangers are set aside first, so they cannot pull at a transductive method's classes.
        members = ~outliers(model, known, labels, unknown, reject)
        rows, unknown = rows[members], unknown[members]
    if len(rows):
        found = probabilities(method, method_name, known, labels, unknown)
        for row, p in zip(rows.tolist(), found, strict=True):
            answers[row] = Answer(files[row], classes[p.argmax()], float(p.max()))

    _print(answers)
    unreadable = [answer for answer in answers if answer.probability is None]
    for answer in unreadable:
        note(f"error: {answer.note}")
    if gallery:
        write_whole(gallery, render_gallery(answers, examples, summary).encode(errors="replace"))
    return SOME_UNREADABLE if unreadable else 0


def _read_support(support: Path) -> Labelled:
    if not support.exists():
        raise FewmanyError(f"{support} does not exist")
    return read_tree(support) if support.is_dir() else read_list(support)


def _refuse_contradictions(examples: Labelled, embeddings: np.ndarray) -> None:
    copies = defaultdict(list)
    for example, embedding in zip(examples, embeddings, strict=True):
        copies[embedding.tobytes()].append(example)
    for same in copies.values():
        if len({label for _, label in same}) > 1:
            places = some(f"{path} ({label})" for path, label in same)
            raise FewmanyError(f"one image is an example of several classes: {places}")


def _print(answers: list[Answer]) -> None:
    columns = ("path", "label", "probability", "note")
    rows = [
        (str(a.path), a.label, f"{a.probability:.4f}" if a.label else "", a.note) for a in answers
    ]
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(as_csv(columns, rows).encode(errors="surrogateescape"))
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None)
    for row in rows:
        # A name is neither markup nor a terminal's escape sequence.
        table.add_row(*(Text("".join(c if c.isprintable() else "?" for c in cell)) for cell in row))
    Console().print(table)
