"""Fill the manual's generated tables.

    python -m docs.build            rewrite them
    python -m docs.build --check    name the pages that are out of date, and change nothing

A page asks for one with `<!-- table: NAME ARGUMENT... -->` and, on a later line, `<!-- end -->`.
NAME is a function of `measured.py`, `claims.py` or `reference.py`, which returns the header and
then the rows. Or it is `fewmany`, followed by the arguments of `fewmany table`.
"""

import os
import re
import shlex
import sys
from pathlib import Path

from typer.testing import CliRunner

from docs import claims, measured, reference
from fewmany.cli.main import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- table: (.*?) -->\n).*?^(?=<!-- end -->)", re.DOTALL | re.MULTILINE)


def markdown(header: list[str], *rows: list[str]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    lines.insert(1, " | ".join("---" for _ in header))
    return "".join(f"| {line} |\n" for line in lines)


def from_command(folder: str, *options: str) -> str:
    """What `fewmany table` prints for a folder of `docs/results/`, and then that command."""
    done = CliRunner().invoke(
        app, ["table", str(measured.RESULTS / folder), *options], catch_exceptions=False
    )
    command = shlex.join(["fewmany", "table", f"docs/results/{folder}", *options])
    return f"{done.stdout}From `{command}`.\n"


def fill(block: re.Match[str]) -> str:
    name, *arguments = block[2].split()
    if name == "fewmany":
        return f"{block[1]}\n{from_command(*arguments)}\n"
    table = next(getattr(m, name) for m in (measured, claims, reference) if hasattr(m, name))
    return f"{block[1]}\n{markdown(*table(*arguments))}\n"


def main() -> None:
    # A clone is also a project, whose own methods have no place in the manual.
    os.chdir(ROOT.anchor)
    os.environ.pop("FEWMANY_PROJECT", None)
    stale = []
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text("utf-8")
        if (filled := BLOCK.sub(fill, text)) != text:
            if "--check" in sys.argv:
                stale.append(page.name)
            else:
                page.write_text(filled, "utf-8")
    if stale:
        sys.exit(f"Out of date: {', '.join(stale)}. Run `python -m docs.build`.")


if __name__ == "__main__":
    main()
