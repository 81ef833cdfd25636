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


def read_list(path: Path) -> Labelled:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise FewmanyError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from None
    for separator in ",;\t|":
        rows = _rows(text, separator, path)
        if columns := _columns(rows, path):
            break
    else:
        raise FewmanyError(f"{path} needs a column of image files and a column of labels")
    first, file_column, label_column = columns
    labelled, missing = [], []
    for line, cells in rows[first:]:
        if cells == rows[first - 1][1] and first:  # the header again, where lists were joined
            continue
        file, label = (cells[i] if i < len(cells) else "" for i in (file_column, label_column))
        if not file or not label:
            raise FewmanyError(f"{path}, line {line}, has no {'label' if file else 'file'}")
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


def _columns(rows: list[Row], path: Path) -> tuple[int, int, int] | None:
    """Find the first row of data, the column of files and the column of labels."""
    for index, (line, cells) in enumerate(rows[:50]):
        words = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        labels = [i for i, word in enumerate(words) if LABEL_HEADING.fullmatch(word)]
        headed = [i for i, word in enumerate(words) if word and FILE_HEADING.fullmatch(word)]
        if labels and headed:
            if len(labels) > 1:
                raise FewmanyError(f"{path} has several label columns: {some(cells)}")
            below = rows[index + 1][1] if index + 1 < len(rows) else []
            likely = (i for i in headed if i < len(below) and _names_a_file(path, below[i]))
            return index + 1, next(likely, headed[0]), labels[0]
        if files := [i for i, cell in enumerate(cells) if _names_a_file(path, cell)]:
            others = [i for i, cell in enumerate(cells) if cell and i != files[0]]
            if len(others) > 1:
                raise FewmanyError(
                    f"{path}, line {line}: which column is the label? "
                    "Name the columns 'path' and 'label' in a header."
                )
            return (index, files[0], others[0]) if others else None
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
