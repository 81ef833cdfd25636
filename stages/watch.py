"""Stand in for DVC where it cannot see a set's images, so that `prepare` reruns when they change.

`prepare` enrols such a set. For every other, this stage does not exist.
"""

import json
import os

from fewmany.datasets.unseen import state_of
from fewmany.runtime.settings import read_yaml
from fewmany.runtime.work import write_whole
from stages.stage import DATA, Stage, run

WATCHED = DATA / "watched"
SETS = WATCHED / "sets.yaml"
HEADING = "# `prepare` lists here the sets that read folders which DVC cannot see.\n"


def enrol(name: str, folders: list[str], sets: list[str]) -> None:
    """Watch these folders for the set `name`, and drop any set that is no longer among `sets`."""
    before = read_yaml(SETS)["watched"]
    after = sorted({*before} & {*sets} - {name} | ({name} if folders else set()))
    if folders:
        _record(name, folders)
    if after != before:
        write_whole(SETS, f"{HEADING}watched: {json.dumps(after)}\n".encode())


def _record(name: str, folders: list[str]) -> None:
    content = json.dumps({"state": state_of(folders), "folders": folders}, indent=0)
    write_whole(WATCHED / f"{name}.json", content.encode())


def main(stage: Stage) -> None:
    path = WATCHED / f"{stage.item}.json"
    # An experiment's copy may lack the record. An empty one makes `prepare` run, and write it.
    folders = json.loads(path.read_bytes())["folders"] if path.exists() else []
    source = stage.value("data.sets").get(stage.item, {}).get("source", "")
    if os.path.exists(source) or not folders:  # a colleague without the images keeps the record
        _record(stage.item, folders)


if __name__ == "__main__":
    run(main)
