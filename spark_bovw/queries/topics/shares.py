"""Learning the topics from a sample, refining them on all images, and giving each its shares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import as_lists, schema_of, with_columns
from spark_bovw.common.types import Floats
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Sample, Share, VectorSegment, segments_of, shares
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.search.centres import distinct_rows
from spark_bovw.learning.topics.lda import Mixtures
from spark_bovw.learning.topics.models import (
    Clusters,
    Parts,
    Topics,
    counting_channels,
    refined,
    signed_counts,
    word_counts,
)

SHARED = schema_of(ITEM, "chunk", topic=int, shares=pa.list_(pa.float32()), typical=float)
SAMPLE_IMAGES = 10_000
STARTS: dict[str, Callable[[Floats, int, int], Topics]] = {
    "kmeans": Clusters.start,
    "nmf": Parts.start,
    "lda": Mixtures.start,
}
_BATCH = 1024


@dataclass(frozen=True)
class Documents:
    """What a method sees of images: their vectors, or their counts of visual words."""

    method: str
    codebooks: Codebooks | None
    store: EncodingStore

    @classmethod
    def of(cls, index: Snapshot, method: str) -> "Documents":
        channels = counting_channels(index.settings)
        return cls(method, index.codebooks.only(channels) if channels else None, index.store)

    def __call__(self, some: Sample) -> Floats:
        if self.method == "kmeans":
            return some.vectors
        if self.codebooks is None:
            return signed_counts(some.vectors)
        encodings = self.store.read(some.images, self.codebooks.recipe.channels)
        return word_counts(self.codebooks, encodings)


def topic_shares(engine: Engine, index: Snapshot, method: str, count: int, seed: int) -> Table:
    """Learn `count` topics, and return each image's shares of them as rows of `SHARED`."""
    segments = segments_of(index)
    documents = Documents.of(index, method)
    chosen = Sample.join(engine.map(Share.read, shares(segments, SAMPLE_IMAGES, seed)))
    sample = np.concatenate(engine.map(documents, list(chosen.by_chunks(_BATCH))))
    different = len(distinct_rows(sample))
    if different < count:
        raise InputError(f"--count is {count}, but there are only {different:,} different images")
    topics = STARTS[method](sample, count, seed)
    if sum(segment.rows for segment in segments) > SAMPLE_IMAGES:
        numbers = engine.numbers(len(segments), engine.task_count(len(segments), per_core=1))
        everything = engine.read_once(numbers, "id", partial(_of_segment, documents, segments))
        topics = refined(topics, everything)
    return engine.produce(partial(_shared, documents, topics), segments, SHARED)


def _of_segment(
    documents: Documents, segments: Sequence[VectorSegment], numbers: pa.Table
) -> Iterator[Floats]:
    (number,) = numbers["id"].to_pylist()
    return map(documents, segments[number].whole().by_chunks(_BATCH))


def _shared(documents: Documents, topics: Topics, segment: VectorSegment) -> Iterator[pa.Table]:
    for some in segment.whole().by_chunks(_BATCH):
        parts, typical = topics.shares(documents(some))
        main = parts.argmax(axis=1)
        yield with_columns(some.images, topic=main, shares=as_lists(parts), typical=typical)
