"""An index in plain Python, with no Spark and no JVM."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats
from spark_bovw.errors import InputError
from spark_bovw.index import folder
from spark_bovw.index.segments import segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.phrases import Phrase, query_vectors
from spark_bovw.networks.towers import PhraseReader
from spark_bovw.queries.similar import Opened, most_similar, projector
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import asking


class Index:
    """An archive that can be searched. Get one from `Index.load`."""

    def __init__(self, _location: Location) -> None:
        self._index, self._vectors_of, self._segments, self._words = asking(_location, _in_memory)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Index":
        """Read an index, or a run's folder, into memory, by path or URI."""
        return cls(Location.parse(path))

    def similar(
        self, images: Iterable[ImageSource], top: int = 10
    ) -> list[list[tuple[str, float]]]:
        """For each image, `(image_id, similarity)` of the most similar ones, the best first."""
        found = most_similar(self._segments, self._vectors_of(images), top)
        return [*map(_pairs, found)]

    def search(self, phrases: Iterable[str], top: int = 10) -> list[list[tuple[str, float]]]:
        """For each phrase, `(image_id, similarity)` of the images that suit it best."""
        if isinstance(phrases, str):
            raise InputError("expected a list of phrases; put a single phrase in a list")
        if not (listed := list(phrases)):
            return []
        words = self._required_words()
        queries = query_vectors([Phrase.parse(text) for text in listed], self._reader)
        return [*map(_pairs, most_similar(words.segments, queries, top))]

    def is_seen(self, image_id: str) -> bool:
        """Whether the teacher network saw this image. If not, `search` ranks it by an estimate."""
        return image_id in self._required_words().seen

    @cached_property
    def _reader(self) -> PhraseReader:
        return Words.required(self._index).teacher.reader()

    def _required_words(self) -> "_InMemory":
        Words.required(self._index)
        assert self._words
        return self._words


class _InMemory(NamedTuple):
    segments: list[Opened]
    seen: set[str]


def _pairs(rows: pa.Table) -> list[tuple[str, float]]:
    return list(zip(*rows.to_pydict().values(), strict=True))


def _in_memory(
    index: folder.Snapshot,
) -> tuple[
    folder.Snapshot, Callable[[Iterable[ImageSource]], Floats], list[Opened], _InMemory | None
]:
    """Load all but the text tower now, since a later update could delete the index's files."""
    words, segments = Words.of(index), []
    by_words = _InMemory([], set()) if words else None
    for segment in segments_of(index):
        ids = segment.images(["image_id"]).combine_chunks()
        segments.append(Opened(segment.rows, segment.search(), ids.slice))
        if words and by_words:
            search, seen = words.open(segment)
            by_words.segments.append(Opened(segment.rows, search, ids.slice))
            by_words.seen.update(ids["image_id"].filter(seen).to_pylist())
    return index, projector(index), segments, by_words
