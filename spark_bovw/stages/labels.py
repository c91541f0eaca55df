"""labels: what an archive says of its entries, with any label tables laid over that."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import IGNORED, OK, SCHEMA, Entry, from_table, to_table
from spark_bovw.archive.inspection import Reading, layout_of
from spark_bovw.archive.layout import Layout
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.archive.sidecars import Sidecars
from spark_bovw.archive.witnesses import witnesses
from spark_bovw.cluster import tables
from spark_bovw.cluster.listing import Listing
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.store.tables import with_columns

CHANGES = ("relabelled", "newly_labelled", "added", "unchanged", "missing")

_SHOWN, _FILES_PER_TASK = 10_000, 10_000


def of_archive(
    listing: Listing, layout: Layout | None = None, *, is_overlaid: bool = False
) -> tuple[DataFrame, Layout]:
    """Rows of `FOUND`, with their labels and splits. The layout is found, unless it is given."""
    cluster, archive, options = listing.cluster, listing.archive, listing.options
    entries = _with_sidecars(listing) if listing.has_sidecars else listing.entries()
    if layout is None and not archive.is_manifest:
        shown = tables.collect(cluster.apply(_witnesses, entries, SCHEMA), SCHEMA)
        layout = layout_of(archive, witnesses(from_table(shown)), options, is_overlaid=is_overlaid)
    layout = layout or Layout()
    entries = cluster.apply(partial(_labelled, layout, options), entries, FOUND)
    if layout.tables:
        beside = Listing(cluster, archive.beside(layout.tables), options)
        entries = overlaid(entries, [beside])[0].drop("change")
    return entries, layout


def reading_of(listing: Listing, layout: Layout, entries: DataFrame) -> Reading:
    """What `inspect` says, of an archive that is too large for it."""
    images = entries.where((sql.col("status") == OK) & sql.col("should_be_image"))
    counts = images.groupBy("split", "label").count().orderBy("label", "split").limit(_SHOWN)
    found = {(side, label): count for side, label, count in counts.collect()}
    return Reading(listing.archive, layout, listing.options, found)


def overlaid(entries: DataFrame, label_tables: Sequence[Listing]) -> tuple[DataFrame, Json]:
    """Later tables win, and add the images that the archive lacks. Also gives what changed.

    Each row gains `change`: one of `CHANGES`, or null where no table names it.
    """
    whole = sql.struct(*FOUND.names)
    numbered = (
        _as_stated(table).select("location", whole.alias("stated"), sql.lit(n).alias("table"))
        for n, table in enumerate(label_tables)
    )
    stated = reduce(DataFrame.union, numbered).groupBy("location")
    both = entries.select("location", whole.alias("own")).join(
        stated.agg(sql.max_by("stated", "table").alias("stated")), "location", "full"
    )
    own, new = sql.col("own"), sql.col("stated")
    change = (
        sql.when(new.isNull(), None)
        .when(new["reason"] == "missing", "missing")
        .when(own.isNull(), "added")
        .when(own["label"].isNull(), "newly_labelled")
        .when(own["label"] != new["label"], "relabelled")
        .otherwise("unchanged")
    )
    entry = sql.when(own.isNull() | (new.isNotNull() & (own["status"] == IGNORED)), new).otherwise(
        own
    )
    columns = [
        (sql.coalesce(new[n], own[n]) if n in ("label", "split", "group") else entry[n]).alias(n)
        for n in FOUND.names
    ]
    rows = label_tables[0].cluster.keep(both.select(*columns, change.alias("change")))
    found = rows.groupBy("change").agg(sql.count("*"), sql.min("location")).collect()
    counts = {change: count for change, count, _ in found}
    facts: Json = {"label_changes": {name: counts.get(name, 0) for name in CHANGES}}
    facts["missing_example"] = next((row[2] for row in found if row[0] == "missing"), None)
    return rows, facts


def _as_stated(table: Listing) -> DataFrame:
    """No pattern for the archive's own names overrules a table."""
    options = table.options.model_copy(update={"layout": None, "label_pattern": None})
    return table.cluster.apply(partial(_labelled, Layout(), options), table.entries(), FOUND)


def _with_sidecars(listing: Listing) -> DataFrame:
    """Each file meets the others whose names are the same up to their first dot."""
    cluster, key = listing.cluster, sql.regexp_extract("file", r"(?s)^((.*/)?[^./]*)", 1)
    entries, is_loose = listing.entries(), sql.col("member").isNull()
    dealt = entries.where(is_loose).repartition(-(-listing.files // _FILES_PER_TASK), key)
    task = partial(_read_sidecars, listing.archive.base, listing.options)
    return cluster.keep(cluster.apply(task, dealt, FOUND).unionByName(entries.where(~is_loose)))


def _read_sidecars(
    base: Location, options: IngestOptions, entries: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    table = pa.concat_tables([*entries] or [FOUND.empty_table()])
    with Reader(base, options) as reader:
        found = Sidecars(options.label_field, reader.raw).applied(list(from_table(table)))
    yield _with_fields(table, found, "label", "status", "reason")


def _witnesses(entries: Iterator[pa.Table]) -> Iterator[pa.Table]:
    yield to_table(witnesses(chain.from_iterable(map(from_table, entries))))


def _labelled(
    layout: Layout, options: IngestOptions, entries: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for table in entries:
        found = [layout.labelled(entry, options) for entry in from_table(table)]
        yield _with_fields(table, found, "label", "split", "group")


def _with_fields(table: pa.Table, entries: Sequence[Entry], *names: str) -> pa.Table:
    return with_columns(table, **{name: [getattr(e, name) for e in entries] for name in names})
