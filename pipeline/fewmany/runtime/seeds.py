"""The `seed` of params.yaml, which every section follows unless it has a seed of its own."""

from pathlib import Path
from typing import Any

from fewmany.runtime.settings import look_up, read_yaml

# Each kind of stage that draws random numbers, and the section that holds its seed.
SEEDED = {
    "tasks": "tasks",
    "pretrain": "pretrain",
    "episodes": "episodes",
    "train": "train.shared",
    "adapt": "adapt.shared",
}


def read_params(path: Path) -> dict[str, Any]:
    """params.yaml as the stages see it, with a number in the place of each null seed."""
    params = read_yaml(path)
    for section in (look_up(params, key) for key in SEEDED.values()):
        if isinstance(section, dict) and section.get("seed") is None:
            section["seed"] = look_up(params, "seed")
    return params
