"""The `report` section of params.yaml, and the statistics of stored predictions."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from fewmany.report.summary import estimate
from fewmany.runtime.settings import Name, Settings
from fewmany.storage.store import Store
from fewmany.tasks.drawing import Scenario, TaskSet, scenarios_in

REFERENCE = "logreg"  # gains are paired differences from this method


class Report(Settings):
    # The method that the figures look at closely; null is the best inductive one on validation.
    focus: Name | None
    tsne: bool  # whether to draw the t-SNE figures


@dataclass(frozen=True)
class Score:
    """A row of accuracy.csv, in percent."""

    scenario: Scenario
    method: str
    transductive: bool
    accuracy: float
    ci95: float
    gain: float | None
    gain_ci95: float | None

    def as_row(self) -> dict[str, Any]:
        values = asdict(self)
        return values.pop("scenario") | values


def interval(values: np.ndarray) -> tuple[float, float]:
    """The mean over tasks, and the half-width of its 95% interval."""
    found = estimate([values])
    return round(found.mean, 2), round(found.ci95, 2)


class Results:
    """Every method's answers, on the same tasks."""

    def __init__(self, tasks: Store, predictions: dict[str, Store]) -> None:
        self.tasks: dict[Scenario, TaskSet] = dict(scenarios_in(tasks))
        self.traits = {name: store.attributes for name, store in predictions.items()}
        self.answers = {
            scenario: {
                name: store.read(scenario.key)
                for name, store in predictions.items()
                if scenario.key in store.attributes["scenarios"]
            }
            for scenario in self.tasks
        }
        self.scores = [score for scenario in self.tasks for score in self._scores(scenario)]

    def correct(self, scenario: Scenario, method: str) -> np.ndarray:
        """(tasks, queries): 100 where the answer is right."""
        return 100.0 * (self.answers[scenario][method] == self.tasks[scenario].query_labels)

    def _scores(self, scenario: Scenario) -> Iterator[Score]:
        by_task = {name: self.correct(scenario, name).mean(1) for name in self.answers[scenario]}
        for name, values in by_task.items():
            gain = interval(values - by_task[REFERENCE]) if REFERENCE in by_task else (None, None)
            yield Score(scenario, name, self.traits[name]["transductive"], *interval(values), *gain)

    def _classes(self, scenario: Scenario, method: str) -> list[np.ndarray]:
        """Every query's true class, and the one that it was given."""
        tasks = self.tasks[scenario]
        both = (tasks.query_labels, self.answers[scenario][method])
        return [np.take_along_axis(tasks.classes, labels, 1).ravel() for labels in both]

    def confusion(self, scenario: Scenario, method: str, classes: int) -> np.ndarray:
        """How often a query of each class (rows) was given each class (columns).

        Of more classes than a figure has pixels, neighbours share a row.
        """
        true, given = self._classes(scenario, method)
        return np.histogram2d(true, given, min(classes, 1000), [(0, classes)] * 2)[0]

    def class_accuracy(self, scenario: Scenario, method: str, classes: int) -> np.ndarray:
        """Each class's accuracy, or NaN if no task asked about it."""
        true, given = self._classes(scenario, method)
        asked, right = (np.bincount(x, minlength=classes) for x in (true, true[true == given]))
        return 100 * right / np.where(asked, asked, np.nan)

    def verdict(self, train_on: str) -> dict[str, Any]:
        """What `dvc exp show` opens with: accuracies on validation classes, if they are scored.

        A method's is its mean over the cells, and one that skips some cells does not compete.
        """
        first = self._choosing(train_on)
        cells = [s for s in self.tasks if (s.dataset, s.split) == (first.dataset, first.split)]
        by_method = {
            name: fmean(self.correct(cell, name).mean() for cell in cells)
            for name in self.traits
            if all(name in self.answers[cell] for cell in cells)
        }
        if not by_method:
            return {}
        leader = max(by_method, key=by_method.__getitem__)
        inductive = [x for name, x in by_method.items() if not self.traits[name]["transductive"]]
        return {
            "best": round(by_method[leader], 2),
            "best_method": leader,
            **({"best_inductive": round(max(inductive), 2)} if inductive else {}),
            "mean_of_methods": round(fmean(by_method.values()), 2),
            "split": first.split,
        }

    def metrics(self, train_on: str) -> dict[str, Any]:
        """The home data set's accuracies, by split, shape and method."""
        found: dict[str, Any] = {}
        for score in self.scores:
            if (cell := score.scenario).dataset == train_on:
                shape = cell.shape + ("" if cell.protocol == "balanced" else f"-{cell.protocol}")
                found.setdefault(cell.split, {}).setdefault(shape, {})[score.method] = (
                    score.accuracy
                )
        return found

    def headline(self, train_on: str) -> Scenario:
        """The scenario that the figures show: the first on the home data set, novel if scored."""
        return min(self.tasks, key=lambda s: (s.dataset != train_on, s.split != "novel"))

    def best_inductive(self, train_on: str) -> str:
        """The figures' default method, chosen on validation classes if they are scored."""
        first = self._choosing(train_on)
        scores = (score for score in self.scores if score.scenario == first)
        return max(
            scores, key=lambda s: (s.method != REFERENCE, not s.transductive, s.accuracy)
        ).method

    def _choosing(self, train_on: str) -> Scenario:
        return min(self.tasks, key=lambda s: (s.dataset != train_on, s.split != "validation"))
