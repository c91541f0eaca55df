"""A file of an archive, and what says whether it has changed."""

from typing import NamedTuple

from spark_bovw.archive.entries import Entry
from spark_bovw.common.randomness import digest


class SourceFile(NamedTuple):
    path: str
    size: int
    modified: int | None
    wanted: tuple[Entry, ...] | None = None
    """A manifest's rows for this file; without a manifest, everything in it is wanted."""

    @property
    def exists(self) -> bool:
        return self.modified is not None

    @property
    def selection(self) -> str:
        """Changes with a manifest's choice of members."""
        members = [entry.member for entry in self.wanted or () if entry.member is not None]
        return digest(members) if members else ""
