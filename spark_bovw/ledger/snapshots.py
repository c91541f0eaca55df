"""Replacing a ledger's snapshot, so that of two jobs at once only one succeeds.

Not every store can write a file only if it is absent, and a lock would outlive a killed job. So
this is Disk Paxos, which needs only that a listing shows each file whose write has ended. A job
states its intent under a name above all others, checks that the latest snapshot is the one that it
built on, and writes its own. It has succeeded if there is still no higher name: any later job
must then see its snapshot.
"""

import random
import re
import time
import uuid

from spark_bovw.common.types import Json
from spark_bovw.errors import OvertakenError
from spark_bovw.storage.location import Location, read_versioned

NONE = "0" * 10
"""The name that stands for no snapshot. Names sort by their age."""

_FILE = re.compile(r"(\d{10}-[0-9a-f]{8})\.(json|intent)")
_LONGEST_PAUSE = 0.5  # seconds, so that two jobs do not keep outbidding each other


def number_of(name: str) -> int:
    """The number that starts a snapshot's name, or the name of a file that was built on it."""
    return int(name[: len(NONE)])


def latest_name(folder: Location) -> str:
    return _highest(folder, "json")


def latest(folder: Location) -> tuple[str, Json] | None:
    """Return the latest snapshot's name and content, or None if there is none."""
    if (name := latest_name(folder)) == NONE:
        return None
    return name, read_versioned(folder / f"{name}.json")


def is_settled(folder: Location, name: str) -> bool:
    """Whether every later snapshot will be built on this one."""
    return _highest(folder, "json", "intent") == name


def commit(folder: Location, base: str, values: Json) -> str:
    """Write a snapshot and return its name. Raises `OvertakenError` unless `base` is the latest."""
    while True:
        number = number_of(_highest(folder, "json", "intent")) + 1
        name = f"{number:010}-{uuid.uuid4().hex[:8]}"
        (folder / f"{name}.intent").write(b"")
        if latest_name(folder) != base:
            raise OvertakenError(f"another job has changed {folder.parent}")
        (folder / f"{name}.json").write_json(values)
        if is_settled(folder, base := name):
            return name
        time.sleep(random.uniform(0, _LONGEST_PAUSE))


def remove_before(folder: Location, name: str, but: str | None) -> None:
    for match in filter(None, (_FILE.fullmatch(child.name) for child in folder.children())):
        if match[1] <= name and match[0] not in (f"{name}.json", f"{but}.json"):
            (folder / match[0]).delete()


def _highest(folder: Location, *kinds: str) -> str:
    matches = filter(None, (_FILE.fullmatch(child.name) for child in folder.scan()))
    return max((match[1] for match in matches if match[2] in kinds), default=NONE)
