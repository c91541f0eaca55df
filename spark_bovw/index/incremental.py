"""Giving each entry a result, and working only on those whose result is not known."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND, READING_ORDER
from spark_bovw.archive.entries import BYTES_PER_IMAGE, CHUNK_IMAGES, IGNORED, chunks
from spark_bovw.engine.table import Table, count_of
from spark_bovw.engine.tasks import OnBatches
from spark_bovw.index.census import IS_ACCEPTED, IS_LIKELY_IMAGE, IS_NOT_IGNORED
from spark_bovw.index.ledger import VERDICT, write_part
from spark_bovw.index.ledger_table import LedgerTable
from spark_bovw.index.listing import Listing
from spark_bovw.storage.location import Location

_KEY = ["location", "version"]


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


def _chunked(function: OnBatches, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    yield from function(chunk for table in tables for chunk in chunks(table))


def _journal(
    folder: Location, schema: pa.Schema, function: OnBatches, chunks: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for rows in function(chunks):
        write_part(folder, rows.select(schema.names).cast(schema))
        yield rows
