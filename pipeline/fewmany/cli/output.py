"""Where answers go: standard output, whole or with an error, and the gallery's page."""

import os
import select
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewmany.runtime.errors import FewmanyError
from fewmany.storage.tables import as_csv

# How every version's gallery begins.
OPENING = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Labels from fewmany</title>
"""


def check_gallery(page: Path) -> None:
    """Refuse a page that could not be written, or that would replace someone else's file."""
    if page.suffix.lower() not in (".html", ".htm") or not page.parent.is_dir():
        raise FewmanyError(f"--gallery is {page}: name an .html file in a folder that exists")
    if os.path.lexists(page) and not _is_gallery(page):
        raise FewmanyError(f"{page} exists, and is no gallery from fewmany: name another file")
    if not os.access(page.resolve().parent, os.W_OK):
        raise FewmanyError(f"--gallery is {page}, in a folder that cannot be written to")


def _is_gallery(page: Path) -> bool:
    if not page.is_file():
        return False
    with page.open("rb") as file:  # Git may have changed its line ends
        return file.read(2 * len(OPENING)).replace(b"\r\n", b"\n").startswith(OPENING)


def print_table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    if not sys.stdout.isatty():
        print_text(as_csv(columns, rows))
        return
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in columns), box=None)
    for row in rows:
        # A name is neither markup nor a terminal's escape sequence.
        cells = ("".join(c if c.isprintable() else "?" for c in str(cell)) for cell in row)
        table.add_row(*map(Text, cells))
    Console().print(table)


def print_text(text: str) -> None:
    """A raw write may take only a part, and say nothing. A buffer would fail again at exit."""
    content = text.encode(errors="surrogateescape")
    stream, left = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer), memoryview(content)
    try:
        while left:
            if (written := stream.write(left)) is None:  # a full pipe that does not block
                select.select([], [stream], [])
            left = left[written:]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FewmanyError(f"the answers were cut short: {error.strerror}") from None
