"""Methods by name. The rows in registry.yaml only name code, so looking one up imports none."""

from functools import cache
from pathlib import Path
from typing import Any

from fewmany.runtime.errors import FewmanyError, some
from fewmany.runtime.settings import hint, read_yaml

DEFAULTS = Path(__file__).with_name("defaults.yaml")  # params.yaml as a new project has it


@cache
def registry() -> dict[str, dict[str, dict[str, Any]]]:
    return read_yaml(Path(__file__).with_name("registry.yaml"))


def method_row(name: str) -> dict[str, Any]:
    """The method's row of `evaluate.methods`."""
    methods = registry()["methods"]
    if name not in methods:
        raise FewmanyError(
            f"no method is called {name}{hint(name, methods)}. There are {some(methods, 22)}"
        )
    return {"code": None, "functional": "none", "adapted": "none"} | methods[name]
