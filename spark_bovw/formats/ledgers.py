"""A ledger of format 2. It had no snapshots: `_state.json` listed its parts, by their numbers."""

import re
from typing import NamedTuple

from spark_bovw.common.randomness import digest
from spark_bovw.storage.location import FORMAT, Location, read_versioned
from spark_bovw.storage.tables import part_name

_STATE = "_state.json"
_PART = re.compile(r"part-[0-9a-f]{16}\.parquet")


class LedgerPart(NamedTuple):
    """A file that can serve as a segment."""

    name: str
    size: int
    digest: str
    public_name: str
    """The name of the matching part in the users' tables."""


class LedgerOfParts(NamedTuple):
    images: str | None
    parts: list[LedgerPart]
    id: str
    """The digest by which its index refers to it."""


def read_parts(folder: Location) -> LedgerOfParts | None:
    if not (folder / _STATE).stat():
        return None
    state = read_versioned(folder / _STATE)
    numbered = sorted((int(number), part) for number, part in state["parts"].items())
    parts = [
        LedgerPart(name, size, name.removeprefix("part-")[:16], part_name(number))
        for number, (name, _, size) in numbered
    ]
    return LedgerOfParts(state.get("images"), parts, digest(numbered))


def is_part(name: str) -> bool:
    return _PART.fullmatch(name) is not None


def mark_as_converted(folder: Location) -> None:
    """Leave a `_state.json` by which a release of format 2 refuses the folder."""
    (folder / _STATE).ensure_json({"format": FORMAT, "parts": {}})
