"""Record how one method fares on every pile of every scoring set."""

import torch

from fewmany.method import Row, Run
from fewmany.report.outcomes import outcomes
from fewmany.runtime.machine import worker_count
from fewmany.runtime.progress import track
from fewmany.runtime.settings import NONE
from fewmany.storage.weights import Weights
from fewmany.tasks.drawing import Tasks
from fewmany.tasks.piles import Domain
from fewmany.tasks.trials import cells, piles
from stages.stage import DATA, Stage


def main(stage: Stage) -> None:
    torch.set_num_threads(worker_count())
    key = f"evaluate.methods.{stage.item}"
    row, functional = stage.settings(Row, key), None
    if row.functional != NONE:
        path = stage.file(DATA / "functionals" / f"{row.functional}.safetensors")
        functional = Weights.load(path, "functional")
    method = row.build(Run(functional=functional), key)  # as `predict` has it: with no base mean
    scored = stage.store("tasks", "scored").attributes
    settings = Tasks(**scored["tasks"])
    domains = {n: Domain.read(stage.store("embeddings", n), "novel") for n in scored["sets"]}

    draft = stage.draft("predictions", stage.item)
    every = [cell for name, domain in domains.items() for cell in cells(name, domain, settings)]
    for index, cell in enumerate(track(every, "Scoring", len(every))):
        draft.put(str(index), outcomes(method, piles(cell, domains[cell.dataset], settings)))
    draft.seal("predictions", stage.made_by, cells=every, transductive=method.transductive)
