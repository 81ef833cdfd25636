"""Check every parameter against the others and against the data, before anything is trained."""

from typing import Any

from pydantic import Field, NonNegativeInt

from fewmany import learner, method
from fewmany.adaptation.training import Adapt
from fewmany.backbones.backbone import IDENTITY
from fewmany.backbones.embedding import Embed
from fewmany.backbones.pretraining import Pretrain
from fewmany.datasets.sources import Data
from fewmany.presets.choice import Choice
from fewmany.report.results import Report
from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import NONE, Name, Settings, hint
from fewmany.storage.store import Store
from fewmany.tasks.drawing import Tasks, class_members
from fewmany.tuples.episodes import Episodes, check_base_classes


class TrainSection(Settings):
    shared: learner.Recipe
    functionals: dict[Name, learner.Row]


class AdaptSection(Settings):
    shared: Adapt
    variants: dict[Name, dict[str, Any]]


class EvaluateSection(Settings):
    methods: dict[Name, method.Row] = Field(min_length=1)


class Params(Settings):
    preset: Choice
    seed: NonNegativeInt
    data: Data
    tasks: Tasks
    pretrain: Pretrain
    embed: Embed
    episodes: Episodes
    train: TrainSection
    adapt: AdaptSection
    evaluate: EvaluateSection
    report: Report

    def methods(self) -> dict[str, method.Method]:
        """Build every row, and check that what each method reads is made and is of its kind."""
        train, adapt = self.train, self.adapt
        learners = {
            name: row.build(train.shared, f"train.functionals.{name}")
            for name, row in train.functionals.items()
        }
        for name in adapt.variants:
            Adapt.variant(adapt.model_dump(), name)
        if NONE in {*learners, *adapt.variants}:
            raise FewmanyError(f"no functional or variant may be called {NONE}")
        for name, built in learners.items():
            if (ways := getattr(built, "ways", 0)) > self.tasks.ways[0]:
                raise FewmanyError(
                    f"train.functionals.{name}.ways is {ways}: put it first in tasks.ways"
                )
        methods = {}
        for name, row in self.evaluate.methods.items():
            where = f"evaluate.methods.{name}"
            methods[name] = row.build(method.Run(), where)
            _require(f"{where}.functional", row.functional, learners, "train.functionals")
            _require(f"{where}.adapted", row.adapted, adapt.variants, "adapt.variants")
            if source := learners.get(row.functional):
                if source.kind != methods[name].learner:
                    raise FewmanyError(
                        f"{where} cannot read {row.functional}, a {source.kind} functional"
                    )
                updates, blocks = (
                    getattr(methods[name], "updates", 0) or 0,
                    getattr(source, "blocks", 0),
                )
                if updates > blocks:
                    raise FewmanyError(
                        f"{where}.updates is {updates}, and {row.functional} has {blocks} blocks"
                    )
        _require("report.focus", self.report.focus or NONE, methods, "evaluate.methods")
        return methods

    def check(self, datasets: dict[str, Store]) -> None:
        methods, train_on = self.methods(), self.data.train_on
        for name, store in datasets.items():
            features = store.attributes["features"]
            if features != (self.pretrain.backbone == IDENTITY):
                raise FewmanyError(
                    f"{name} holds {'features' if features else 'images'} and pretrain.backbone is "
                    f"{self.pretrain.backbone}: features, and only features, need {IDENTITY}"
                )
            if features and self.embed != Embed():
                raise FewmanyError(
                    f"{name} holds features, which have no views and cannot be turned"
                )
        if self.data.across_domains:
            self._check_across_domains()
            return
        classes = {name: store.attributes["classes"] for name, store in datasets.items()}
        for scenario in self.tasks.scenarios(train_on, classes):
            class_members(scenario, datasets[scenario.dataset], self.tasks.queries)
            for name, built in methods.items():
                ways = scenario.way
                built.check(name, ways, ways * scenario.shot, ways * self.tasks.queries)
        class_members(self.tasks.selection(train_on)[-1], datasets[train_on], self.tasks.queries)
        check_base_classes(datasets[train_on])

    def _check_across_domains(self) -> None:
        """No set has both base and validation classes, which the other stages would need."""
        if self.pretrain.trains:
            raise FewmanyError(
                f"pretrain.backbone is {self.pretrain.backbone}, and a run across domains needs a "
                "pretrained one: give --backbone timm/NAME"
            )
        rows = self.train.functionals.items()
        if unfit := [*(n for n, row in rows if row.reads != learner.DOMAINS), *self.adapt.variants]:
            raise FewmanyError(f"{some(unfit)} cannot be trained across domains")


def _require(key: str, name: str, known: dict[str, Any], section: str) -> None:
    if name != NONE and name not in known:
        raise FewmanyError(
            f"{key} is {name}{hint(name, known)}, and {section} has: {some(known, 50)}"
        )
