"""topics: each image's shares of a few topics, which are learned from the index alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import as_lists, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Floats, Json
from spark_bovw.engine import Engine, Table, literal, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.sampling import distinct_images
from spark_bovw.index.segments import Sample, Share, VectorSegment, segments_of, shares
from spark_bovw.index.words import Words, how_to_add
from spark_bovw.learning.encoding import Codebooks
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
from spark_bovw.queries.answers import TOPICS, Answer
from spark_bovw.queries.names import topic_names, vocabulary
from spark_bovw.report import galleries
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim
from spark_bovw.train.runs import asking

SHARED = schema_of(ITEM, "chunk", topic=int, shares=pa.list_(pa.float32()), typical=float)
SAMPLE_IMAGES = 10_000
_BATCH = 1024
STARTS: dict[str, Callable[[Floats, int, int], Topics]] = {
    "kmeans": Clusters.start,
    "nmf": Parts.start,
    "lda": Mixtures.start,
}


@dataclass(frozen=True)
class Documents:
    """What a method sees of images: their vectors, or their word counts."""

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
        return word_counts(
            self.codebooks, self.store.read(some.images, self.codebooks.recipe.channels)
        )

    def batches(self, segment: VectorSegment) -> Iterator[tuple[pa.Table, Floats]]:
        return ((some.images, self(some)) for some in segment.whole().by_chunks(_BATCH))


def find_topics(
    location: Location,
    method: str,
    count: int,
    words: Location | None,
    out: Location,
    seed: int,
    engine: Engine,
) -> Json:
    """Write the table and the page, and return the topics' `sizes`."""

    def find(index: Snapshot) -> Json:
        claim(out, "topics", location)
        if (taught := Words.required(index) if words else Words.of(index)) is None:
            log.info("topics get names on an index with words. %s", how_to_add(index))
        names = vocabulary(words) if taught else []
        question = index.ledger.id, index.vectors, method, count, seed, taught and taught.id, names
        answer = Answer(out, "topics", digest(*question))
        attempt = partial(_attempt, index, location, method, count, names, seed, answer, engine)
        return answer.finished() or engine.run(attempt, answer.table)

    return asking(location, find)


def _attempt(
    index: Snapshot,
    location: Location,
    method: str,
    count: int,
    words: Sequence[str],
    seed: int,
    answer: Answer,
    engine: Engine,
) -> Json:
    engine.expect(index.ledger.rows)
    with engine.stage("topics"):
        rows = _shares(engine, index, method, count, seed).cache()
        found = dict(rows.group_by("topic", size="count(*)").rows())
        sizes = [found.get(topic, 0) for topic in range(count)]
        order, each = ("typical DESC", "hash"), galleries.per_topic(count)
        few = distinct_images(rows).first_of_each(["topic"], *order, count=each)
        shown = few.top(count * each, "topic", *order).collect(SHARED)
        answer.begin()
        summary: Json = {"method": method, "sizes": sizes}
        if words:
            summary["names"] = topic_names(
                Words.required(index), words, shown, count, answer.memory
            )
        cases = (f"WHEN {n} THEN {literal(s)}" for n, s in enumerate(summary.get("names", ())) if s)
        name = f"CASE topic {' '.join(cases)} END" if words else engine.null(pa.string())
        write_table(rows.with_columns(name=name), sum(sizes), answer.table, TOPICS, in_parts=True)
    page = galleries.topics_page(index, location, answer.out, shown, summary)
    return answer.finish(engine, summary, page)


def _shares(engine: Engine, index: Snapshot, method: str, count: int, seed: int) -> Table:
    """Learn the topics, and return each image's shares of them as rows of `SHARED`."""
    segments, documents = segments_of(index), Documents.of(index, method)
    chosen = Sample.join(engine.map(Share.read, shares(segments, SAMPLE_IMAGES, seed)))
    sample = np.concatenate(engine.map(documents, list(chosen.by_chunks(_BATCH))))
    if (different := len(np.unique(sample, axis=0))) < count:
        raise InputError(f"--count is {count}, but there are only {different:,} different images")
    topics = STARTS[method](sample, count, seed)
    if sum(segment.rows for segment in segments) > SAMPLE_IMAGES:
        numbers = engine.numbers(len(segments), engine.task_count(len(segments), per_core=1))
        topics = refined(
            topics, engine.read_once(numbers, "id", partial(_rows, documents, segments))
        )
    return engine.produce(partial(_shared, documents, topics), segments, SHARED)


def _rows(
    documents: Documents, segments: Sequence[VectorSegment], number: pa.Table
) -> Iterator[Floats]:
    return (rows for _, rows in documents.batches(segments[number["id"][0].as_py()]))


def _shared(documents: Documents, topics: Topics, segment: VectorSegment) -> Iterator[pa.Table]:
    for images, rows in documents.batches(segment):
        parts, typical = topics.shares(rows)
        yield with_columns(
            images, topic=parts.argmax(axis=1), shares=as_lists(parts), typical=typical
        )
