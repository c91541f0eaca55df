"""Seeded samples of DataFrames. A row's chance depends on its own name, not on its place."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import IGNORED
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.tables import count_of
from spark_bovw.common.console import log
from spark_bovw.learning.splitting import FIRST_FEW, sample_priority
from spark_bovw.store.vectors import Sample, Shelf, quotas


def seeded_order(name: str, seed: int) -> Column:
    """The twin of `randomness.seeded_order`."""
    return sql.sha2(sql.concat(sql.lit(f"{seed}:"), sql.col(name)), 256)


def distinct_images(images: DataFrame, order: Column | str = "image_id") -> DataFrame:
    """Of each set of exact copies, the first."""
    first = sql.min_by(sql.struct(*images.columns), order).alias("first")
    return images.groupBy("hash").agg(first).select("first.*")


def seeded_sample(images: DataFrame, count: int, seed: int) -> DataFrame:
    """At most `count` distinct images, chosen by their content."""
    return distinct_images(images).orderBy(seeded_order("hash", seed)).limit(count)


def shelf_sample(cluster: Cluster, shelves: Sequence[Shelf], count: int, seed: int) -> Sample:
    """About `count` of an index's images, with their vectors."""
    return Sample.join(cluster.map(partial(_from_shelf, seed), quotas(shelves, count)))


def _from_shelf(seed: int, quota: tuple[Shelf, int]) -> Sample:
    return quota[0].whole().thinned(quota[1], seed)


def stratified(frame: DataFrame, strata: list[str], key: Column, count: int) -> DataFrame:
    """At most `count` rows: the first few of each stratum, and then each in proportion."""
    stratum = Window.partitionBy(*strata)
    rank = sql.row_number().over(stratum.orderBy(key, "image_id")) - 1
    share = sample_priority(rank, sql.count("*").over(stratum))
    ranked = frame.withColumn(
        "priority", sql.when(rank < FIRST_FEW, rank - FIRST_FEW).otherwise(share)
    )
    return ranked.orderBy("priority", key, "image_id").limit(count).drop("priority")


def within_limit(entries: DataFrame, limit: int | None, seed: int) -> DataFrame:
    """For `ingest.limit`: a sample of the likely images, stratified by label and split."""
    if limit is None:
        return entries
    is_likely = (sql.col("status") != IGNORED) & sql.col("should_be_image")
    count, likely = entries.agg(sql.count("*"), count_of(is_likely)).collect()[0]
    if count <= limit:
        return entries
    count = likely or count
    log.info("ingest.limit: taking %s of %s images", f"{min(limit, count):,}", f"{count:,}")
    key = sql.xxhash64(sql.lit(seed), "image_id")
    return stratified(
        entries.where(is_likely) if likely else entries, ["label", "split"], key, limit
    )
