"""Run an experiment with several seeds, and make a table of experiments by their names."""

import re
from itertools import count
from pathlib import Path

from fewmany.cli.project import run_dvc, run_program
from fewmany.runtime.errors import FewmanyError, note
from fewmany.runtime.plugins import PACKAGES, find_project
from fewmany.runtime.settings import NAME, hint
lazy from fewmany.report import typesetting
lazy from fewmany.report.records import Record, read_records
lazy from fewmany.report.summary import Runs, select, summarise

RECORDS = "results/tasks.csv"
WORKSPACE = "workspace"  # as DVC calls the files that are there now


def run_seeds(project: Path, runs: int, name: str | None, changes: list[str]) -> str:
    """Each seed runs in a copy of the project, as a DVC experiment. Return the name of them all."""
    taken = {_family(experiment) for experiment in _experiments(project)}
    name = name or next(f"run{n}" for n in count(1) if f"run{n}" not in taken)
    if not re.fullmatch(NAME, name) or name == WORKSPACE:
        raise FewmanyError(f"--name is {name!r}: use letters, digits, - and _, but not {WORKSPACE}")
    if name in taken:
        raise FewmanyError(
            f"{name} has been run: give another --name, or `dvc exp remove` its runs"
        )
    # The copy would lack the user's own code, if Git does not track it yet.
    options = [f"--copy-paths={kind}" for kind in PACKAGES if (project / kind).is_dir()]
    options += [f"--set-param={change}" for change in changes]
    for seed in range(runs):
        run = [f"--name={name}-seed{seed}", *options, f"--set-param=seed={seed}"]
        run_dvc(project, "exp", "run", "--temp", *run)
    note(f"`fewmany table {name}` shows these results again")
    return name


def make_table(
    names: list[str],
    form: str,
    long: bool = False,
    against: str | None = None,
    methods: str = "",
    cells: str = "",
) -> str:
    summaries = [found for name in names for found in summarise(name, _runs(name), against)]
    summaries = select(summaries, *(re.findall(r"[^,\s]+", words) for words in (methods, cells)))
    if form == "csv":
        return typesetting.as_numbers(summaries)
    return (typesetting.as_latex if form == "latex" else typesetting.as_markdown)(summaries, long)


def _runs(name: str) -> Runs:
    """An experiment or its seeds; else a file or a folder of them; else a revision in Git."""
    project = find_project()
    if project and name == WORKSPACE:
        if not (project / RECORDS).exists():
            raise FewmanyError(f"there is no {RECORDS} yet: run `dvc repro`")
        return [_read(project / RECORDS)]
    experiments = _experiments(project) if project else {}
    revisions = {run: ref for run, ref in experiments.items() if name in (run, _family(run))}
    if not revisions and (path := Path(name)).exists():
        for file in (path / "tasks.csv", path / RECORDS):
            if file.exists():
                return [_read(file)]
        if files := sorted(path.glob("*.csv")) if path.is_dir() else [path]:
            return [_read(file) for file in files]
    if not project:
        raise FewmanyError(f"{name} holds no results, and this is no fewmany project")
    if name in revisions:
        revisions = {name: revisions[name]}
    try:
        texts = {
            run: run_program(project, "git", "show", "--end-of-options", f"{ref}:./{RECORDS}")
            for run, ref in (revisions or {name: name}).items()
        }
    except FewmanyError:
        known = [*experiments, *map(_family, experiments)]
        raise FewmanyError(
            f"{name}{hint(name, set(known) - {name})} is no experiment, revision or path with a "
            f"{RECORDS}. For a run of an earlier release, apply it and run `dvc repro`."
        ) from None
    return [read_records(text, run) for run, text in texts.items()]


def _read(path: Path) -> list[Record]:
    return read_records(path.read_text("utf-8-sig", errors="replace"), str(path))


def _experiments(project: Path) -> dict[str, str]:
    """Each DVC experiment's ref. Of several with one name, on different commits, the latest."""
    listing = ["for-each-ref", "--sort=committerdate", "--format=%(refname)", "refs/exps/??/*/*"]
    return {ref.rpartition("/")[2]: ref for ref in run_program(project, "git", *listing).split()}


def _family(experiment: str) -> str:
    return re.sub(r"-seed\d+$", "", experiment)
