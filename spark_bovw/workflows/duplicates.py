"""duplicates: the related images in an index, or those of another index's; and which are spare."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import FLAT
from spark_bovw.archive.presence import stamp_of
from spark_bovw.archive.spreadsheet import MAX_ROWS
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import distinct_images
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.stores.base import THREADS
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.report import duplicates as report
from spark_bovw.stages import copies, groups, neighbours
from spark_bovw.store.answers import DUPLICATES, Answer
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.index import Index
from spark_bovw.store.named_files import remove_named, write_named
from spark_bovw.store.ownership import claim
from spark_bovw.store.tables import read_batches
from spark_bovw.store.vectors import SIGNED, Shelf, open_finished, shelves_of
from spark_bovw.workflows.restarts import persistently

CSV = "duplicates.csv"
_SHOWN = pa.schema([*groups.JUDGED, ("members", pa.int64()), ("freed", pa.int64())])


def find_duplicates(
    location: Location,
    against: Location | None,
    out: Location,
    settings: Settings,
    cluster: Cluster,
) -> Json:
    """Write the table, the CSV file and the page, and return their counts."""
    indexes = [open_finished(each) for each in (location, against) if each]
    if against and indexes[0].folder.root.resolved() == indexes[1].folder.root.resolved():
        raise InputError("--against names the index itself; leave it out")
    claim(out, "duplicates", location, against)
    states = [(each.finished, each.vectors) for each in indexes]
    answer = Answer(out, "duplicates", digest(states, settings.seed, DUPLICATES.names))
    if (counts := answer.finished()) and _has_its_files(answer.table):
        if not (out / CSV).stat():
            _write_csv(answer, counts)
        return counts
    return persistently(partial(_attempt, indexes, answer, settings.seed, cluster))


def _has_its_files(table: Location) -> bool:
    """An answer stands only while its files do: a kept one may have been deleted since."""
    with ThreadPoolExecutor(THREADS) as pool:
        return all(
            [*pool.map(stamp_of, rows["location"].to_pylist())] == rows["stamp"].to_pylist()
            for rows in read_batches(table, ["location", "stamp"])
        )


def _attempt(indexes: list[Index], answer: Answer, seed: int, cluster: Cluster) -> Json:
    answer.begin()
    remove_named(answer.out / CSV)
    cluster.expect(neighbours.NEAREST * sum(each.folder.ledger().rows for each in indexes))
    with cluster.stage("duplicates"):
        files = [_files(cluster, each, is_reference=bool(n)) for n, each in enumerate(indexes)]
        if len(indexes) > 1:
            files[1] = cluster.keep(_without_shared(files[1], files[0]))
        verdicts = _verdicts(cluster, indexes, files, answer, seed)
        counts, related = _review(verdicts, answer), verdicts.where("is_related")
        if len(indexes) == 1:
            met = groups.meetings_within(cluster, files[0], related)
        else:
            met = groups.meetings_across(files[0], files[1], related)
        sides = [each.settings for each in indexes]
        present = groups.present(cluster, met, sides)
        total, gone = _count_gone(present)
        rows = cluster.keep(groups.judged(cluster, present, total, sides))
        counts |= _tally(rows) | {"unread": counts["unread"] + gone}
        tables.write(cluster, rows, counts["images"], answer.table, DUPLICATES, in_parts=True)
        shown = _examples(cluster, rows)
    _write_csv(answer, counts)
    return answer.finish(counts, report.duplicates_page(indexes, shown, counts))


def _files(cluster: Cluster, index: Index, *, is_reference: bool) -> DataFrame:
    rows = cluster.produce(_images, shelves_of(index), SIGNED)
    return cluster.keep(rows.withColumn("is_reference", sql.lit(is_reference)))


def _images(shelf: Shelf) -> list[pa.Table]:
    return [shelf.images(SIGNED.names)]


def _without_shared(originals: DataFrame, batch: DataFrame) -> DataFrame:
    """A file that is in both indexes must not be called a spare copy of itself."""
    if shared := originals.join(batch, "location", "semi").count():
        log.warning("files in both indexes, which are not taken for originals: %s", f"{shared:,}")
    return originals.join(batch, "location", "anti")


def _verdicts(
    cluster: Cluster, indexes: list[Index], files: list[DataFrame], answer: Answer, seed: int
) -> DataFrame:
    """Rows of `VERDICTS`, for the pairs whose vectors or signatures are near."""
    sides = [(distinct_images(rows), i.settings) for rows, i in zip(files, indexes, strict=True)]

    def candidates() -> DataFrame:
        pictures = [rows.where(~sql.col("detail").eqNullSafe(FLAT)) for rows, _ in sides]
        if len(indexes) == 1:
            return neighbours.within(cluster, indexes[0], cluster.keep(pictures[0]), seed)
        new, known = cluster.keep(pictures[0].join(files[1], "hash", "anti")), pictures[1]
        return neighbours.across(cluster, indexes[0], new, indexes[1], cluster.keep(known), seed)

    def verify() -> DataFrame:
        pairs = _step(cluster, answer.step("candidates"), copies.PAIRS, candidates)
        return copies.verified(cluster, pairs, pairs.count(), *sides)

    return _step(cluster, answer.step("verdicts"), copies.VERDICTS, verify)


def _step(
    cluster: Cluster, table: Location, schema: pa.Schema, make: Callable[[], DataFrame]
) -> DataFrame:
    """Kept on storage, for a job that is killed."""
    if not (table / SUCCESS).stat():
        with cluster.scope():
            rows = cluster.keep(make())
            tables.write(cluster, rows, rows.count(), table, schema, in_parts=True)
    return cluster.keep(tables.read(cluster, table, schema))


def _review(verdicts: DataFrame, answer: Answer) -> Json:
    is_related = sql.col("is_related")
    counts = verdicts.agg(sql.count("*"), tables.count_of(is_related), sql.count(is_related))
    pairs, near, compared = counts.collect()[0]
    if unread := pairs - compared:
        answer.step("verdicts").delete()  # The images may be back by the next call.
        message = (
            f"{unread:,} of {pairs:,} pairs could not be compared, as their images are gone or "
            "have changed; run spark-bovw index again"
        )
        if not compared:
            raise InputError(message)
        log.warning("%s", message)
    return {"compared": compared, "unread": unread, "near_pairs": near}


def _count_gone(present: DataFrame) -> tuple[int, int]:
    """The number of files, and of those that are gone."""
    gone = sql.when(sql.col("stamp").isNull(), sql.col("location"))
    total, count, example = present.agg(sql.count("*"), sql.count(gone), sql.min(gone)).collect()[0]
    if count:
        log.warning(
            "files that are gone or have changed, and are left out: %s, such as %s; run "
            "spark-bovw index again",
            f"{count:,}",
            example,
        )
    return total, count


def _tally(rows: DataFrame) -> Json:
    counts = rows.agg(
        sql.count("*").alias("images"),
        tables.count_of(sql.col("kind") == ORIGINAL).alias("groups"),
        tables.count_of(~sql.col("keep")).alias("spare"),
        sql.expr("coalesce(sum(if(keep, 0, bytes)), 0)").alias("spare_bytes"),
    )
    return counts.collect()[0].asDict()


def _examples(cluster: Cluster, rows: DataFrame) -> pa.Table:
    """The groups that fit on the page, with those that free the most first."""
    group = Window.partitionBy("group")
    in_order = group.orderBy(sql.col("kind") != ORIGINAL, sql.desc("keep"), "image_id")
    columns = {
        "members": sql.count("*").over(group),
        "freed": sql.sum(sql.expr("if(keep, 0, bytes)")).over(group),
        "place": sql.row_number().over(in_order),
    }
    rows, order = cluster.keep(rows.withColumns(columns)), [sql.desc("freed"), sql.col("group")]
    firsts = rows.where("place = 1").orderBy(*order).limit(report.PAGE_IMAGES)
    names = report.groups_that_fit(r.asDict() for r in firsts.select("group", "members").collect())
    chosen = cluster.frame(pa.table({"group": pa.array(names, pa.string())}))
    is_shown = (sql.col("members") <= report.PAGE_IMAGES) | (
        sql.col("place") <= report.OF_A_HUGE_GROUP
    )
    shown = rows.where(is_shown).join(chosen, "group", "semi")
    return tables.collect(shown.orderBy(*order, "place"), _SHOWN)


def _write_csv(answer: Answer, counts: Json) -> None:
    if counts["images"] > MAX_ROWS:
        log.warning("%s is not written, as a spreadsheet holds only %s rows", CSV, f"{MAX_ROWS:,}")
        return
    write_named(answer.out / CSV, report.duplicates_csv(read_batches(answer.table), answer.out))
