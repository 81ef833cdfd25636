"""The named variants. Each is a method, a functional or BEMS's adaptation, with some settings.

`fewmany preset NAME` copies a method's rows into params.yaml, and `fewmany predict` builds from
them. A method that needs neither a setting nor anything trained has no entry: its file is enough.
"""

from functools import cache
from itertools import product
from typing import Any

from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.plugins import LIBRARY, names
from fewmany.runtime.settings import NONE, hint, read_yaml

type Rows = dict[str, dict[str, Any]]

DEFAULTS = LIBRARY / "defaults.yaml"  # params.yaml as a new project has it

FORMS = {"mfl": "plain", "mfl-p": "prototypes", "commfl": "composite"}
PAPER = {  # the four functionals of the MFL paper's tables
    "mfl": {"form": "plain", "blocks": 1},
    **{f"{name}-iu3": {"form": form, "blocks": 3} for name, form in FORMS.items()},
}
ON_TUPLES = {"learner": "mfl", "reads": "episodes.zarr"}
MULTICLASS = {  # Table III
    f"{name}-{ways}way": ON_TUPLES | {"learner": "mfl-multiclass", **PAPER[name], "ways": ways}
    for ways, name in product((3, 4, 5), PAPER)
}
READER = {"learner": "mfl-q", "reads": NONE, "hidden": 48, "batch_size": 32}
READER |= {"optimiser": "adam", "learning_rate": 0.005, "milestones": None}
BOLD = READER | {"standard": 1, "altered": 0, "regret": 0, "graph": True}
ACROSS = READER | {"learner": "mfl-domains", "reads": "embeddings", "hidden": 32}
ACROSS |= {"batch_size": 3, "learning_rate": 0.004}

FUNCTIONALS: Rows = {
    **{name: ON_TUPLES | shape for name, shape in PAPER.items()},
    **{f"{name}-iu6": {**ON_TUPLES, "form": form, "blocks": 6} for name, form in FORMS.items()},
    **MULTICLASS,
    "metamodelnet": ON_TUPLES | {"learner": "metamodelnet"},
    "mfl-near": {"learner": "mfl-near", "reads": NONE},
    "mfl-domains": ACROSS,
    "mfl-q": READER,
    "mfl-q-bold": BOLD | {"even": 0, "concentrations": [1, 4], "push": 0.3},
    "mfl-q-even": BOLD | {"balanced": True},
}

# The paper's network, optimiser and λ, with what suits them where the paper is silent.
PAPER_BEMS: dict[str, Any] = {"width": "full", "hidden": None, "dropout": 0.5, "steps": 200}
PAPER_BEMS |= {"learning_rate": 0.001, "weight_decay": 0.01, "lambda_support": 0.1}
PAPER_BEMS |= {"shots_weight": 30, "logit_scale": 30, "head_decay": False, "temperature": 5}

ADAPTATIONS: Rows = {  # the BEMS paper's sections 4.6 and 4.8
    "bems": {},
    "bems-sr": {
        "lambda_support": 0,
        "lambda_query": 0,
        "support_term": "plain",
        "query_term": NONE,
    },
    "bems-be": {"support_term": NONE, "query_term": NONE},
    "bems-ms": {"lambda_support": 0, "lambda_query": 0},
    "bems-bes": {"support_term": "plain", "query_term": "plain"},
    "bems-featrec": {"reconstruct": "features"},
    "bems-no-be-s": {"lambda_support": 0},
    "bems-no-be-q": {"lambda_query": 0},
    "bems-no-ms-s": {"support_term": NONE},
    "bems-no-ms-q": {"query_term": NONE},
    "bems-no-s": {"lambda_support": 0, "support_term": NONE},
    "bems-no-q": {"lambda_query": 0, "query_term": NONE},
    # The two ends of Figure 3.
    "bems-low-lambda": {"lambda_support": 0.01, "lambda_query": 0.01},
    "bems-high-lambda": {"lambda_support": 1, "lambda_query": 1},
    "paper-bems": PAPER_BEMS,
}

METHODS: Rows = {
    **{name: {"method": "mfl", "functional": name} for name in (*PAPER, *MULTICLASS)},
    **{name: {"method": "bems", "adapted": name} for name in ADAPTATIONS},
    **{name: {"functional": name} for name in ("mfl-near", "mfl-q", "metamodelnet")},
    "mfl-domains": {"functional": "mfl-domains"},
    "mfl-domains-alone": {"method": "mfl-domains", "functional": "mfl-domains", "listen": 0},
    # These two penalties did best on the choosing sets of the `domains` preset.
    "scikit-learn-tuned": {"method": "scikit-learn", "alpha": 100},
    "scikit-learn-views": {"method": "scikit-learn", "alpha": 0.001, "views": True},
    "mfl-q-bold": {"method": "mfl-q", "functional": "mfl-q-bold", "caution": 1},
    "mfl-q-even": {"method": "mfl-q", "functional": "mfl-q-even", "caution": 1},
    "mfl-bems": {"functional": "commfl-iu3", "adapted": "bems"},
    "svm": {"method": "logreg", "loss": "svm"},
    "logreg-multinomial": {"method": "logreg", "loss": "multinomial"},
    "protonet": {"method": "prototype", "normalise": False},
    "soft-kmeans-priors": {
        "method": "soft-kmeans",
        "centre_on_task": False,
        "class_priors": 1,
        "temperature": 10,
        "steps": 3,
    },
}
METHODS |= {  # Table IV: other values of C, and their ensemble
    f"{name}-{suffix}": {"method": name, **METHODS.get(name, {}), "cs": cs}
    for name in ("logreg", *PAPER)
    for suffix, cs in {"c01": [0.1], "c1": [1], "ensemble": [0.1, 1, 10]}.items()
}
METHODS |= {  # Figure 9. Blocks train apart, so the first x of six are a functional of x updates.
    f"{name}-{updates}of6": {"method": "mfl", "functional": f"{name}-iu6", "updates": updates}
    for name, updates in product(FORMS, range(1, 7))
}


@cache
def defaults() -> dict[str, Any]:
    return read_yaml(DEFAULTS)


def method_names() -> list[str]:
    return list(dict.fromkeys([*names("methods"), *METHODS]))


def method_row(name: str) -> dict[str, Any]:
    """The method's row of `evaluate.methods`."""
    if name not in (known := method_names()):
        raise FewmanyError(
            f"no method is called {name}{hint(name, known)}. There are {some(known, 22)}"
        )
    return {"method": name, "functional": NONE, "adapted": NONE} | METHODS.get(name, {})
