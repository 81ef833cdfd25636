"""Decode one data set into Zarr, split by class."""

import shutil
from pathlib import Path

from fewmany.datasets.preparation import store_collection
from fewmany.datasets.sources import Data, DataSet, collect
from fewmany.datasets.unseen import unseen_folders
from fewmany.runtime.ignoring import keep_out_of_git
from fewmany.runtime.settings import NO_SOURCE, SPLITS, parse
from stages import ROOT
from stages.stage import Stage, run
from stages.watch import enrol


def main(stage: Stage) -> None:
    data = parse(Data, stage.params.get("data"), "data")
    settings = stage.settings(DataSet, f"data.sets.{stage.item}")
    stage.watch(settings.source)
    stage.value("data.image_size")
    collection = collect(stage.item, settings, data.image_size)
    if settings.source != Path(NO_SOURCE):
        keep_out_of_git(settings.source, ROOT)
    enrol(stage.item, unseen_folders(settings.source, collection.names), list(data.sets))
    splits = SPLITS if stage.item == stage.value("data.train_on") else SPLITS[2:]
    draft = stage.draft("datasets", stage.item)
    # The work folder's name says nothing of the source, so what it holds may be stale.
    shutil.rmtree(draft.path, ignore_errors=True)
    classes = store_collection(collection, settings, splits, draft)
    draft.seal("datasets", stage.made_by, classes=classes, image_size=data.image_size)


if __name__ == "__main__":
    run(main)
