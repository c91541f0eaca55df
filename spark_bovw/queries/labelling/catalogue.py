"""All of an index's images and vectors, in memory. An image is known here by its row."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ITEM
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import VectorSegment, segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.phrases import Phrase, query_vectors
from spark_bovw.learning.search.byte_vectors import ByteVectors
from spark_bovw.networks.towers import PhraseReader
from spark_bovw.queries.similar import LoadedSegment, most_similar

MOST_IMAGES = 10_000_000
_READING_THREADS = 2


@dataclass(frozen=True)
class Catalogue:
    index: Snapshot
    images: pa.Table
    """Rows of `ITEM`."""
    vectors: ByteVectors

    @classmethod
    def read(cls, index: Snapshot) -> "Catalogue":
        if index.ledger.accepted > MOST_IMAGES:
            raise InputError(
                f"serve holds an index in memory, and takes at most {MOST_IMAGES:,} images. Index "
                "a sample of the archive with ingest.limit, or label with spark-bovw review"
            )
        segments = segments_of(index)
        starts = [0, *accumulate(segment.rows for segment in segments)]
        vectors = ByteVectors.empty(starts[-1], segments[0].width())

        def read(segment: VectorSegment, start: int) -> pa.Table:
            for batch in segment.vector_batches():
                vectors.put(start, batch)
                start += len(batch)
            return segment.images(ITEM.names)

        with ThreadPoolExecutor(_READING_THREADS) as pool:
            images = pa.concat_tables(pool.map(read, segments, starts)).combine_chunks()
        pa.default_memory_pool().release_unused()
        return cls(index, images, vectors)

    def __len__(self) -> int:
        return len(self.images)

    def row_of(self, image_id: str) -> int:
        ids = self.images["image_id"]
        place = bisect_left(self._by_id, image_id, key=lambda row: ids[row].as_py())
        if place == len(ids) or ids[self._by_id[place]].as_py() != image_id:
            raise InputError(f"the index has no image with the id {image_id!r}")
        return int(self._by_id[place])

    def rows_of(self, image_ids: Iterable[str]) -> Integers:
        return np.array([self.row_of(image_id) for image_id in image_ids], np.int64)

    def rows_at(self, locations: Sequence[str]) -> dict[str, int]:
        """The rows of those locations that the index has."""
        is_named = pc.is_in(self.images["location"], pa.array(locations, pa.string()))
        rows = np.flatnonzero(is_named.to_numpy())
        return dict(zip(self.column("location", rows), rows.tolist(), strict=True))

    def column(self, name: str, rows: Sequence[int] | Integers) -> list[str]:
        values: list[str] = self.images[name].take(pa.array(rows, pa.int64())).to_pylist()
        return values

    def suiting(self, phrase: str, top: int) -> Floats:
        """Each image's similarity to a phrase. Those that are not among the `top` get -inf."""
        query = query_vectors([Phrase.parse(phrase)], self._phrase_reader)
        (found,) = most_similar(self._text_segments, query, top)
        similarities = np.full(len(self), -np.inf, np.float32)
        similarities[found["row"].to_numpy()] = found["similarity"].to_numpy()
        return similarities

    @cached_property
    def _by_id(self) -> Integers:
        order: Integers = pc.sort_indices(self.images["image_id"]).to_numpy().astype(np.int64)
        return order

    @cached_property
    def _phrase_reader(self) -> PhraseReader:
        return Words.required(self.index).teacher.reader()

    @cached_property
    def _text_segments(self) -> list[LoadedSegment]:
        words = Words.required(self.index)
        loaded = []
        start = 0
        for segment in segments_of(self.index):
            search, _ = words.open(segment)
            rows = pa.table({"row": np.arange(start, start + segment.rows)})
            loaded.append(LoadedSegment(segment.rows, search, rows.slice))
            start += segment.rows
        return loaded
