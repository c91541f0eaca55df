"""labels: what an archive says of its entries, with any label tables laid over that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import chain

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.columns import NOT_SHOWN
from spark_bovw.archive.entries import (
    IGNORED,
    MAYBE_UNTOUCHED,
    OK,
    SCHEMA,
    UNTOUCHED,
    Entry,
    from_table,
    to_table,
)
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
from spark_bovw.errors import InputError
from spark_bovw.store.tables import with_columns

CHANGES = ("relabelled", "newly_labelled", "added", "unchanged", "missing")

_SHOWN, _FILES_PER_TASK = 10_000, 10_000
_MOST_NAMES = 100_000  # of folders or labels that are compared; far more than a model has classes


def of_archive(
    listing: Listing, layout: Layout | None = None, label_tables: Sequence[Listing] = ()
) -> tuple[DataFrame, Layout]:
    """Rows of `FOUND`, with their labels and splits. The layout is found, unless it is given.

    The label tables only bear on the layout here. `overlaid` applies them.
    """
    cluster, archive, options = listing.cluster, listing.archive, listing.options
    entries = _with_sidecars(listing) if listing.has_sidecars else listing.entries()
    if layout is None and not archive.is_manifest:
        shown = tables.collect(cluster.apply(_witnesses, entries, SCHEMA), SCHEMA)
        found = witnesses(from_table(shown))
        layout = layout_of(archive, found, options, is_overlaid=bool(label_tables))
        if label_tables and layout.may_be_overruled(options):
            layout = _under_tables(listing, layout, entries, label_tables)
    layout = layout or Layout()
    entries = cluster.apply(partial(_labelled, layout, options), entries, FOUND)
    if layout.tables:
        beside = Listing(cluster, archive.beside(layout.tables), options)
        entries = overlaid(entries, [beside])[0].select(FOUND.names)
    return entries, layout


def reading_of(listing: Listing, layout: Layout, entries: DataFrame) -> Reading:
    """What `inspect` says, of an archive that is too large for it."""
    images = entries.where((sql.col("status") == OK) & sql.col("should_be_image"))
    counts = images.groupBy("split", "label").count().orderBy("label", "split").limit(_SHOWN)
    found = {(side, label): count for side, label, count in counts.collect()}
    return Reading(listing.archive, layout, listing.options, found)


def overlaid(entries: DataFrame, label_tables: Sequence[Listing]) -> tuple[DataFrame, Json]:
    """Later tables win, and add the images that the archive lacks. Also gives what changed.

    A prediction that nobody touched only labels an image that has no label yet. Each row gains
    `is_overlaid`, which is true if only a table gives it a label.
    """
    is_typed = ~sql.col("detail").eqNullSafe(UNTOUCHED)
    by_person, table = sql.when(is_typed, sql.col("label")), sql.col("table")
    precedence = sql.struct(is_typed, sql.when(is_typed, table).otherwise(-table))
    stated = (
        _stated(label_tables)
        .groupBy("location")
        .agg(
            sql.max_by(sql.struct(*FOUND.names), precedence).alias("stated"),
            sql.min_by("label", "table").alias("first"),
            (sql.min(by_person) != sql.max(by_person)).alias("tables_differ"),
        )
    )
    both = entries.select("location", sql.struct(*FOUND.names).alias("own"))
    both = both.join(stated, "location", "full")
    own, new = sql.col("own"), sql.col("stated")
    gives_way = new["detail"].eqNullSafe(UNTOUCHED) & own["label"].isNotNull()
    differs = (sql.coalesce(own["label"], "first") != new["label"]) | sql.col("tables_differ")
    change = (
        sql.when(new.isNull(), None)
        .when(new["reason"] == "missing", "missing")
        .when(gives_way, sql.when(own["label"] != new["label"], "overruled").otherwise("unchanged"))
        .when(differs & new["detail"].eqNullSafe(MAYBE_UNTOUCHED), "doubtful")
        .when(differs, "relabelled")
        .when(own.isNull(), "added")
        .when(own["label"].isNull(), "newly_labelled")
        .otherwise("unchanged")
    )
    is_new = own.isNull() | (new.isNotNull() & (own["status"] == IGNORED))
    entry = sql.when(is_new, new).otherwise(own)
    columns = {name: entry[name] for name in FOUND.names}
    columns |= {name: sql.coalesce(new[name], own[name]) for name in ("label", "split", "group")}
    columns["label"] = sql.when(gives_way, own["label"]).otherwise(columns["label"])
    columns["detail"] = sql.when(~entry["detail"].isin(UNTOUCHED, MAYBE_UNTOUCHED), entry["detail"])
    columns |= {"change": change, "is_overlaid": new.isNotNull() & own["label"].isNull()}
    rows = label_tables[0].cluster.keep(both.select([c.alias(n) for n, c in columns.items()]))
    return rows, _changes(rows)


def _changes(rows: DataFrame) -> Json:
    found = rows.groupBy("change").agg(sql.count("*"), sql.min("location")).collect()
    counts, examples = Counter({r[0]: r[1] for r in found}), {r[0]: r[2] for r in found}
    if counts["doubtful"]:
        raise InputError(
            f"--labels has predictions that differ from known labels ({counts['doubtful']:,}, such "
            f"as {examples['doubtful']}), but {NOT_SHOWN}"
        )
    counts["unchanged"] += counts["overruled"]
    return {
        "label_changes": {name: counts[name] for name in CHANGES},
        "missing_example": examples.get("missing"),
        "overruled_predictions": counts["overruled"],
    }


def _under_tables(
    listing: Listing, layout: Layout, entries: DataFrame, label_tables: Sequence[Listing]
) -> Layout:
    cluster, stated = listing.cluster, _stated(label_tables)
    own = cluster.apply(partial(_labelled, layout, listing.options), entries, FOUND)
    own = cluster.keep(
        own.where("should_be_image and label is not null").select("location", "label")
    )
    if own.join(stated, "location", "semi").isEmpty():
        return layout
    names, labels = (
        [row[0] for row in each.select("label").distinct().limit(_MOST_NAMES).collect()]
        for each in (own, stated)
    )
    return layout.under_tables(names, labels)


def _stated(label_tables: Sequence[Listing]) -> DataFrame:
    """The tables' rows, each with the number of its `table`."""
    frames = (
        each.cluster.apply(
            partial(_labelled, Layout(), each.options.for_tables), each.entries(), FOUND
        ).withColumn("table", sql.lit(number))
        for number, each in enumerate(label_tables)
    )
    return reduce(DataFrame.union, frames)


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
