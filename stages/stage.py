"""What a stage reads and writes, kept track of so that its outputs are whole and never stale."""

import gc
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.hashes import digest, file_digest
from fewmany.runtime.machine import keep_freed_memory
from fewmany.runtime.seeds import read_params
from fewmany.runtime.settings import Settings, look_up, parse
from fewmany.storage.store import ROOT, Draft, Store
from fewmany.storage.work import claim
from stages.fingerprint import module_of, record, recorded

PARAMS = Path("params.yaml")
DATA = Path("data")
WORK = DATA / ".work"


class Stage:
    """Read settings and inputs first, then ask for outputs: the work folder is named by them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.kind, _, self.item = name.partition("@")
        self.params: dict[str, Any] = read_params(PARAMS)
        self.fingerprint = record(name, self.params)  # DVC may have been told to run it alone
        self.made_by: dict[str, Any] = {"stage": name, "settings": {}}
        self._used: dict[str, Any] = {}
        self._inputs: dict[str, str] = {}
        self._outputs: list[Path] = []

    def value(self, key: str) -> Any:
        """The value at a dotted key of params.yaml."""
        self._used[key] = look_up(self.params, key)
        return self._used[key]

    def settings[S: Settings](self, model: type[S], key: str) -> S:
        """The section at `key`, validated, and recorded in the outputs."""
        settings = parse(model, self.value(key), key)
        self.made_by["settings"][key] = settings.model_dump(mode="json")
        return settings

    def store(self, kind: str, name: str | None = None) -> Store:
        """Open `data/<kind>/<name>.zarr`, or `data/<kind>.zarr`."""
        store = Store(_place(kind, name), kind)
        self.file(store.path / ROOT)  # it holds a checksum of every other file
        return store

    def images(self, name: str) -> Store:
        """Open a set's decoded images. DVC does not carry them, so a copy may have to make them."""
        stage, path = f"prepare@{name}", _place("datasets", name)
        if self.kind != "prepare":
            self.store("labels", name)
        if not (path.exists() and _stamp(stage, recorded(stage)).exists()):
            status = subprocess.call(sys.orig_argv, env=os.environ | {"DVC_STAGE": stage})
            if status:
                sys.exit(status)
        return self.store("datasets", name)

    def file(self, path: Path) -> Path:
        """Declare a file that the stage reads."""
        self._inputs[str(path)] = file_digest(path)
        return path

    @cached_property
    def work(self) -> Path:
        name = digest([self._used, self._inputs, self.fingerprint])
        return claim(WORK / self.name, name).resolve()

    def output(self, path: Path) -> Path:
        """Where to write what becomes `path` once the stage has succeeded."""
        self._outputs.append(path)
        (self.work / path.parent.name).mkdir(exist_ok=True)
        return self.work / path.parent.name / path.name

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
        now = read_params(PARAMS)
        changed = [key for key, value in self._used.items() if look_up(now, key) != value]
        changed += [path for path, was in self._inputs.items() if file_digest(Path(path)) != was]
        if record(self.name, self.params) != self.fingerprint:
            changed.append("its code or its source")
        if changed:
            raise FewmanyError(f"{some(changed)} changed while {self.name} ran. Run it again.")
        for stamp in WORK.glob(f"{self.name}.made-*"):
            stamp.unlink()
        for path in self._outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.rmtree(path)
            shutil.move(self.work / path.parent.name / path.name, path)
        if self.kind == "prepare":
            _stamp(self.name, self.fingerprint).touch()
        shutil.rmtree(WORK / self.name, ignore_errors=True)


def run(name: str) -> None:
    keep_freed_memory()
    WORK.mkdir(parents=True, exist_ok=True)
    # A stage outlives a killed `dvc`, and the next run must not share its work folder.
    with FileLock(WORK / f"{name}.lock"):
        stage = Stage(name)
        module = import_module(module_of(stage.kind, stage.params))
        gc.freeze()  # no later collection, nor the one at exit, walks torch's million objects
        gc.enable()
        module.main(stage)
        stage.publish()


def _stamp(stage: str, fingerprint: dict[str, Any]) -> Path:
    """It exists if the decoded images in this copy were made under that fingerprint."""
    return WORK / f"{stage}.made-{digest(fingerprint)}"


def _place(kind: str, name: str | None) -> Path:
    return DATA / kind / f"{name}.zarr" if name else DATA / f"{kind}.zarr"
