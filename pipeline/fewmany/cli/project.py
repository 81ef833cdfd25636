"""Make and upgrade a project: a Git and DVC repository that holds the settings and the graph."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from fewmany.catalogue import DEFAULTS
from fewmany.runtime.errors import FewmanyError
from fewmany.stage import PIPELINE
from fewmany.storage.work import write_whole
lazy from fewmany.presets.upgrading import upgrade_params

SHARED = ("dvc.yaml", ".dvcignore", ".gitattributes", ".gitignore")
# Release 0.2 kept these in Git, and DVC refuses to write over what Git tracks.
RETIRED = ("data/none", "data/watched", "data/functionals", "data/adapted")


def create_project(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FewmanyError(f"{folder} is not an empty folder")
    if not shutil.which("git"):
        raise FewmanyError("a project needs Git, which is not on the PATH")
    folder.mkdir(parents=True, exist_ok=True)
    run_program(folder, "git", "init")
    run_program(folder, sys.executable, "-m", "dvc", "init")
    (folder / ".dvc/config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    shutil.copyfile(DEFAULTS, folder / "params.yaml")
    _write_shared(folder)
    run_program(folder, "git", "add", "--all")
    # `dvc exp run` needs a first commit, also from someone who has not yet told Git their name.
    try:
        run_program(folder, "git", "var", "GIT_COMMITTER_IDENT")
        author = []
    except FewmanyError:
        author = ["-c", "user.name=fewmany", "-c", "user.email=fewmany@localhost"]
    run_program(folder, "git", *author, "commit", "--message", "Start a fewmany project")


def upgrade_project(folder: Path) -> None:
    """Bring the graph and params.yaml to this release. Git keeps what they were."""
    if unsaved := run_program(folder, "git", "status", "--short", "params.yaml", *SHARED):
        raise FewmanyError(f"commit these first, so that nothing can be lost:\n{unsaved}")
    upgrade_params(folder / "params.yaml")
    if not (folder / "stages/__main__.py").exists():  # a clone of fewmany has its graph from Git
        _write_shared(folder)
        run_program(folder, "git", "rm", "-r", "--cached", "--ignore-unmatch", *RETIRED)


def run_dvc(project: Path, *arguments: str) -> None:
    """Run DVC in a project, with this environment's Python for its stages."""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    command = [sys.executable, "-m", "dvc", *arguments]
    if subprocess.call(command, cwd=project, env=os.environ | {"PATH": path}):
        raise FewmanyError(f"`dvc {' '.join(arguments)}` failed")


def _write_shared(folder: Path) -> None:
    for name in SHARED:
        text = (PIPELINE / name).read_text("utf-8").partition("\n# fewmany's own files")[0]
        path, text = folder / name, text.replace("-m stages", "-m fewmany.stage")
        if name != "dvc.yaml" and path.exists():  # what the user ignores stays ignored
            held = path.read_text("utf-8").splitlines()
            kept = [line for line in held if line and line[0] not in "#!"]
            text += "".join(f"{line}\n" for line in kept if line not in text.splitlines())
        write_whole(path, text.encode())


def run_program(folder: Path, *command: str) -> str:
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    if done.returncode:
        raise FewmanyError(f"`{' '.join(command)}` failed in {folder}: {done.stderr.strip()}")
    return done.stdout
