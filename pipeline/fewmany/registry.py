"""Methods by name. The rows in registry.yaml only name code, so looking one up imports none."""

from functools import cache
from pathlib import Path
from typing import Any

from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import hint, read_yaml

LIBRARY = Path(__file__).parent
DEFAULTS = LIBRARY / "defaults.yaml"  # params.yaml as a new project has it


@cache
def registry(library: Path = LIBRARY) -> dict[str, dict[str, dict[str, Any]]]:
    return read_yaml(library / "registry.yaml")


def method_row(name: str, library: Path = LIBRARY) -> dict[str, Any]:
    """The method's row of `evaluate.methods`."""
    methods = registry(library)["methods"]
    if name not in methods:
        raise FewmanyError(
            f"no method is called {name}{hint(name, methods)}. There are {some(methods, 22)}"
        )
    return {"code": None, "functional": "none", "adapted": "none"} | methods[name]
