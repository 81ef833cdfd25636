"""Omniglot (Lake et al., 2015) in the split of Vinyals et al.: 1,028, 172 and 423 characters."""

from collections.abc import Iterable

from fewmany.runtime.settings import Split

VALIDATION = ("Armenian", "Bengali", "Early_Aramaic", "Hebrew", "Mkhedruli_(Georgian)")
# The novel characters are the last in alphabetical order of the evaluation alphabets.
NOVEL = (
    "Kannada", "Keble", "Malayalam", "Manipuri", "Mongolian", "Old_Church_Slavonic_(Cyrillic)",
    "Oriya", "Sylheti", "Syriac_(Serto)", "Tengwar", "Tibetan", "ULOG",
)  # fmt: skip


def split_classes(classes: Iterable[str]) -> dict[str, Split]:
    """Split classes whose names end in `<alphabet>/<character>`."""

    def split(name: str) -> Split:
        *_, alphabet, character = f"/{name}".split("/")
        if alphabet in NOVEL or (alphabet == "Gurmukhi" and character >= "character42"):
            return "novel"
        return "validation" if alphabet in VALIDATION else "base"

    return {name: split(name) for name in set(classes)}
