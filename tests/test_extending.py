"""The guide's new method and backbone, added as it says."""

import re

import pytest

from fewmany.runtime.store import Store
from helpers import ROOT

pytestmark = pytest.mark.slow


def test_a_method_is_one_file_and_one_line(project):
    guide, library = (ROOT / "docs/extending.md").read_text(), project.path / "pipeline/fewmany"
    code, line = (
        re.search(f"```{kind}\n(.*?)```", guide, re.DOTALL)[1] for kind in ("python", "yaml")
    )
    (library / "baselines/nearest.py").write_text(code)
    registry = (library / "registry.yaml").read_text()
    (library / "registry.yaml").write_text(registry.replace("\nmethods:\n", f"\nmethods:\n{line}"))
    project.run("fewmany", "preset", "nearest")
    assert project.repro() == {"check", "evaluate@nearest", "report"}
    scores = dict(
        re.findall(
            r"glyphs,novel,balanced,5,1,(\w+),False,([\d.]+)",
            (project.path / "results/accuracy.csv").read_text(),
        )
    )
    assert scores["nearest"] == scores["prototype"]  # at one shot they are the same rule


def test_a_backbone_is_one_file_and_one_line(project):
    guide = (ROOT / "docs/extending.md").read_text()
    networks = project.path / "pipeline/fewmany/backbones/networks"
    (networks / "patches.py").write_text(re.findall("```python\n(.*?)```", guide, re.DOTALL)[1])
    names = (networks / "__init__.py").read_text()
    (networks / "__init__.py").write_text(
        names.replace("NETWORKS = {", 'NETWORKS = {"patches": "patches",')
    )
    project.run("fewmany", "preset", "--backbone", "patches")
    project.repro("embed@glyphs")
    assert (
        Store(project.path / "data/embeddings/glyphs.zarr", "embeddings").attributes["width"] == 128
    )
