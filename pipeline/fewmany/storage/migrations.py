"""Read what earlier releases stored."""

import re
from typing import Any

# The files of release 0.2 that were not named after what they held.
RENAMED = {
    "near": "mfl-near",
    "mflq": "mfl-q",
    "with_mfl": "mfl-bems",
    "multiclass": "mfl-multiclass",
}
# What the BEMS of release 0.2 did, where later ones have a setting.
EARLY_BEMS = {"shots_weight": 1, "logit_scale": 1, "head_decay": True}


def by_name(row: dict[str, Any], key: str) -> dict[str, Any]:
    """A row that gave a source path as `code` gives the name of its `method` or `learner`."""
    if "code" not in row:
        return row
    stem = re.sub(rf"(/{key})?\.py$", "", row["code"]).rpartition("/")[2]
    rest = {name: value for name, value in row.items() if name != "code"}
    return {key: RENAMED.get(stem, stem.replace("_", "-")), **rest}
