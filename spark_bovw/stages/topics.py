"""topics: each image's shares of a few topics, which are learned from the index alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from spark_bovw.archive.placed import PLACED
from spark_bovw.cluster import lda, shards
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import shelf_sample
from spark_bovw.common.types import Floats
from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.topics.counts import counting_channels, signed_counts, word_counts
from spark_bovw.learning.topics.models import STARTS, Topics, refined
from spark_bovw.store.encodings import EncodingStore
from spark_bovw.store.index import Index
from spark_bovw.store.tables import as_lists, with_columns
from spark_bovw.store.vectors import Sample, Shelf, shelves_of

SHARED = pa.schema(
    [*PLACED, ("topic", pa.int64()), ("shares", pa.list_(pa.float32())), ("typical", pa.float64())]
)
SAMPLE_IMAGES = 10_000
_BATCH = 1024


@dataclass(frozen=True)
class Documents:
    """What a method sees of images: their vectors, or their word counts."""

    method: str
    codebooks: Codebooks | None
    store: EncodingStore

    @classmethod
    def of(cls, index: Index, method: str) -> "Documents":
        channels = counting_channels(index.settings)
        return cls(method, index.codebooks.only(channels) if channels else None, index.store)

    def __call__(self, some: Sample) -> Floats:
        if self.method == "kmeans":
            return some.vectors
        if self.codebooks is None:
            return signed_counts(some.vectors)
        return word_counts(
            self.codebooks, self.store.read(some.images, self.codebooks.recipe.channels)
        )

    def batches(self, shelf: Shelf) -> Iterator[tuple[pa.Table, Floats]]:
        return ((some.images, self(some)) for some in shelf.whole().by_chunks(_BATCH))


def run(cluster: Cluster, index: Index, method: str, count: int, seed: int) -> DataFrame:
    """Rows of `SHARED`."""
    shelves, documents = shelves_of(index), Documents.of(index, method)
    chosen = shelf_sample(cluster, shelves, SAMPLE_IMAGES, seed)
    sample = np.concatenate(cluster.map(documents, list(chosen.by_chunks(_BATCH))))
    if (different := len(np.unique(sample, axis=0))) < count:
        raise InputError(f"--count is {count}, but there are only {different:,} different images")
    topics: Topics
    if method == "lda":
        topics = lda.as_topics(lda.fit(cluster, sample, count, seed))
    else:
        topics = start = STARTS[method](sample, count, seed)
        if sum(shelf.rows for shelf in shelves) > SAMPLE_IMAGES:
            dealt = cluster.context.parallelize(shelves, shards.task_count(cluster, len(shelves)))
            topics = refined(start, shards.read_once(cluster, dealt, partial(_rows, documents)))
    return cluster.produce(partial(_shared, documents, topics), shelves, SHARED)


def _rows(documents: Documents, shelves: Iterator[Shelf]) -> Iterator[Floats]:
    return (rows for shelf in shelves for _, rows in documents.batches(shelf))


def _shared(documents: Documents, topics: Topics, shelf: Shelf) -> Iterator[pa.Table]:
    for images, rows in documents.batches(shelf):
        shares, typical = topics.shares(rows)
        yield with_columns(
            images, topic=shares.argmax(axis=1), shares=as_lists(shares), typical=typical
        )
