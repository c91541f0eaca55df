"""duplicates: exact and near copies in an index, or of another index's images."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import FLAT
from spark_bovw.archive.placed import PLACED
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import distinct_images
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.report import galleries
from spark_bovw.stages import copies, neighbours
from spark_bovw.store.answers import DUPLICATES, Answer
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.index import Index
from spark_bovw.store.ownership import claim
from spark_bovw.store.vectors import SHELVED, Shelf, open_finished, shelves_of
from spark_bovw.workflows.restarts import persistently

_SHOWN = pa.unify_schemas([DUPLICATES, PLACED, pa.schema({"members": pa.int64()})])


def find_duplicates(
    location: Location,
    against: Location | None,
    out: Location,
    settings: Settings,
    cluster: Cluster,
) -> Json:
    """Write the table and the page, and return their counts."""
    indexes = [open_finished(each) for each in (location, against) if each]
    if against and indexes[0].folder.root.resolved() == indexes[1].folder.root.resolved():
        raise InputError("--against names the index itself; leave it out")
    claim(out, "duplicates", location, against)
    states = [(each.finished, each.vectors) for each in indexes]
    answer = Answer(out, "duplicates", digest(states, settings.seed))
    return answer.finished() or persistently(partial(_attempt, indexes, answer, settings, cluster))


def _attempt(indexes: list[Index], answer: Answer, settings: Settings, cluster: Cluster) -> Json:
    answer.begin()
    cluster.expect(neighbours.NEAREST * sum(each.folder.ledger().rows for each in indexes))
    with cluster.stage("duplicates"):
        images = [cluster.keep(cluster.produce(_images, shelves_of(i), SHELVED)) for i in indexes]
        if len(indexes) > 1:
            images[1] = cluster.keep(_without_shared(images[1], images[0]))
        sides = [
            (distinct_images(rows, _plainest()), i.settings)
            for rows, i in zip(images, indexes, strict=True)
        ]

        def candidates() -> DataFrame:
            if len(indexes) == 1:
                return neighbours.within(cluster, indexes[0], settings.seed)
            rest = (
                sides[0][0]
                .where(~sql.col("detail").eqNullSafe(FLAT))
                .join(images[1], "hash", "anti")
            )
            return neighbours.across(
                cluster, indexes[0], cluster.keep(rest), indexes[1], images[1], settings.seed
            )

        def verify() -> DataFrame:
            pairs = _step(cluster, answer.step("candidates"), copies.PAIRS, candidates)
            return copies.verified(cluster, pairs, pairs.count(), *sides)

        verdicts = _step(cluster, answer.step("verdicts"), copies.VERDICTS, verify)
        counts = _review(verdicts, answer, settings)
        near = verdicts.where("is_copy")
        if len(indexes) == 1:
            rows = _within(images[0], copies.grouped(cluster, near, counts["near_pairs"], sides[0]))
        else:
            rows = _across(images[0], sides[1][0], near)
        rows = cluster.keep(_marked(rows))
        counts |= _tally(rows)
        tables.write(cluster, rows, counts["images"], answer.table, DUPLICATES, in_parts=True)
        shown = _examples(rows)
    return answer.finish(counts, galleries.duplicates_page(indexes, shown, counts))


def _images(shelf: Shelf) -> list[pa.Table]:
    return [shelf.images()]


def _without_shared(originals: DataFrame, batch: DataFrame) -> DataFrame:
    """A file that is in both indexes must not be called a spare copy of itself."""
    if shared := originals.join(batch, "location", "semi").count():
        log.warning("files in both indexes, which are not taken for originals: %s", f"{shared:,}")
    return originals.join(batch, "location", "anti")


def _plainest() -> Column:
    """Of exact copies, `a.jpg` comes before `a (1).jpg`."""
    return sql.struct(sql.length("image_id"), "image_id")


def _step(
    cluster: Cluster, table: Location, schema: pa.Schema, make: Callable[[], DataFrame]
) -> DataFrame:
    """Kept on storage, for a job that is killed."""
    if not (table / SUCCESS).stat():
        with cluster.scope():
            rows = cluster.keep(make())
            tables.write(cluster, rows, rows.count(), table, schema, in_parts=True)
    return cluster.keep(tables.read(cluster, table, schema))


def _review(verdicts: DataFrame, answer: Answer, settings: Settings) -> Json:
    is_copy = sql.col("is_copy")
    counts = verdicts.agg(sql.count("*"), tables.count_of(is_copy), sql.count(is_copy))
    pairs, near, compared = counts.collect()[0]
    if unread := pairs - compared:
        answer.step("verdicts").delete()  # The images may be back by the next call.
        message = (
            f"{unread:,} of {pairs:,} pairs could not be compared, as their images are gone or "
            "have changed; run spark-bovw index again"
        )
        if unread > settings.ingest.max_rejected_fraction * pairs:
            raise InputError(message)
        log.warning("%s", message)
    return {"compared": compared, "unread": unread, "near_pairs": near}


def _within(images: DataFrame, grouped: DataFrame) -> DataFrame:
    rows = images.join(grouped, "hash", "left").withColumn("best", sql.coalesce("best", "hash"))
    return rows.withColumn("may_stay", sql.col("best") == sql.col("hash"))


def _across(images: DataFrame, originals: DataFrame, near: DataFrame) -> DataFrame:
    """Each image joins one original: its exact twin, or else the largest file that it copies."""
    sizes = originals.select(sql.col("hash").alias("right"), sql.col("size").alias("bytes"))
    matches = near.join(sizes, "right").groupBy(sql.col("left").alias("hash"))
    best = matches.agg(sql.max_by("right", sql.struct("bytes", "right")).alias("best"))
    twins = originals.select("hash", sql.col("hash").alias("best"))
    found = images.join(best.union(twins), "hash").withColumn("may_stay", sql.lit(False))
    kept = originals.withColumns({"best": sql.col("hash"), "may_stay": sql.lit(True)})
    return found.unionByName(kept)


def _marked(rows: DataFrame) -> DataFrame:
    """From rows with the hash of their group's `best`, and whether they `may_stay`."""
    group = Window.partitionBy("best")
    in_order = group.orderBy(sql.desc("may_stay"), _plainest())
    columns = {
        "members": sql.count("*").over(group),
        "place": sql.row_number().over(in_order),
        "group": sql.first("image_id").over(in_order),
        "exact": sql.count("*").over(Window.partitionBy("best", "hash")) > 1,
    }
    return rows.withColumns(columns).where("members > 1").withColumn("keep", sql.col("place") == 1)


def _tally(rows: DataFrame) -> Json:
    counts = rows.agg(
        sql.count("*").alias("images"),
        tables.count_of(sql.col("keep")).alias("groups"),
        sql.coalesce(sql.sum(sql.when(~sql.col("keep"), sql.col("size"))), sql.lit(0)).alias(
            "spare_bytes"
        ),
    )
    return counts.collect()[0].asDict()


def _examples(rows: DataFrame) -> pa.Table:
    """The first images of the largest groups."""
    order = sql.desc("members"), sql.col("best")
    largest = rows.where("keep").orderBy(*order).limit(galleries.GROUPS).select("best")
    few = rows.where(sql.col("place") <= galleries.PER_GROUP).join(largest, "best", "semi")
    return tables.collect(few.orderBy(*order, "place"), _SHOWN)
