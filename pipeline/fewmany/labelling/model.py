"""A backbone with what its methods need: an exported folder, or a timm model as published."""

import json
import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fewmany.backbones.embedding import Views
from fewmany.backbones.networks import TIMM, Backbone
from fewmany.bems.adaptation import Adapt, adapt
from fewmany.compute.device import choose_device
from fewmany.compute.weights import Weights
from fewmany.method import NONE, Method, Row, Run
from fewmany.registry import DEFAULTS, method_row, registry
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import parse, read_yaml
from fewmany.runtime.store import check_format, read_description
from fewmany.runtime.work import digest

DEFAULT_MODEL = "timm/vit_small_patch14_dinov2.lvd142m"
TIMM_SIZE = 224
SHIPPED = Path(__file__).with_name("mfl-q.safetensors")


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path | None = None
    views: Views = "single"
    base_mean: Tensor | float = 0.0
    methods: dict[str, dict[str, Any]] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def open(cls, model: str | os.PathLike[str] | None) -> "Model":
        """Open an exported folder, or name a timm model. No weights are read yet."""
        name = os.fspath(model or DEFAULT_MODEL)
        folder = Path(name).expanduser()
        if not folder.exists():
            architecture = name.removeprefix("hf-hub:").removeprefix(TIMM)
            if "/" in architecture or not isinstance(model, str | None):
                raise FewmanyError(f"the model {name} is neither a folder nor a timm name")
            return cls(TIMM + architecture)
        try:
            about = json.loads((folder / "model.json").read_bytes())
        except (OSError, ValueError) as error:
            raise FewmanyError(f"{folder} is no model from `fewmany export`: {error}") from None
        check_format(folder, about, "model")
        mean = torch.tensor(about["base_mean"])
        return cls(name, folder, about["views"], mean, about["methods"], about["variants"])

    @cached_property
    def backbone(self) -> Backbone:
        if self.folder:
            backbone = Weights.load(self.folder / "backbone.safetensors", "backbone").restore(
                Backbone
            )
        else:
            with torch.random.fork_rng(devices=[]):
                backbone = Backbone(self.name, TIMM_SIZE, published=True).eval()
        return backbone.to(choose_device())

    @cached_property
    def identity(self) -> str:
        """Changes with anything that changes an image's embedding."""
        if self.folder:
            about = read_description(self.folder / "backbone.safetensors")
            return digest([about["checksum"], about["network"], self.views])
        return digest([self.name, TIMM_SIZE, version("timm")])

    def method(self, name: str) -> Method:
        """Build a method with the settings that the model was exported with, or its usual ones."""
        row = parse(Row, self.methods.get(name) or method_row(name), name)
        run = Run(self.base_mean)
        if row.functional != NONE:
            run = replace(
                run, functional=Weights.load(self._functional(name, row.functional), "functional")
            )
        if row.adapted != NONE:
            usual = read_yaml(DEFAULTS)["adapt"]["shared"] | registry()["variants"].get(
                row.adapted, {}
            )
            settings = parse(Adapt, self.variants.get(row.adapted, usual), name)
            run = replace(run, adapt=partial(_adapt, settings, run))
        return row.build(run, name)

    def _functional(self, method: str, name: str) -> Path:
        if self.folder and (path := self.folder / f"functional-{name}.safetensors").exists():
            return path
        if name == "mfl-q":
            return SHIPPED
        raise FewmanyError(
            f"{method} needs the functional {name}, trained for this backbone, and {self.name} has "
            "none. Train one in a project and `fewmany export` it, or use mfl-q."
        )


def _adapt(
    settings: Adapt, run: Run, support: Tensor, labels: Tensor, query: Tensor
) -> tuple[Tensor, Tensor]:
    return adapt(settings, run.centred(support), labels, run.centred(query))
