"""The papers' claims, each as comparisons of two methods on the same tasks of committed runs."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

from docs.measured import FORMS, RESULTS, SETS, Table
from fewmany.report.records import read_records
from fewmany.report.summary import Estimate, Runs, select, summarise
from fewmany.report.typesetting import with_interval

SHOTS = ("5way1shot", "5way5shot")
SEEDS = 3


@cache
def runs(folder: str) -> Runs:
    files = sorted((RESULTS / folder).glob("*.csv"))
    return [read_records(file.read_text("utf-8"), str(file)) for file in files]


@dataclass(frozen=True)
class Lead:
    """That `method` beats `other` by more than `margin` points."""

    folder: str
    method: str
    other: str
    shape: str = SHOTS[0]
    dataset: str = "cifar-fs"
    margin: float = 0

    @cached_property
    def gain(self) -> Estimate:
        every = summarise(self.folder, runs(self.folder), self.other)
        (found,) = select(every, [self.method], [self.dataset, self.shape])
        assert found.runs == SEEDS, self
        return found.gain

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval's ends, less the margin."""
        excess = self.gain.mean - self.margin
        return excess - self.gain.ci95, excess + self.gain.ci95

    def __str__(self) -> str:
        where = self.shape.replace("way", "-way ").replace("shot", "-shot").removeprefix("5-way ")
        where += f", {SETS[self.dataset]}" * (self.dataset != "cifar-fs")
        return f"`{self.method}` over `{self.other}`, {where}: {with_interval(self.gain, True)}"


CLAIMS = {
    "Iterative updates help, up to three or four": [
        Lead("mfl", f"{form}-3of6", f"{form}-1of6") for form in ("mfl", "mfl-p", "commfl")
    ],
    "ComMFL beats MFL-P": [Lead("mfl", "commfl-iu3", "mfl-p-iu3", shape) for shape in SHOTS],
    "A multi-class functional gains 2 points or more": [
        Lead("mfl", f"{form}-5way", "logreg-multinomial", margin=2)
        for form in ("mfl", "commfl-iu3")
    ],
    "Every form helps at every number of ways": [
        Lead("mfl", form, "logreg", f"{ways}way1shot")
        for form, ways in product(FORMS.split(), (2, 3, 4, 5, 10, 20))
    ],
    "An ensemble over C beats each C": [
        Lead("mfl", f"{form}-ensemble", form + c)
        for form, c in product(FORMS.split(), ("-c01", "-c1", ""))
    ],
    "MFL gains a point or more on other domains": [
        Lead("mfl", form, "logreg", shape, dataset, margin=1)
        for form, shape, dataset in product(FORMS.split(), SHOTS, ("cub", "cars"))
    ],
    "BEMS gains up to 10 points at one shot, and 5 at five": [
        Lead("cifar-fs", "bems", "prototype", shape, margin=margin)
        for shape, margin in zip(SHOTS, (10, 5), strict=True)
    ],
    "BEMS beats BD-CSPN and ESFR": [
        Lead("bems-rivals", "paper-bems", rival, shape)
        for rival, shape in product(("bd-cspn", "esfr"), SHOTS)
    ],
    "More Shots adds to Better Embedding": [
        Lead("bems-ablations", "bems", "bems-be", shape) for shape in SHOTS
    ],
    "Reconstructing the support matters most": [
        Lead("bems-ablations", "bems-no-be-q", "bems-no-be-s", shape) for shape in SHOTS
    ],
    "Larger values of λ are better": [
        Lead("bems-ablations", "bems-high-lambda", other, shape)
        for other, shape in product(("bems-low-lambda", "bems"), SHOTS)
    ],
    "BEMS improves backbones trained on episodes": [
        Lead("protonet-backbone", "bems", "prototype", shape) for shape in SHOTS
    ],
}


def verdicts() -> Table:
    table = [["The claim", "Verdict", "Won, lost, undecided", "The weakest", "The strongest"]]
    for claim, leads in CLAIMS.items():
        bounds = {lead: lead.bounds for lead in leads}
        won = sum(low > 0 for low, _ in bounds.values())
        lost = sum(high < 0 for _, high in bounds.values())
        verdict = "Holds" if won == len(leads) else "Fails" if lost else "Fails: not shown"
        counts = f"{won}, {lost}, {len(leads) - won - lost}"
        ranked = sorted(leads, key=bounds.__getitem__)
        table.append([claim, verdict, counts, str(ranked[0]), str(ranked[-1])])
    return table
