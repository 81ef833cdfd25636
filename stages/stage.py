"""What a stage reads and writes, kept track of so that its outputs are whole and never stale."""

import gc
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewmany.runtime.errors import FewmanyError, plain_errors, some
from fewmany.runtime.machine import keep_freed_memory
from fewmany.runtime.settings import S, look_up, parse, read_yaml
from fewmany.runtime.store import Draft, Store
from fewmany.runtime.work import claim, digest, file_digest, files_state
from stages import ROOT, STARTED

PARAMS = Path("params.yaml")
DATA = Path("data")
WORK = DATA / ".work"


class Stage:
    """Read settings and inputs first, then ask for outputs: the work folder is named by them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.item = name.partition("@")[2]
        self.params: dict[str, Any] = read_yaml(PARAMS)
        self.made_by: dict[str, Any] = {"stage": name, "settings": {}}
        self._used: dict[str, Any] = {}
        self._inputs: dict[Path, str] = {}
        self._watched: dict[Path, str] = {}
        self._outputs: list[Path] = []

    def value(self, key: str) -> Any:
        """The value at a dotted key of params.yaml."""
        self._used[key] = look_up(self.params, key)
        return self._used[key]

    def settings(self, model: type[S], key: str) -> S:
        """The section at `key`, validated, and recorded in the outputs."""
        settings = parse(model, self.value(key), key)
        self.made_by["settings"][key] = settings.model_dump(mode="json")
        return settings

    def store(self, kind: str, name: str | None = None) -> Store:
        """Open `data/<kind>/<name>.zarr`, or `data/<kind>.zarr`."""
        path = _place(kind, name)
        self.watch(path)
        store = Store(path, kind)
        self._inputs[path] = store.checksum
        return store

    def file(self, path: Path) -> Path:
        """Declare a file that the stage reads."""
        self.watch(path)
        self._inputs[path] = file_digest(path)
        return path

    def watch(self, path: Path) -> None:
        self._watched[path] = _snapshot(path)

    @cached_property
    def work(self) -> Path:
        code = {str(path.relative_to(ROOT)): file_digest(path) for path in _imported_files()}
        inputs = {str(path): content for path, content in self._inputs.items()}
        return claim(WORK / self.name, digest([self._used, inputs, code])).resolve()

    def output(self, path: Path) -> Path:
        """Where to write what becomes `path` once the stage has succeeded."""
        self._outputs.append(path)
        return self.work / path.name

    def draft(self, kind: str, name: str | None = None) -> Draft:
        return Draft(self.output(_place(kind, name)))

    def sweep(self) -> None:
        """Delete the work of stages that were killed and never run again."""
        for folder in WORK.iterdir():
            if folder.is_dir() and folder.name != self.name:
                with suppress(Timeout), FileLock(WORK / f"{folder.name}.lock", timeout=0):
                    shutil.rmtree(folder)

    def publish(self) -> None:
        # DVC hashes dependencies after the run, and would record a stale output as current.
        now = read_yaml(PARAMS)
        changed: list[object] = [k for k, v in self._used.items() if look_up(now, k) != v]
        changed += [path for path, was in self._watched.items() if _snapshot(path) != was]
        changed += [p for p in _imported_files() if STARTED < p.stat().st_mtime <= time.time()]
        if changed:
            raise FewmanyError(f"{some(changed)} changed while {self.name} ran. Run it again.")
        for path in self._outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.rmtree(path)
            shutil.move(self.work / path.name, path)
        shutil.rmtree(WORK / self.name, ignore_errors=True)


def run(main: Callable[[Stage], None]) -> None:
    """Run a stage. DVC gives its name in the environment, so no name passes through a shell."""
    gc.freeze()  # no later collection, nor the one at exit, walks torch's million objects
    gc.enable()
    with plain_errors():
        if "DVC_STAGE" not in os.environ:
            raise FewmanyError("run this with `dvc repro`, or set DVC_STAGE to the stage's name")
        name = os.environ["DVC_STAGE"].rpartition("dvc.yaml:")[2]
        if not all(character.isalnum() or character in "@-_" for character in name):
            raise FewmanyError(f"{name}: use only letters, digits, - and _ in a name")
        keep_freed_memory()
        WORK.mkdir(parents=True, exist_ok=True)
        # A stage outlives a killed `dvc`, and the next run must not share its work folder.
        with FileLock(WORK / f"{name}.lock"):
            stage = Stage(name)
            main(stage)
            stage.publish()


def _place(kind: str, name: str | None) -> Path:
    return DATA / kind / f"{name}.zarr" if name else DATA / f"{kind}.zarr"


def _imported_files() -> list[Path]:
    ours = ("fewmany", "stages", "__main__")
    modules = [m for name, m in sorted(sys.modules.items()) if name.partition(".")[0] in ours]
    files = [Path(module.__file__) for module in modules if module.__file__]
    return [file for file in files if file.is_relative_to(ROOT)]


def _snapshot(path: Path) -> str:
    """Changes whenever a file at or under `path` is added, removed or written."""
    files = [os.path.join(folder, n) for folder, _, names in os.walk(path) for n in names]
    return files_state(sorted(files) or [path])
