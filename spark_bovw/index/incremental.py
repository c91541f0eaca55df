"""Working only on the entries whose result is not known, from a ledger or from a journal."""

import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from posixpath import basename

import pyarrow as pa

from spark_bovw.archive.addresses import READING_ORDER
from spark_bovw.archive.entries import (
    CHUNK_IMAGES,
    IGNORED,
    SCHEMA,
    chunks,
    from_table,
    key_of,
    work_of,
)
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, padded, schema_of, values_of, with_columns
from spark_bovw.engine import Engine, OnBatches, Row, Table, count_of
from spark_bovw.engine.removal import paths_below, shared_among_cores
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.census import IS_ACCEPTED, IS_LIKELY_IMAGE
from spark_bovw.index.gcs_times import IS_SAME_OBJECT
from spark_bovw.index.urls import MAY_HAVE_OPTIONS, refuse_secrets
from spark_bovw.index.verdicts import VERDICT
from spark_bovw.storage.location import Location

_HASHED = schema_of("image_id", "found_hash")
# Without a tag from the store, equal size and time show no change only at the same location.
_IS_SAME_VERSION = (
    "version = known_version AND "
    "if(coalesce(known_tag, '') = '', location = known_location, tag = known_tag)"
)
_MAY_BE_SAME = f"NOT is_same AND {IS_ACCEPTED} AND size = known_size AND known_hash IS NOT NULL"
# A file that a folder's listing ignored is accepted or rejected once a manifest names it.
_IS_NAMED_NOW = f"coalesce(declared AND {IS_ACCEPTED} AND known_status = '{IGNORED}', false)"
_IS_UNCHANGED = f"(({_IS_SAME_VERSION}) OR ({IS_SAME_OBJECT}))"


@dataclass(frozen=True)
class Known:
    """Earlier results, and the conditions under which they can be reused."""

    tables: Sequence[Table]
    results: Sequence[str]
    """The columns to copy from an earlier row, besides the verdict and the hash."""
    still_valid_sql: str
    """The SQL condition that an earlier row's result is right under the present settings."""
    hasher: OnBatches | None
    """The function that `hashing` returns, or None if the entries have a `hash` already."""
    preferred: str = "true"


@dataclass(frozen=True)
class Backlog:
    known: Table | None
    """The entries that keep a known result."""
    pending: Table
    chunks: int
    """The approximate number of chunks that the pending entries fill."""
    has_images: bool


def backlog(entries: Table, known: Known | None = None, wanted: Table | None = None) -> Backlog:
    """Match entries with known rows for the same bytes.

    An entry that is not `wanted` is never worked on, and keeps even a result that is not current.
    A new entry whose URL may hold a secret is refused, as all that is worked on gets stored.
    """
    columns = entries.columns
    is_wanted = "true"
    if wanted is not None and wanted is not entries:
        entries = entries.join(wanted.select("image_id", wanted="true"), "image_id", how="left")
        is_wanted = "wanted IS NOT NULL"
    if not (known and known.tables):
        pending = entries.where(is_wanted).select(*columns).cache()
        totals = _totals(pending, "true", urls=count_of(MAY_HAVE_OPTIONS))
        if totals.urls and (known is None or known.hasher):  # An index's URLs are stored already.
            refuse_secrets(pending)
        return _backlog(None, pending, totals)

    results = {name: f"known_{name}" for name in (*known.results, *VERDICT.names, "hash")}
    joined = _with_known(entries, known, list(results))
    is_due = f"({is_wanted} AND ({_IS_NAMED_NOW} OR NOT (is_same AND is_current)))"
    new_urls = count_of(f"known_location IS NULL AND {MAY_HAVE_OPTIONS}")
    totals = _totals(joined, is_due, to_hash=count_of(_MAY_BE_SAME), urls=new_urls)
    if known.hasher and totals.urls:
        refuse_secrets(joined.where("known_location IS NULL"))
    if known.hasher and totals.to_hash:
        joined = _compared_by_hash(joined, known.hasher, totals.to_hash)
        totals = _totals(joined, is_due)

    if "hash" in columns:
        results["hash"] = "coalesce(hash, known_hash)"
    kept = joined.where(f"is_same AND NOT {is_due}").select(*columns, **results)
    return _backlog(kept, joined.where(is_due).select(*columns), totals)


def _compared_by_hash(joined: Table, hasher: OnBatches, count: int) -> Table:
    """Settle `is_same` for the `count` files that have another time or tag, but the same size.

    That is what a copy, a move or a change of permissions leaves.
    """
    to_hash = joined.where(_MAY_BE_SAME).select("image_id", *SCHEMA.names)
    hashes = in_chunks(hasher, to_hash, math.ceil(count / CHUNK_IMAGES), _HASHED)
    is_same = "is_same OR coalesce(found_hash = known_hash, false)"
    return joined.join(hashes, "image_id", how="left").with_columns(is_same=is_same).cache()


def hashing(base: Location, options: IngestOptions) -> OnBatches:
    return partial(_hashed, base, options)


def in_chunks(function: OnBatches, entries: Table, count: int, schema: pa.Schema) -> Table:
    """Apply a function to cached entries in tasks. It gets them as chunks, in reading order."""
    shared = entries.in_ranges(entries.engine.task_count(count), *READING_ORDER)
    return shared.apply(partial(_chunked, function), schema)


def completed(work: Backlog, do: Callable[[Table, int], Table], schema: pa.Schema) -> Table:
    """All rows, cached, with `is_new` for those that `do` has made from the pending entries."""
    tables = []
    if work.known is not None:
        tables.append(work.known.conform(schema).with_columns(is_new="false"))
    if work.chunks or not tables:
        tables.append(do(work.pending, work.chunks).conform(schema).with_columns(is_new="true"))
    return Table.union(*tables).cache()


def journalled(journal: Location, schema: pa.Schema, function: OnBatches) -> OnBatches:
    """Wrap a function so that it also saves each result, from which a killed job can resume."""
    return partial(_journal, journal, schema, function)


def journal_rows(engine: Engine, journal: Location, schema: pa.Schema) -> list[Table]:
    """Return the rows that unfinished jobs saved, as a list of one table or none."""
    if not any(journal.scan()):
        return []
    names = paths_below(engine, journal).pinned()
    names.count()  # List them now, before this job adds its own.
    shared = shared_among_cores(names)
    return [shared.apply(partial(_read_journal, journal, schema), schema)]


def _with_known(entries: Table, known: Known, taken: Sequence[str]) -> Table:
    """Each entry with its best known row, cached."""
    names = (*taken, "location", "version", "tag", "size")
    renamed = {f"known_{name}": f"`{name}`" for name in names}
    rows = Table.union(
        *(
            each.select(
                "image_id",
                is_current=known.still_valid_sql,
                is_preferred=known.preferred,
                **renamed,
            )
            for each in known.tables
        )
    )
    is_same = _IS_UNCHANGED
    if "hash" in entries.columns:  # The entries are an index's rows, with its verdicts.
        is_same = f"status = known_status AND coalesce(hash = known_hash, {is_same})"
    joined = entries.join(rows, "image_id", how="left").with_columns(
        is_same=f"coalesce({is_same}, false)",
        is_current="coalesce(is_current, false)",
    )
    if len(known.tables) > 1 or "segment" not in known.tables[0].columns:  # An id may repeat.
        order = ("is_same DESC", "is_current DESC", "is_preferred DESC")
        joined = joined.first_of_each(["image_id"], *order)
    return joined.cache()


def _totals(entries: Table, is_due: str, **others: str) -> Row:
    return entries.totals(
        rows=count_of(is_due),
        size=f"sum(if({is_due}, size, 0))",
        images=count_of(f"{is_due} AND {IS_LIKELY_IMAGE}"),
        **others,
    )


def _backlog(kept: Table | None, pending: Table, totals: Row) -> Backlog:
    count = math.ceil(work_of(totals.rows, totals.size or 0) / CHUNK_IMAGES)
    return Backlog(kept, pending, min(count, totals.rows), bool(totals.images))


def _chunked(function: OnBatches, tables: Batches) -> Batches:
    yield from function(chunk for table in tables for chunk in chunks(table))


def _hashed(base: Location, options: IngestOptions, work: Batches) -> Batches:
    with Reader(base, options) as reader:
        for chunk in work:
            hashes = [reader.attempt(e, key_of)[1] for e in reader.ahead(from_table(chunk))]
            yield with_columns(chunk, found_hash=hashes)


def _journal(folder: Location, schema: pa.Schema, function: OnBatches, work: Batches) -> Batches:
    for rows in function(work):
        with suppress(FileNotFoundError):  # A job that has finished is removing the folder.
            file = folder / f"part-{uuid.uuid4().hex}.parquet"
            file.write_table(rows.select(schema.names).cast(schema))
        yield rows


def _read_journal(folder: Location, schema: pa.Schema, names: Batches) -> Batches:
    for name in values_of(names, "name"):
        if not basename(name).startswith("part-"):
            continue
        # The images of a lost file are read again.
        with suppress(FileNotFoundError, DamagedFileError):
            yield padded((folder / name).read_table(), schema)
