"""A table with a row for each listed file, which a rerun changes as little as it can.

Its parts never change and are named by their content. `_state.json` says which of them are the
table, so one write commits. Until then, tasks keep their results in a journal, which only spares a
restarted job that work. The tables that users read are made from the ledger, part for part.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.addresses import ADDRESS
from spark_bovw.archive.entries import FLAT, Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.engine import Engine, equals
from spark_bovw.errors import StartAgainError, StorageError
from spark_bovw.storage.location import FORMAT, SUCCESS, Location, as_parquet, read_versioned
from spark_bovw.storage.tables import part_name, remove_parts
from spark_bovw.vision.formats import NEEDS_HEIC, reads_heic
from spark_bovw.vision.levels import Levels

VERDICT = schema_of("status", "reason", "detail", max_pixels=int, max_bytes=int, levels=str)
"""With the limits that then held, and the `image.bands` and `image.range` of the decoding."""
BOOKKEEPING = schema_of(ADDRESS, VERDICT)

# These can end while the file's size and time stay the same.
_MAY_PASS = ("missing", "forbidden", "archived", "missing_band")
_STATE, _RECORD = "_state.json", "_parts.json"
_PART = re.compile(r"part-[0-9a-f]{16}\.parquet")

IS_SURELY_DESCRIBED = f"(NOT {equals('detail', FLAT)} OR coalesce(levels, '') != '')"
"""False for a `flat` row that has no `levels`: it may be faint, or a white drawing."""

Pair = tuple[Location, Location]


class Part(NamedTuple):
    name: str
    rows: int
    size: int


@dataclass(frozen=True)
class Ledger:
    folder: Location
    parts: Mapping[int, Part]
    """By the number that each has in the users' tables."""
    images: str | None = None
    """The archive that was listed."""
    found: tuple[str, ...] = ()
    """The names that were in the folder when it was opened."""

    @classmethod
    def open(cls, folder: Location) -> "Ledger":
        """A part that is gone or cut short is left out, so that its images are read again."""
        state = read_versioned(folder / _STATE) if (folder / _STATE).stat() else {"parts": {}}
        sizes = {child.name: child.size for child in folder.children()}
        parts = {int(number): Part(*part) for number, part in state["parts"].items()}
        whole = {n: part for n, part in parts.items() if sizes.get(part.name) == part.size}
        return cls(folder, whole, state.get("images"), tuple(sizes))

    @property
    def id(self) -> str:
        return digest(sorted(self.parts.items()))

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    @property
    def journal(self) -> Location:
        return self.folder / "_journal"

    def warn_of_another_archive(self, images: str) -> None:
        if self.images not in (None, images):
            log.warning(
                "the output holds rows of %s; those that are not in %s will be dropped",
                self.images,
                images,
            )

    def committed(self, parts: Mapping[int, Part], images: str | None) -> "Ledger":
        if (parts, images) != (self.parts, self.images):
            state = {"format": FORMAT, "images": images, "parts": dict(sorted(parts.items()))}
            (self.folder / _STATE).write_json(state)
        names = {part.name for part in parts.values()}
        for name in set(filter(_PART.fullmatch, self.found)) - names:
            (self.folder / name).delete()
        with suppress(StorageError):  # Another attempt is adding to it, and will remove it.
            self.journal.delete()
        return replace(self, parts=parts, images=images, found=tuple(names))


def verdict_stands(options: IngestOptions) -> str:
    """The condition that a known row's file would not be accepted now, if it was rejected then."""
    was_no_stricter = f"max_pixels >= {options.max_pixels} AND max_bytes >= {options.max_bytes}"
    conditions = [
        f"(NOT {equals('reason', 'oversized')} OR {was_no_stricter})",
        IS_SURELY_DESCRIBED,
    ]
    conditions += [f"NOT {equals('reason', each)}" for each in _MAY_PASS]
    conditions += [f"NOT {equals('detail', NEEDS_HEIC)}"] * reads_heic()
    return " AND ".join(conditions)


def with_verdicts(
    rows: pa.Table, verdicts: Sequence[Entry], options: IngestOptions, levels: Levels
) -> pa.Table:
    found = {name: [getattr(e, name) for e in verdicts] for name in ("status", "reason", "detail")}
    limits = {"max_pixels": options.max_pixels, "max_bytes": options.max_bytes}
    return with_columns(rows, **found, **limits, levels=levels.text)


def write_part(folder: Location, rows: pa.Table) -> Part:
    """Into a ledger's folder, or its journal."""
    data = as_parquet(rows.combine_chunks())
    name = f"part-{content_hash(data)[:16]}.parquet"
    (folder / name).write(data)
    return Part(name, len(rows), len(data))


@dataclass(frozen=True)
class PublicTable:
    """A folder of parts for users. `_parts.json` says what each was made from."""

    folder: Location

    def mark_unfinished(self) -> None:
        (self.folder / SUCCESS).delete()

    def update(
        self,
        engine: Engine,
        ledger: Ledger,
        render: Callable[[pa.Table], pa.Table],
        variant: str = "",
    ) -> None:
        """Bring it up to date, with what `render` makes of each part that has changed."""
        origins = {number: part.name + variant for number, part in ledger.parts.items()}
        stale = self.begin(origins)
        pairs = [(ledger.folder / ledger.parts[n].name, self.folder / part_name(n)) for n in stale]
        if pairs:
            engine.map(partial(_render, render), pairs)
        if Ledger.open(ledger.folder).id != ledger.id:
            self.disown(stale)
            raise StartAgainError(f"another job is writing {self.folder}")
        self.finish(origins)

    def begin(self, origins: Mapping[int, str]) -> list[int]:
        """The parts that must be written, for the table to have these origins."""
        present = {child.name for child in self.folder.children()}
        recorded = self._recorded()
        kept = {
            n: origin
            for n, origin in recorded.items()
            if origins.get(n) == origin and part_name(n) in present
        }
        if kept != origins or kept != recorded:
            self.mark_unfinished()
            self._record(kept)
        return sorted(origins.keys() - kept.keys())

    def finish(self, origins: Mapping[int, str]) -> None:
        remove_parts(self.folder, set(map(part_name, origins)))
        if self._recorded() != origins:
            self._record(origins)

    def disown(self, numbers: Iterable[int]) -> None:
        """Have these parts written again."""
        self.mark_unfinished()
        self._record({n: origin for n, origin in self._recorded().items() if n not in {*numbers}})

    def mark_finished(self) -> None:
        if not (self.folder / SUCCESS).stat():
            (self.folder / SUCCESS).write(b"")

    def _recorded(self) -> dict[int, str]:
        file = self.folder / _RECORD
        return {int(n): v for n, v in read_versioned(file)["parts"].items()} if file.stat() else {}

    def _record(self, origins: Mapping[int, str]) -> None:
        (self.folder / _RECORD).write_json({"format": FORMAT, "parts": origins})


def _render(render: Callable[[pa.Table], pa.Table], pair: Pair) -> None:
    source, target = pair
    target.write_table(render(source.read_table()), dense=["vector"])
