"""A backbone with what its methods need: an exported folder, or a timm model as published."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import torch
from PIL import ImageFile
from torch import Tensor

from fewmany.adaptation.training import Adapt, adapt
from fewmany.backbones import timm_models
from fewmany.backbones.backbone import TIMM, Backbone
from fewmany.backbones.embedding import Views, arithmetic
from fewmany.catalogue import ADAPTATIONS, DEFAULTS, method_row
from fewmany.datasets.images import decode
from fewmany.method import Method, Row, Run
from fewmany.runtime.device import choose_device
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.hashes import digest
from fewmany.runtime.plugins import code_digests, network_modules
from fewmany.runtime.seeds import read_params
from fewmany.runtime.settings import NONE, parse
from fewmany.storage.formats import check_format, read_description
from fewmany.storage.migrations import EARLY_BEMS, by_name
from fewmany.storage.weights import Weights
from fewmany.views import embedding_of

DEFAULT_MODEL = "timm/vit_small_patch14_dinov2.lvd142m"
DEFAULT_METHOD = "mfl-domains"
SHIPPED = {  # these read only similarities, and so serve any backbone
    name: Path(__file__).with_name(f"{name}.safetensors") for name in ("mfl-domains", "mfl-q")
}
# What lies between a file and its embedding.
MODULES = ("fewmany.datasets.images", "fewmany.backbones.embedding")
LIBRARIES = ("pillow", "pillow-heif", "tifffile", "imagecodecs", "timm", "torch", "torchvision")


class Description(pydantic.BaseModel):
    """What model.json holds beside its header."""

    views: Views
    base_mean: list[pydantic.FiniteFloat] = pydantic.Field(min_length=1)
    methods: dict[str, dict[str, Any]]
    variants: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path | None = None
    views: Views = "single"
    base_mean: Tensor | float = 0.0
    methods: dict[str, dict[str, Any]] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def open(cls, model: str | os.PathLike[str] | None, called: str = "") -> Model:
        """Open an exported folder, or name a timm model. No weights are read yet."""
        name = os.fspath(model or DEFAULT_MODEL)
        folder = Path(name).expanduser()
        if not model:
            return cls(name, views="layers")
        if not folder.exists():
            published = TIMM + name.removeprefix("hf-hub:").removeprefix(TIMM)
            if not isinstance(model, str) or not timm_models.exists(published):
                raise FewmanyError(f"the model {name} is neither a folder nor a timm name")
            return cls(published, views="layers")
        path = folder / "model.json"
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise FewmanyError(f"{folder} is no model from `fewmany export`: {error}") from None
        check_format(path, content if isinstance(content, dict) else {}, "model")
        try:
            about = Description.model_validate(content)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            raise FewmanyError(
                f"{path} is damaged at {fault['loc'][0]}: {fault['msg']}. Export the model again."
            ) from None
        mean = torch.tensor(about.base_mean)
        methods = {key: by_name(row, "method") for key, row in about.methods.items()}
        variants = {key: EARLY_BEMS | row for key, row in about.variants.items()}
        return cls(called or name, folder, about.views, mean, methods, variants)

    @cached_property
    def backbone(self) -> Backbone:
        if self.folder:
            backbone = Backbone.load(self.folder / "backbone.safetensors")
        else:
            with torch.random.fork_rng(devices=[]):
                backbone = Backbone(self.name, timm_models.size(self.name), published=True).eval()
        return backbone.to(choose_device())

    @property
    def decoder(self) -> Callable[[Path], np.ndarray]:
        """Decodes a file as the backbone is used to seeing pictures."""
        return partial(
            decode,
            size=self.backbone.image_size,
            framing=self.backbone.framing,
            interpolation="bicubic" if self.folder else timm_models.interpolation(self.name),
            legacy=self.backbone.legacy,
        )

    @cached_property
    def identity(self) -> str:
        """Changes with anything that changes an image's embedding."""
        modules = list(MODULES)
        if self.folder:
            weights: Any = read_description(self.folder / "backbone.safetensors")
            modules += network_modules(str(weights.get("network", {}).get("name")))
        else:
            # Importing timm takes longer than a whole run from the cache.
            hub = self.name if self.name == DEFAULT_MODEL else timm_models.repository(self.name)
            weights = [self.name, timm_models.revision(hub)]
        code = code_digests(modules)
        libraries = [*map(version, LIBRARIES), ImageFile.LOAD_TRUNCATED_IMAGES]
        return digest([weights, self.views, code, libraries, arithmetic(choose_device())])

    def check_width(self, width: int) -> None:
        """Refuse a folder whose two files do not belong together."""
        if isinstance(self.base_mean, Tensor) and len(self.base_mean) != width:
            raise FewmanyError(
                f"{self.name} is damaged: its model.json is for embeddings of "
                f"{len(self.base_mean)} values, and its backbone gives {width}. Export it again."
            )

    def method(self, name: str) -> Method:
        """Build a method with the settings that the model was exported with, or its usual ones."""
        row = parse(Row, self.methods.get(name) or method_row(name), name)
        mean = self.base_mean
        run = Run(embedding_of(mean) if isinstance(mean, Tensor) else mean)
        if row.functional != NONE:
            run = replace(
                run, functional=Weights.load(self._functional(name, row.functional), "functional")
            )
        if row.adapted != NONE:
            section = read_params(DEFAULTS)["adapt"] | {"variants": ADAPTATIONS | self.variants}
            settings = Adapt.variant(section, row.adapted)
            run = replace(run, adapt=partial(_adapt, settings, run))
        method = row.build(run, name)
        if method.reads_base_classes:
            raise FewmanyError(f"{name} needs the base classes, which only the pipeline has")
        return method

    def _functional(self, method: str, name: str) -> Path:
        if self.folder and (path := self.folder / f"functional-{name}.safetensors").exists():
            return path
        if name in SHIPPED:
            return SHIPPED[name]
        raise FewmanyError(
            f"{method} needs the functional {name}, trained for this backbone, and {self.name} has "
            "none. Train one in a project and `fewmany export` it, or use mfl-domains."
        )


def _adapt(
    settings: Adapt, run: Run, support: Tensor, labels: Tensor, query: Tensor
) -> tuple[Tensor, Tensor]:
    return adapt(settings, run.centred(support), labels, run.centred(query))
