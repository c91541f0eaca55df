"""Working only on the entries whose result a ledger does not know, and committing the new rows."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND, READING_ORDER
from spark_bovw.archive.entries import BYTES_PER_IMAGE, CHUNK_IMAGES, IGNORED, chunks
from spark_bovw.common.arrow import Batches, one_row, padded, schema_of, values_of, with_columns
from spark_bovw.engine import Engine, OnBatches, Table, by_range, count_of, files, quoted
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.census import IS_ACCEPTED, IS_LIKELY_IMAGE, IS_NOT_IGNORED
from spark_bovw.index.ledger import VERDICT, Ledger, Part, write_part
from spark_bovw.index.listing import Listing
from spark_bovw.storage.location import Location

SMALL_PART = 4096  # Such a part joins the next rows that are written, so that few are ever small.
_NAMES = schema_of("name")
_PARTS = schema_of(range=int, name=str, rows=int, size=int)
_KEY = ["location", "version"]


@dataclass
class LedgerTable:
    """Use it inside one scope of the cluster."""

    engine: Engine
    ledger: Ledger
    schema: pa.Schema

    def __post_init__(self) -> None:
        self.engine.expect(self.ledger.rows)

    @cached_property
    def rows(self) -> Table:
        """The committed rows, each with the number of its `part`."""
        task = partial(_read_part, self.ledger.folder, self.schema)
        schema = schema_of(self.schema, part=int)
        return self.engine.produce(task, [*self.ledger.parts.items()], schema).cache()

    def known(self) -> list[Table]:
        """All that is known: the committed rows, and those that unfinished jobs left."""
        tables = [self.rows.drop("part")] if self.ledger.parts else []
        if self.ledger.journal.stat():
            names = self.engine.produce(_names, [self.ledger.journal], _NAMES)
            shared = names.in_groups(self.engine.task_count(1 << 10, per_core=1), "name")
            task = partial(_read_journal, self.ledger.journal, self.schema)
            tables.append(shared.apply(task, self.schema))
        return tables

    def commit(self, rows: Table, total: int, images: str | None) -> tuple[Ledger, int]:
        """Make these cached rows the table. Returns it, and how many images have left it."""
        kept, dropped = dict(self.ledger.parts), 0
        if kept:
            both = self._compared(rows)
            counts = both.where("part IS NOT NULL").group_by(
                "part", same=count_of("is_same"), lost=count_of("status IS NULL AND was_image")
            )
            found = counts.rows()
            kept = {row.part: kept[row.part] for row in found if row.same == kept[row.part].rows}
            dropped = sum(row.lost for row in found)
            if total > sum(part.rows for part in kept.values()):
                kept = {n: part for n, part in kept.items() if part.rows >= SMALL_PART}
            numbers = ", ".join(map(str, [-2, *kept]))
            rows = both.where(f"status IS NOT NULL AND coalesce(part, -1) NOT IN ({numbers})")
        if left := total - sum(part.rows for part in kept.values()):
            task = partial(_write_part, self.ledger.folder)
            written = by_range(task, rows, self.schema, left, files.PART_ROWS, _PARTS)
            parts = [Part(*row[1:]) for row in sorted(written.rows())]
            free = list(islice((n for n in count() if n not in kept), len(parts)))
            kept |= dict(zip(free, parts, strict=True))
        return self.ledger.committed(kept, images), dropped

    def _compared(self, rows: Table) -> Table:
        """The new rows with the `part` that holds their image now; and the rows that are gone."""
        names = [name for name in self.schema.names if name != "image_id"]
        old = self.rows.select("image_id", "part", **{f"old_{n}": quoted(n) for n in names})
        both = rows.select(*self.schema.names).join(old, "image_id", how="full")
        is_same = " AND ".join(f"(`{name}` IS NOT DISTINCT FROM old_{name})" for name in names)
        was_image = f"old_status != '{IGNORED}'"
        return both.select(*self.schema.names, "part", is_same=is_same, was_image=was_image).cache()


def _read_part(folder: Location, schema: pa.Schema, numbered: tuple[int, Part]) -> Batches:
    number, part = numbered
    batches = (folder / part.name).read_batches()
    return (with_columns(padded(rows, schema), part=number) for rows in batches)


def _names(folder: Location) -> Batches:
    yield pa.table([[c.name for c in folder.scan() if c.name.startswith("part-")]], schema=_NAMES)


def _read_journal(folder: Location, schema: pa.Schema, names: Batches) -> Batches:
    for name in values_of(names, "name"):
        with suppress(FileNotFoundError, DamagedFileError):  # Its images are read again.
            yield padded((folder / name).read_table(), schema)


def _write_part(folder: Location, number: int, rows: pa.Table) -> Batches:
    yield one_row(_PARTS, number, *write_part(folder, rows))


def listed_entries(listing: Listing, table: LedgerTable, is_current: str) -> Table:
    """Every entry. A container is opened only if it has changed, or some entry needs work."""
    if not (listing.has_containers and table.ledger.parts):
        return listing.entries()
    current = table.rows.where(is_current)
    whole = current.group_by("source", whole="count(*) = max(siblings)").where("whole")
    known = current.join(whole, "source", how="semi").drop("label")
    return listing.entries(known.with_columns(should_be_image=IS_NOT_IGNORED).conform(FOUND))


@dataclass(frozen=True)
class Backlog:
    known: Table | None
    """The entries that keep a known result."""
    pending: Table
    chunks: int
    """About how many the pending entries make."""
    has_images: bool


def backlog(
    entries: Table,
    known: Sequence[Table] = (),
    results: Sequence[str] = (),
    is_current: str = "false",
    *,
    wanted: Table | None = None,
    preferred: str = "true",
) -> Backlog:
    """Match entries with the `results` columns of known rows for the same version of their file.

    An entry that is not `wanted` is never worked on, and keeps even a result that is not current.
    """
    columns, is_wanted = entries.columns, "true"
    if wanted is not None and wanted is not entries:
        entries = entries.join(wanted.select("image_id", wanted="true"), "image_id", how="left")
        is_wanted = "wanted IS NOT NULL"
    if known:
        renamed = {name: f"known_{name}" for name in (*results, *VERDICT.names)}
        rows = Table.union(*known).select(
            *_KEY,
            is_current=f"coalesce({is_current}, false)",
            is_preferred=preferred,
            **{new: old for old, new in renamed.items()},
        )
        best = rows.first_of_each(_KEY, "is_current DESC", "is_preferred DESC")
        joined = entries.join(best, *_KEY, how="left").cache()
        # What a folder's listing passed over is an image, or a loss, once a manifest names it.
        is_named_now = f"coalesce(declared AND {IS_ACCEPTED} AND known_status = '{IGNORED}', false)"
        is_due = f"({is_wanted} AND ({is_named_now} OR NOT coalesce(is_current, false)))"
        pending = joined.where(is_due).select(*columns)
        kept = joined.where(f"is_current IS NOT NULL AND NOT {is_due}").select(*columns, **renamed)
    else:
        kept, pending = None, entries.where(is_wanted).select(*columns).cache()
    found = pending.totals(rows="count(*)", size="sum(size)", images=count_of(IS_LIKELY_IMAGE))
    work = found.rows + (found.size or 0) / BYTES_PER_IMAGE
    return Backlog(
        kept, pending, min(math.ceil(work / CHUNK_IMAGES), found.rows), bool(found.images)
    )


def in_chunks(function: OnBatches, entries: Table, count: int, schema: pa.Schema) -> Table:
    """The function takes a task's cached entries as chunks, in the order that reads fastest."""
    shared = entries.in_ranges(entries.engine.task_count(count), *READING_ORDER)
    return shared.apply(partial(_chunked, function), schema)


def journalled(table: LedgerTable, function: OnBatches) -> OnBatches:
    """Also keep each table that the function gives, for a job that is killed."""
    return partial(_journal, table.ledger.journal, table.schema, function)


def completed(work: Backlog, do: Callable[[Table, int], Table], schema: pa.Schema) -> Table:
    """All rows, cached, with `is_new` for those that `do` has made from the pending entries."""
    tables = {} if work.known is None else {"false": work.known}
    if work.chunks or not tables:
        tables["true"] = do(work.pending, work.chunks)
    marked = (rows.conform(schema).with_columns(is_new=is_new) for is_new, rows in tables.items())
    return Table.union(*marked).checkpoint()


def _chunked(function: OnBatches, tables: Batches) -> Batches:
    yield from function(chunk for table in tables for chunk in chunks(table))


def _journal(folder: Location, schema: pa.Schema, function: OnBatches, chunks: Batches) -> Batches:
    for rows in function(chunks):
        write_part(folder, rows.select(schema.names).cast(schema))
        yield rows
