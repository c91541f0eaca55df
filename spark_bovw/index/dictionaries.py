"""extract and dictionaries: store a bounded sample of descriptors, and learn the words from it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import cut
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, by_chunk
from spark_bovw.engine.checkpoints import StageRecord
from spark_bovw.index.describer import TO_DESCRIBE, Describer, read_descriptors, write_descriptors
from spark_bovw.index.folder import Learned, Snapshot, hashes_array
from spark_bovw.index.sampling import distinct_images, seeded_sample
from spark_bovw.learning.encoding import ImageFeatures, join
from spark_bovw.learning.vocabulary.examples import deal_folds
from spark_bovw.learning.vocabulary.fitting import learn_dictionaries, sample_image
from spark_bovw.learning.vocabulary.whole_images import with_image_statistics
from spark_bovw.storage.location import Location
from spark_bovw.vision.signature import as_rows, glance, signature

_IMAGES = "images.parquet"
_LEAST_SHARD_IMAGES = 32  # Fewer would take less time than starting their task.


@dataclass(frozen=True, kw_only=True)
class Extracted(StageRecord):
    images: int = 0
    descriptors: dict[str, int] = field(default_factory=dict)
    """The size of the sample of each kind of descriptor."""
    shards: list[str] = field(default_factory=list)
    """The names of the sample's files."""
    channels: list[str] = field(default_factory=list)
    """The channels whose dictionaries are to be learned."""


@dataclass(frozen=True, kw_only=True)
class LearnedDictionaries(StageRecord):
    rounds: int = 0
    result: str = ""
    """The name of the index's file that holds them."""


def choose_images(images: Table, settings: Settings) -> pa.Table:
    chosen = seeded_sample(images.conform(TO_DESCRIBE), settings.extract.images, settings.seed)
    return in_reading_order(chosen.collect(TO_DESCRIBE))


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
    found = training.engine.table(seen).join(splits, "hash")
    found = found.group_by("channel", "hash", trains="max(trains)")
    counts = found.group_by("channel", is_fair="min(trains)", count="count(*)").rows()
    return [name for name, is_fair, count in counts if is_fair and 2 * count >= wanted]


def extract_sample(
    engine: Engine,
    chosen: pa.Table,
    describer: Describer,
    channels: Collection[str],
    settings: Settings,
    folder: Location,
) -> Extracted:
    learners = settings.only(channels).learners
    partitions = cut(chosen, settings.extract.partition_starts(len(chosen))) if learners else []
    if settings.finds_flaws:
        partitions = _in_folds(chosen, engine.map(partial(_signatures, describer), partitions))
    shards = _shards(partitions, math.ceil(engine.cores / max(1, len(partitions))))
    quota = settings.extract.sample_size // len(chosen)
    task = partial(_sample, describer, learners, quota, settings.seed)
    sizes: Counter[str] = Counter()
    if partitions:
        for counts in engine.map(task, [(folder / name, rows) for name, rows in shards.items()]):
            sizes.update(counts)
    (folder / _IMAGES).write_table(chosen)
    return Extracted(
        images=len(chosen),
        descriptors=dict(sizes),
        shards=list(shards),
        channels=list(channels),
    )


def _shards(partitions: Sequence[pa.Table], most_each: int) -> dict[str, pa.Table]:
    """Cut the partitions further, so that each core can have a file of the sample to write."""
    shards = {}
    for partition, rows in enumerate(partitions):
        count = min(most_each, math.ceil(len(rows) / _LEAST_SHARD_IMAGES))
        for number, some in enumerate(cut(rows, np.arange(count) * len(rows) // count)):
            shards[f"sample-{partition:04}-{number:04}.parquet"] = some
    return shards


def _partition_of(shard: str) -> str:
    return shard.removesuffix(".parquet").split("-")[1]


def _signatures(describer: Describer, rows: pa.Table) -> list[bytes]:
    def signed(data: bytes) -> bytes:
        seen = glance(data, describer.options.max_pixels, describer.recipe.image.levels)
        return signature(seen.image)

    with describer.reader() as reader:
        return [*describer.each(reader, rows, signed)]


def _in_folds(chosen: pa.Table, signatures: Iterable[list[bytes]]) -> list[pa.Table]:
    groups = chosen["group"].to_pylist()
    folds = deal_folds(as_rows([*chain.from_iterable(signatures)]), groups)
    return [chosen.filter(folds == number) for number in np.unique(folds)]


def keep_all(images: Table, chunks: int, describer: Describer) -> None:
    """Store every descriptor of these images."""
    rows = distinct_images(images.conform(TO_DESCRIBE)).cache()
    by_chunk(partial(_keep, describer), rows, chunks, TO_DESCRIBE).rows()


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


def fingerprints(settings: Settings) -> dict[str, list[object]]:
    """For each channel, all the settings that decide its dictionary."""
    shared = [settings.seed, settings.extract.plain("keep"), settings.dictionaries.plain()]
    return {name: [*shared, settings.dictionary_settings(name)] for name in settings.channels}


def reusable(index: Snapshot | None, settings: Settings) -> dict[str, Learned]:
    """The index's dictionaries that were learned with equal settings, by the new channel names."""
    wanted = fingerprints(settings)
    found: dict[str, Learned] = {}
    for version in index.versions() if index else ():
        for old_name, fingerprint in reversed(fingerprints(version.settings).items()):
            for name in wanted:
                if name not in found and wanted[name] == fingerprint:
                    found[name] = version.vocabulary[old_name]
        if len(found) == len(wanted):
            break
    return found


def learn(
    engine: Engine, sample: Location, extracted: Extracted, describer: Describer, settings: Settings
) -> tuple[dict[str, Learned], int]:
    """Learn the dictionaries from the stored sample. Returns them and the number of rounds."""
    recipe = settings.only(extracted.channels)
    images = (sample / _IMAGES).read_table()
    shards = [list(names) for _, names in groupby(extracted.shards, _partition_of)]
    partitions = engine.read_each_round(shards, partial(_read_partition, sample))
    codebooks, rounds = learn_dictionaries(
        recipe, partitions, extracted.descriptors, settings.dictionaries, settings.seed
    )
    if channels := recipe.whole_image_learners:
        shares = cut(images, np.arange(0, len(images), _LEAST_SHARD_IMAGES))
        whole = engine.read_each_round(shares, partial(describer, channels))
        codebooks = with_image_statistics(codebooks, whole)
    seen = hashes_array(images["hash"].to_pylist())
    return {name: Learned(each, seen) for name, each in codebooks.dictionaries.items()}, rounds


def _read_partition(sample: Location, shards: Sequence[str]) -> ImageFeatures:
    return join([image for name in shards for image in read_descriptors(sample / name).values()])
