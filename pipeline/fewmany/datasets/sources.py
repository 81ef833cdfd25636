"""The `data` section of params.yaml, and the source that each of its sets names."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fewmany.datasets import cifar, glyphs, omniglot
from fewmany.datasets.collection import Collection, split_by_index
from fewmany.datasets.layouts import SplitRule, read_source
from fewmany.runtime.errors import FewmanyError
from fewmany.runtime.settings import NO_SOURCE, Name, Settings

RULES: dict[str, SplitRule | None] = {
    "given": None,
    "index": split_by_index,
    "cifar-fs": cifar.split_classes,
    "omniglot": omniglot.split_classes,
}


class DataSet(Settings):
    # Excluded from what artefacts record: a path on one machine must not change their bytes.
    source: Path = Field(exclude=True)
    split: Literal["given", "index", "cifar-fs", "omniglot"] = "given"
    max_per_class: PositiveInt | None = None
    min_per_class: PositiveInt = 1


class Data(Settings):
    train_on: Name
    image_size: int = Field(ge=16, le=1024)
    sets: dict[Name, DataSet]

    @model_validator(mode="after")
    def _trains_on_a_set(self) -> Self:
        if self.train_on not in self.sets:
            raise ValueError(
                f"train_on is {self.train_on}, and the sets are {', '.join(self.sets)}"
            )
        return self


def collect(name: str, settings: DataSet, size: int) -> Collection:
    if settings.source != Path(NO_SOURCE):
        return read_source(settings.source, size, RULES[settings.split])
    if name == "glyphs":
        return glyphs.draw_glyphs(settings.max_per_class or 200, size)
    if name == "digits":
        return glyphs.read_digits(size)
    if name == "cifar-fs":
        return cifar.read_archive(cifar.download(), size)
    raise FewmanyError(f"{name} needs your copy of the data: fewmany preset {name} --source PATH")
