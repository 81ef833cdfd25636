"""The commands. Their imports are lazy, so that `--help` is instant."""

import gc
from pathlib import Path
from typing import Annotated, Literal
lazy from importlib.metadata import version

import typer
from typer import Argument, Option

from fewmany.runtime.errors import FewmanyError, plain_errors
lazy from fewmany.cli.experiments import WORKSPACE, make_table, run_seeds
lazy from fewmany.cli.export import export_model
lazy from fewmany.cli.output import print_table, print_text
lazy from fewmany.cli.predict import run, save
lazy from fewmany.cli.project import create_project, upgrade_project
lazy from fewmany.cli.repair import release_lock, repair_project
lazy from fewmany.labelling.server import serve
lazy from fewmany.labelling.suggesting import suggestions
lazy from fewmany.presets.applying import apply_presets
lazy from fewmany.runtime.device import take_machine
lazy from fewmany.runtime.plugins import find_project

LABELS = Path("labels.csv")
Photos = Annotated[Path, Argument(help="Any tree of images.")]
ModelName = Annotated[
    str | None, Option(help="An exported model's folder, or a timm name. [default: DINOv2-S]")
]
MethodName = Annotated[
    str | None, Option(help="Any method, such as prototype or logreg. [default: mfl-domains]")
]

app = typer.Typer(
    help="Make a classifier fitted on a few images behave like one fitted on many.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fewmany {version('fewmany')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def label(
    photos: Photos,
    labels: Annotated[Path, Option(help="The file that keeps your answers.")] = LABELS,
    model: ModelName = None,
    port: Annotated[
        int, Option(min=0, max=65535, help="The port to listen on. [default: any free one]")
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Sort a pile of photos in the browser, with as few answers as possible."""
    take_machine()
    serve(photos, labels, model, port, browser=not no_browser)


@app.command()
def suggest(
    photos: Photos,
    labels: Annotated[
        Path | None, Option(help=f"Your answers so far. [default: {LABELS}, if it exists]")
    ] = None,
    count: Annotated[int, Option(min=1, help="How many photos to suggest.")] = 12,
    model: ModelName = None,
) -> None:
    """List the photos that are most worth labelling next."""
    take_machine()
    found = suggestions(photos, labels or (LABELS if LABELS.exists() else None), count, model)
    print_table(("path", "label", "guess"), ((path, "", guess) for path, guess in found))


@app.command()
def predict(
    support: Annotated[
        Path,
        Argument(help="A folder with a folder for each class, a CSV list, or a file from fit."),
    ],
    query: Annotated[Path, Argument(help="One image, or any tree of them.")],
    model: ModelName = None,
    method: MethodName = None,
    reject: Annotated[
        float,
        Option(
            min=0,
            max=0.99,
            metavar="SHARE",
            help='Answer "none of these" for outliers, and for about this share of true members.',
        ),
    ] = 0.0,
    gallery: Annotated[
        Path | None, Option(help="Also write this HTML page of the answers.")
    ] = None,
    sort_into: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also put a copy of each photo in a folder for its class."),
    ] = None,
) -> None:
    """Label images from a few examples of each class.

    Prints a table on a terminal, and CSV otherwise. Exits with 3 if some query could not be read.
    """
    take_machine()
    raise typer.Exit(run(support, query, model, method, reject, gallery, sort_into))


@app.command()
def fit(
    support: Annotated[
        Path, Argument(help="A folder with a folder for each class, or a CSV list.")
    ],
    out: Annotated[Path, Argument(help="A new file, or an earlier classifier.")],
    unlabelled: Annotated[
        Path | None, Option(metavar="PHOTOS", help="Also learn from these photos.")
    ] = None,
    model: ModelName = None,
    method: MethodName = None,
) -> None:
    """Save a classifier as one file, without the photos, for predict and fewmany.load."""
    take_machine()
    save(support, out, unlabelled, model, method)


@app.command()
def preset(
    names: Annotated[list[str] | None, Argument(help="Presets or methods, in any order.")] = None,
    source: Annotated[Path | None, Option(help="Your copy of the data to train on.")] = None,
    test_on: Annotated[
        list[str] | None, Option(metavar="NAME=PATH", help="Also score on this domain. Repeatable.")
    ] = None,
    backbone: Annotated[
        str | None, Option(help="A network to pretrain, or timm/NAME to use as it is.")
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Start from the defaults.")] = False,
) -> None:
    """Set groups of keys in params.yaml, and show what changed."""
    if not (names or source or test_on or backbone or reset):
        raise FewmanyError("name a preset, such as cifar-fs, folder or smoke")
    changes = apply_presets(
        _project() / "params.yaml", names or [], source, test_on or [], backbone, reset
    )
    print("\n".join(changes) or "Nothing changed.")


@app.command()
def seeds(
    count: Annotated[int, Argument(min=2, max=100, help="How many seeds to run.")] = 3,
    name: Annotated[
        str | None, Option(help="What to call these runs. [default: run1, or the next free one]")
    ] = None,
    set_param: Annotated[
        list[str] | None,
        Option("--set-param", "-S", metavar="KEY=VALUE", help="Change a parameter. Repeatable."),
    ] = None,
) -> None:
    """Run the project with several seeds, and show the mean and the spread."""
    name = run_seeds(_project(), count, name, set_param or [])
    print_text(make_table([name], "markdown", long=True))


@app.command()
def table(
    experiments: Annotated[
        list[str] | None,
        Argument(
            help="DVC experiments, names from `seeds`, Git revisions, tasks.csv files, or folders "
            "with one for each seed. [default: workspace]"
        ),
    ] = None,
    form: Annotated[
        Literal["markdown", "latex", "csv"],
        Option("--format", metavar="FORMAT", help="markdown, latex or csv."),
    ] = "markdown",
    against: Annotated[
        str | None, Option(metavar="METHOD", help="Pair gains with this method. [default: logreg]")
    ] = None,
    methods: Annotated[
        str, Option(metavar="NAMES", help="Only these methods, such as 'prototype,bems*'.")
    ] = "",
    cells: Annotated[
        str,
        Option(
            metavar="WORDS",
            help="Only these sets, splits, protocols or shapes, such as 'validation,*1shot'.",
        ),
    ] = "",
    long: Annotated[
        bool, Option("--long", help="A row for each cell, with the spread of runs and of tasks.")
    ] = False,
) -> None:
    """Write results as a table, with intervals, paired gains and the paper's figures."""
    print_text(make_table(experiments or [WORKSPACE], form, long, against, methods, cells))


@app.command()
def export(folder: Annotated[Path, Argument(help="A new folder, or an earlier export.")]) -> None:
    """Save the project's trained backbone and functionals as a model for predict."""
    print(f"Exported to {folder}, with the methods {', '.join(export_model(_project(), folder))}")


@app.command()
def init(folder: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Make a Git and DVC project that runs the installed pipeline."""
    create_project(folder)
    print(f"Made a project in {folder}. Run `fewmany preset` and then `dvc repro` there.")


@app.command()
def upgrade() -> None:
    """Bring a project's graph and params.yaml up to the installed release."""
    upgrade_project(_project())
    print("Upgraded. `git diff` shows what changed.")


@app.command()
def repair(
    lock_only: Annotated[
        bool, Option("--lock-only", help="Only release the lock that a killed DVC left.")
    ] = False,
) -> None:
    """Find damaged artefacts, in the project and in DVC's cache, and make them again."""
    if lock_only:
        release_lock(_project())
    else:
        print(f"Damaged artefacts: {len(repair_project(_project()))}. Now run `dvc repro`.")


def _project() -> Path:
    if project := find_project():
        return project
    raise FewmanyError(
        "this is no fewmany project: work in one, or make one with `fewmany init DIR`"
    )


def main() -> None:
    gc.set_threshold(200_000)  # collecting while torch is imported costs a quarter of its time
    with plain_errors():
        app()
