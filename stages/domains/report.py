"""Turn the outcomes on the scoring sets into everything in results/."""

from pathlib import Path

from fewmany.report.outputs import write_comparison
from fewmany.storage.formats import read_description
from fewmany.tasks.trials import Cell
from stages.stage import DATA, Stage

RESULTS = Path("results")


def main(stage: Stage) -> None:
    stores = {name: stage.store("predictions", name) for name in stage.value("evaluate.methods")}
    outcomes = {
        name: {Cell(*cell): store.read(str(i)) for i, cell in enumerate(store.attributes["cells"])}
        for name, store in stores.items()
    }
    curves = {
        name: read_description(stage.file(DATA / "functionals" / f"{name}.safetensors"))["curve"]
        for name in stage.value("train.functionals")
    }
    labels = {name: stage.store("labels", name) for name in stage.value("data.sets")}
    transductive = {name: store.attributes["transductive"] for name, store in stores.items()}
    figures = stage.output(RESULTS / "figures")
    figures.mkdir(exist_ok=True)
    for name, content in write_comparison(outcomes, transductive, curves, labels).items():
        path = figures.parent / name if "/" in name else stage.output(RESULTS / name)
        path.write_bytes(content)
    stage.sweep()
