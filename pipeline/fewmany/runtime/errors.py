"""Failures that the user can put right, and how they reach the terminal."""

import errno
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FewmanyError(ValueError):
    """Bad input or a damaged artefact. The message names the cause and needs no traceback."""


def some(items: Iterable[object], most: int = 8) -> str:
    """List the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def note(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with one message, and status 1, on a failure that is no bug."""
    try:
        yield
    except FewmanyError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            sys.exit("error: the disk is full. Finished work is kept: free space and run again.")
        if error.filename is None:
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}")
