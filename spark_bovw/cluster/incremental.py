"""Giving each entry a result, and working only on those whose result is not known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import IGNORED, OK, chunks
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.ledgers import LedgerTable
from spark_bovw.cluster.listing import Listing
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.common.storage import Location
from spark_bovw.store.inventory import READING_ORDER
from spark_bovw.store.ledger import VERDICT, write_part

_KEY = ["location", "version"]


def value(name: str) -> Column:
    """A ledger's column, as the rules of `store.ledger` take it."""
    if name == "top_labels":
        return sql.size(name)
    is_text = name in ("reason", "detail", "levels")
    return sql.coalesce(name, sql.lit("")) if is_text else sql.col(name)


def listed_entries(listing: Listing, table: LedgerTable, is_current: Column) -> DataFrame:
    """Every entry. A container is opened only if it has changed, or some entry needs work."""
    if not (listing.has_containers and table.ledger.parts):
        return listing.entries()
    current = table.rows.where(is_current)
    whole = current.groupBy("source").agg((sql.count("*") == sql.max("siblings")).alias("whole"))
    known = current.join(whole.where("whole"), "source", "semi")
    known = known.drop("label").withColumn("should_be_image", sql.col("status") != IGNORED)
    return listing.entries(tables.conform(known, FOUND))


@dataclass(frozen=True)
class Backlog:
    known: DataFrame | None
    """The entries that keep a known result."""
    pending: DataFrame
    chunks: int
    """About how many the pending entries make."""
    has_images: bool


def backlog(
    cluster: Cluster,
    entries: DataFrame,
    known: Sequence[DataFrame],
    results: Sequence[str],
    is_current: Column,
    *,
    wanted: DataFrame | None = None,
    preferred: Column | None = None,
) -> Backlog:
    """Match entries with the `results` columns of known rows for the same version of their file.

    An entry that is not `wanted` is never worked on, and keeps even a result that is not current.
    """
    is_wanted = sql.lit(True)
    if wanted is not None and wanted is not entries:
        entries = entries.join(
            wanted.select("image_id", is_wanted.alias("wanted")), "image_id", "left"
        )
        is_wanted = sql.col("wanted").isNotNull()
    if known:
        rows = reduce(DataFrame.unionByName, known)
        result = sql.struct(is_current.alias("is_current"), *results, *VERDICT.names)
        merit = sql.struct(is_current, is_current if preferred is None else preferred)
        best = rows.groupBy(_KEY).agg(sql.max_by(result, merit).alias("known"))
        joined = cluster.keep(entries.join(best, _KEY, "left"))
        # What a folder's listing passed over is an image, or a loss, once a manifest names it.
        is_named_now = (
            sql.col("declared") & (sql.col("status") == OK) & (sql.col("known.status") == IGNORED)
        )
        is_done = sql.col("known.is_current").eqNullSafe(True) & ~is_named_now.eqNullSafe(True)
        pending = joined.where(is_wanted & ~is_done).drop("known")
        kept = joined.where(sql.col("known").isNotNull() & (is_done | ~is_wanted))
        kept = kept.drop(*results, *VERDICT.names).select("*", "known.*")
    else:
        kept, pending = None, cluster.keep(entries.where(is_wanted))
    is_image = (sql.col("status") != IGNORED) & sql.col("should_be_image")
    count, images = pending.agg(tables.chunks_of_work(), tables.count_of(is_image)).collect()[0]
    return Backlog(kept, pending, count, bool(images))


def in_chunks(
    cluster: Cluster, function: OnTables, entries: DataFrame, count: int, schema: pa.Schema
) -> DataFrame:
    """The function takes a task's cached entries as chunks, in the order that reads fastest."""
    dealt = tables.spread(entries, cluster.task_count(count), *READING_ORDER)
    return cluster.apply(partial(_chunked, function), dealt, schema)


def journalled(table: LedgerTable, function: OnTables) -> OnTables:
    """Also keep each table that the function gives, for a job that is killed."""
    return partial(_journal, table.ledger.journal, table.schema, function)


def completed(
    cluster: Cluster, work: Backlog, do: Callable[[DataFrame, int], DataFrame], schema: pa.Schema
) -> DataFrame:
    """All rows, cached, with `is_new` for those that `do` has made from the pending entries."""
    frames = [] if work.known is None else [(work.known, False)]
    if work.chunks or not frames:
        frames.append((do(work.pending, work.chunks), True))
    marked = (tables.conform(f, schema).withColumn("is_new", sql.lit(new)) for f, new in frames)
    return cluster.settle(reduce(DataFrame.union, marked))


def _chunked(function: OnTables, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    yield from function(chunk for table in tables for chunk in chunks(table))


def _journal(
    folder: Location, schema: pa.Schema, function: OnTables, chunks: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for rows in function(chunks):
        write_part(folder, rows.select(schema.names).cast(schema))
        yield rows
