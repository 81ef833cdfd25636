"""Make a classifier fitted on a few images behave like one fitted on many."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewmany.labelling.estimator import FewShotClassifier, embed_images

__all__ = ["FewShotClassifier", "embed_images"]


def __getattr__(name: str) -> Any:
    # Imported on first use: torch and scikit-learn take seconds that `--help` should not pay.
    if name in __all__:
        return getattr(import_module("fewmany.labelling.estimator"), name)
    raise AttributeError(f"module 'fewmany' has no attribute {name!r}")
