"""extract: store a bounded sample of descriptors, for the channels that need a dictionary."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import cut
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import distinct_images, seeded_sample
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.vocabulary.sampling import sample_image
from spark_bovw.store.describer import READABLE, Describer
from spark_bovw.store.descriptors import write_descriptors
from spark_bovw.store.index import Learned
from spark_bovw.store.inventory import in_reading_order

IMAGES = "images.parquet"


def choose_images(images: DataFrame, settings: Settings) -> pa.Table:
    chosen = seeded_sample(tables.conform(images, READABLE), settings.extract.images, settings.seed)
    return in_reading_order(tables.collect(chosen, READABLE))


def still_fair(
    cluster: Cluster,
    vocabulary: Mapping[str, Learned],
    training: DataFrame,
    tests: DataFrame,
    chosen: pa.Table,
) -> list[str]:
    """The dictionaries that saw no test image, and at least half as many training ones as now."""
    if not vocabulary:
        return []
    names = np.repeat([*vocabulary], [len(each.seen) for each in vocabulary.values()])
    hashes = np.concatenate([each.seen for each in vocabulary.values()]).astype(str)
    seen = cluster.frame(
        pa.table({"channel": pa.array(names, pa.string()), "hash": pa.array(hashes, pa.string())})
    )
    sides = training.select("hash", sql.lit(True).alias("trains")).union(
        tests.select("hash", sql.lit(False))
    )
    found = (
        seen.join(sides, "hash").groupBy("channel", "hash").agg(sql.max("trains").alias("trains"))
    )
    counts = found.groupBy("channel").agg(sql.min("trains"), sql.count("*")).collect()
    return [name for name, is_fair, count in counts if is_fair and 2 * count >= len(chosen)]


def run(
    cluster: Cluster,
    chosen: pa.Table,
    describer: Describer,
    channels: Collection[str],
    settings: Settings,
    folder: Location,
) -> Json:
    learners = settings.only(channels).learners
    shards = cut(chosen, settings.extract.shard_starts(len(chosen))) if learners else []
    files = [folder / f"sample-{number:04}.parquet" for number in range(len(shards))]
    quota = settings.extract.sample_size // len(chosen)
    task = partial(_sample, describer, learners, quota, settings.seed)
    sizes: Counter[str] = Counter()
    for counts in cluster.map(task, list(zip(files, shards, strict=True))) if shards else ():
        sizes.update(counts)
    (folder / IMAGES).write_table(chosen)
    facts = {"images": len(chosen), "descriptors": dict(sizes), "shards": [f.name for f in files]}
    return facts | {"channels": list(channels)}


def keep_all(cluster: Cluster, images: DataFrame, chunks: int, describer: Describer) -> None:
    """Store every descriptor of every image, if the settings ask for that."""
    if describer.kept:
        rows = cluster.keep(distinct_images(tables.conform(images, READABLE)))
        tables.by_chunk(cluster, partial(_keep, describer), rows, chunks, READABLE).collect()


def _sample(
    describer: Describer,
    channels: Collection[str],
    quota: int,
    seed: int,
    shard: tuple[Location, pa.Table],
) -> dict[str, int]:
    file, rows = shard
    images = zip(rows["hash"].to_pylist(), describer(channels, rows), strict=True)
    sample = {name: sample_image(features, quota, seed, name) for name, features in images}
    write_descriptors(file, sample.items())
    names = describer.recipe.only(channels).used_descriptors
    return {name: sum(len(features[name]) for features in sample.values()) for name in names}


def _keep(describer: Describer, chunks: Iterator[pa.Table]) -> list[pa.Table]:
    with describer.reader() as reader:
        for chunk in chunks:
            list(describer.through(reader, (), in_reading_order(chunk)))
    return []
