"""Replacing a ledger's snapshot, so that of two jobs at once only one succeeds.

Not every store honours a write that is conditional on absence, and a lock would outlive a killed
job. So this is Disk Paxos, which needs only that a listing shows each file whose write has ended. A
job states its intent under a name above all others, checks that the latest snapshot is the one that
it built on, and writes its own. It has succeeded if there is still no higher name: any later job
must then see its snapshot.
"""

import random
import re
import time
import uuid
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.errors import DamagedFileError, OvertakenError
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


class Latest(NamedTuple):
    name: str
    values: Json
    is_damaged: bool
    """If so, `values` are those of the last snapshot that is whole."""


def latest(folder: Location) -> Latest | None:
    """Read the latest snapshot, or return None if there is none."""
    names = sorted(_names(folder, "json"), reverse=True)
    if not names:
        return None
    newest = folder / f"{names[0]}.json"
    for name in names:
        with suppress(DamagedFileError):
            values = read_versioned(folder / f"{name}.json")
            if name != names[0]:
                _warn_once(newest)
            return Latest(names[0], values, is_damaged=name != names[0])
    raise DamagedFileError(
        f"{newest} is damaged, and no earlier snapshot is whole. Restore it from a backup, or "
        f"delete {folder.parent} and run the command that wrote it again, with its first options"
    )


@cache
def _warn_once(snapshot: Location) -> None:
    log.warning(
        "%s is damaged, so the snapshot before it is used. That lacks the last update, until the "
        "command that made it is run again",
        snapshot,
    )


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
        if is_settled(folder, name):
            return name
        base = name  # Another job has stated its intent since. Outbid it, on this snapshot.
        time.sleep(random.uniform(0, _LONGEST_PAUSE))


def remove_before(folder: Location, name: str, but: str | None) -> None:
    for match in filter(None, (_FILE.fullmatch(child.name) for child in folder.children())):
        if match[1] <= name and match[0] not in (f"{name}.json", f"{but}.json"):
            (folder / match[0]).delete()


def _highest(folder: Location, *kinds: str) -> str:
    return max(_names(folder, *kinds), default=NONE)


def _names(folder: Location, *kinds: str) -> list[str]:
    matches = filter(None, (_FILE.fullmatch(child.name) for child in folder.scan()))
    return [match[1] for match in matches if match[2] in kinds]
