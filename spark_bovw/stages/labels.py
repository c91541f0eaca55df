"""labels: what an archive says of its entries, with any label tables laid over that."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import IGNORED, SCHEMA, from_table, to_table
from spark_bovw.archive.layout import Layout, witnesses
from spark_bovw.archive.options import IngestOptions
from spark_bovw.cluster import tables
from spark_bovw.cluster.listing import Listing
from spark_bovw.common.types import Json
from spark_bovw.store.tables import with_columns

CHANGES = ("relabelled", "newly_labelled", "added", "unchanged", "missing")


def of_archive(listing: Listing) -> DataFrame:
    """Rows of `FOUND`, with their labels and splits."""
    cluster, entries, layout = listing.cluster, listing.entries(), Layout()
    if not listing.archive.is_manifest:
        shown = tables.collect(cluster.apply(_witnesses, entries, SCHEMA), SCHEMA)
        layout = Layout.of(list(from_table(shown)))
    return cluster.apply(partial(_labelled, layout, listing.options), entries, FOUND)


def overlaid(entries: DataFrame, label_tables: Sequence[Listing]) -> tuple[DataFrame, Json]:
    """Later tables win, and add the images that the archive lacks. Also gives what changed.

    Each row gains `change`: one of `CHANGES`, or null where no table names it.
    """
    whole = sql.struct(*FOUND.names)
    numbered = (
        of_archive(table).select("location", whole.alias("stated"), sql.lit(n).alias("table"))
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


def _witnesses(entries: Iterator[pa.Table]) -> Iterator[pa.Table]:
    yield to_table(witnesses(chain.from_iterable(map(from_table, entries))))


def _labelled(
    layout: Layout, options: IngestOptions, entries: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for table in entries:
        found = [layout.labelled(entry, options) for entry in from_table(table)]
        yield with_columns(table, label=[e.label for e in found], split=[e.split for e in found])
