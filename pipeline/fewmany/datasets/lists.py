"""Read a list of files and labels, as a spreadsheet or a script saves it."""

import csv
import io
import os
import re
from collections import defaultdict
from pathlib import Path

from fewmany.datasets.folders import Labelled, class_name
from fewmany.datasets.images import EXTENSIONS
from fewmany.runtime.errors import FewmanyError, some

SUFFIXES = (".csv", ".tsv", ".txt")
FILE_HEADING = re.compile(r"(image|img|photo|picture|file)?(path|name|id)?s?")
LABEL_HEADING = re.compile(r"(label|class|category)(name)?s?")

Row = tuple[int, list[str]]  # the line number and the cells
Columns = tuple[int, int, int, int]  # the first row of data, the files, the labels, the row's width


def read_list(path: Path) -> Labelled:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise FewmanyError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    # A header is the surest sign of the separator, and then a row that names a file.
    tables = [_rows(text, separator, path) for separator in ";\t|,"]
    readings = ((rows, find(rows, path)) for find in (_headed, _headless) for rows in tables)
    rows, columns = next((reading for reading in readings if reading[1]), ([], None))
    if not columns:
        raise FewmanyError(f"{path} needs a column of image files and a column of labels")
    first, file_column, label_column, width = columns
    labelled, missing = [], []
    for line, cells in rows[first:]:
        if cells == rows[first - 1][1] and first:  # the header again, where lists were joined
            continue
        file, label = (cells[i] if i < len(cells) else "" for i in (file_column, label_column))
        if not file or not label:
            raise FewmanyError(f"{path}, line {line}, has no {'label' if file else 'file'}")
        if any(cells[width:]):
            raise FewmanyError(
                f"{path}, line {line}, has more cells than the first: quote its label"
            )
        if found := _locate(path, file, label):
            labelled.append((found, class_name(label)))
        else:
            missing.append(f"{file} (line {line})")
    if missing:
        raise FewmanyError(f"{path} lists files that do not exist: {some(missing)}")
    if not labelled:
        raise FewmanyError(f"{path} lists no images")
    _refuse_mixed_case({label for _, label in labelled}, path)
    return sorted(set(labelled))


def _rows(text: str, separator: str, path: Path) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise FewmanyError(f"{path}, line {reader.line_num}: {error}") from None
    return [row for row in rows if any(row[1])]


def _headed(rows: list[Row], path: Path) -> Columns | None:
    for index, (_, cells) in enumerate(rows[:50]):
        words = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        labels = [i for i, word in enumerate(words) if LABEL_HEADING.fullmatch(word)]
        files = [i for i, word in enumerate(words) if word and FILE_HEADING.fullmatch(word)]
        if labels and files:
            if len(labels) > 1:
                raise FewmanyError(f"{path} has several label columns: {some(cells)}")
            below = rows[index + 1][1] if index + 1 < len(rows) else []
            likely = (i for i in files if i < len(below) and _names_a_file(path, below[i]))
            return index + 1, next(likely, files[0]), labels[0], len(cells)
    return None


def _headless(rows: list[Row], path: Path) -> Columns | None:
    for index, (line, cells) in enumerate(rows[:50]):
        files = [i for i, cell in enumerate(cells) if _names_a_file(path, cell)]
        if files and len(cells) > 1:
            others = [i for i, cell in enumerate(cells) if cell and i != files[0]]
            if len(others) > 1:
                raise FewmanyError(
                    f"{path}, line {line}: which column is the label? "
                    "Name the columns 'path' and 'label' in a header."
                )
            label = others[0] if others else int(files[0] == 0)
            return index, files[0], label, max(files[0], label) + 1
    return None


def _names_a_file(path: Path, cell: str) -> bool:
    return Path(cell).suffix.lower() in EXTENSIONS or _locate(path, cell, "") is not None


def _locate(path: Path, file: str, label: str) -> Path | None:
    """Look beside the list, in `images/`, and in a folder named as the list is."""
    for folder in ("", "images", path.stem):
        for inner in ("", label):
            candidate = path.parent / folder / inner / file.replace("\\", "/")
            if os.path.isfile(candidate):  # unlike Path.is_file, False for an impossible name
                return candidate
    return None


def _refuse_mixed_case(labels: set[str], path: Path) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold()].append(label)
    if mixed := [" and ".join(same) for same in spellings.values() if len(same) > 1]:
        raise FewmanyError(
            f"{path} has labels that differ only in letter case: {some(mixed)}. "
            "Spell one class one way, and give two classes two names."
        )
