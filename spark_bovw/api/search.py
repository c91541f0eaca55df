"""One snapshot of an index in memory, for many searches with no Spark and no JVM."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.phrases import Phrase, query_vectors
from spark_bovw.networks.towers import PhraseReader
from spark_bovw.queries.similar import LoadedSegment, most_similar, projector


@dataclass(frozen=True)
class SearchableIndex:
    """All that a search needs but the text tower, since a later update could delete the files."""

    snapshot: Snapshot
    vectors_of: Callable[[Iterable[ImageSource]], Floats]
    segments: Sequence[LoadedSegment]
    text_segments: Sequence[LoadedSegment]
    seen: Set[str]
    """The ids of the images that the teacher network saw."""

    @classmethod
    def read(cls, snapshot: Snapshot) -> "SearchableIndex":
        words = Words.of(snapshot)
        segments = []
        text_segments = []
        seen = set()
        for segment in segments_of(snapshot):
            ids = segment.images(["image_id"]).combine_chunks()
            segments.append(LoadedSegment(segment.rows, segment.search(), ids.slice))
            if words:
                search, is_seen = words.open(segment)
                text_segments.append(LoadedSegment(segment.rows, search, ids.slice))
                seen.update(ids["image_id"].filter(is_seen).to_pylist())
        return cls(snapshot, projector(snapshot), segments, text_segments, seen)

    def similar(self, images: Iterable[ImageSource], top: int) -> list[list[tuple[str, float]]]:
        return _pairs(most_similar(self.segments, self.vectors_of(images), top))

    def search(self, phrases: Sequence[str], top: int) -> list[list[tuple[str, float]]]:
        queries = query_vectors([Phrase.parse(text) for text in phrases], self._reader)
        return _pairs(most_similar(self.text_segments, queries, top))

    def is_seen(self, image_id: str) -> bool:
        Words.required(self.snapshot)
        return image_id in self.seen

    @cached_property
    def _reader(self) -> PhraseReader:
        return Words.required(self.snapshot).teacher.reader()


def _pairs(found: Iterable[pa.Table]) -> list[list[tuple[str, float]]]:
    return [
        list(zip(rows["image_id"].to_pylist(), rows["similarity"].to_pylist(), strict=True))
        for rows in found
    ]
