"""extract: store a bounded sample of descriptors, for the channels that need a dictionary."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import cut
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine.base import Engine
from spark_bovw.engine.files import by_chunk
from spark_bovw.engine.table import Table
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.descriptors import write_descriptors
from spark_bovw.index.folder import Learned
from spark_bovw.index.sampling import distinct_images, seeded_sample
from spark_bovw.learning.vocabulary.sampling import sample_image
from spark_bovw.storage.location import Location

IMAGES = "images.parquet"


def choose_images(images: Table, settings: Settings) -> pa.Table:
    chosen = seeded_sample(images.conform(READABLE), settings.extract.images, settings.seed)
    return in_reading_order(chosen.collect(READABLE))


def still_fair(
    vocabulary: Mapping[str, Learned], training: Table, tests: Table, wanted: int
) -> list[str]:
    """The dictionaries that saw no test image, and at least half the `wanted` training images."""
    if not vocabulary:
        return []
    names = np.repeat([*vocabulary], [len(each.seen) for each in vocabulary.values()])
    hashes = np.concatenate([each.seen for each in vocabulary.values()]).astype(str)
    seen = pa.table(
        {"channel": pa.array(names, pa.string()), "hash": pa.array(hashes, pa.string())}
    )
    splits = training.select("hash", trains="true").union(tests.select("hash", trains="false"))
    found = (
        training.engine.table(seen)
        .join(splits, "hash")
        .group_by("channel", "hash", trains="max(trains)")
    )
    counts = found.group_by("channel", is_fair="min(trains)", count="count(*)").rows()
    return [name for name, is_fair, count in counts if is_fair and 2 * count >= wanted]


def run(
    engine: Engine,
    chosen: pa.Table,
    describer: Describer,
    channels: Collection[str],
    settings: Settings,
    folder: Location,
) -> Json:
    learners = settings.only(channels).learners
    partitions = cut(chosen, settings.extract.partition_starts(len(chosen))) if learners else []
    files = [folder / f"sample-{number:04}.parquet" for number in range(len(partitions))]
    quota = settings.extract.sample_size // len(chosen)
    task = partial(_sample, describer, learners, quota, settings.seed)
    sizes: Counter[str] = Counter()
    for counts in engine.map(task, list(zip(files, partitions, strict=True))) if partitions else ():
        sizes.update(counts)
    (folder / IMAGES).write_table(chosen)
    facts = {"images": len(chosen), "descriptors": dict(sizes), "shards": [f.name for f in files]}
    return facts | {"channels": list(channels)}


def keep_all(images: Table, chunks: int, describer: Describer) -> None:
    """Store every descriptor of every image, if the settings ask for that."""
    if describer.kept:
        rows = distinct_images(images.conform(READABLE)).cache()
        by_chunk(partial(_keep, describer), rows, chunks, READABLE).rows()


def _sample(
    describer: Describer,
    channels: Collection[str],
    quota: int,
    seed: int,
    partition: tuple[Location, pa.Table],
) -> dict[str, int]:
    file, rows = partition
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
