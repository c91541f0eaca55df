"""similar: an index's images that are most like some examples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.archive.placed import PLACED
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.arrow import distinct, with_columns
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.index.describer import encoded_batches
from spark_bovw.index.folder import Index
from spark_bovw.index.segments import Segment, load_projection, require_pca, segments_of
from spark_bovw.learning.search import nearest

MAX_TOP = 1000


class Opened(NamedTuple):
    """A segment in memory."""

    images: pa.Table
    search: nearest.Search

    @classmethod
    def of(cls, segment: Segment, columns: Sequence[str]) -> "Opened":
        return cls(segment.images(columns).combine_chunks(), segment.search())


def vectors_of(index: Index, images: Iterable[ImageSource]) -> Floats:
    project, codebooks = load_projection(require_pca(index)), index.codebooks
    batches = encoded_batches(codebooks, images, index.settings.ingest)
    return np.vstack([project(codebooks.recipe, batch) for batch in batches])


def nearest_to_any(index: Index, examples: Mapping[str, bytes], top: int) -> pa.Table:
    """One list for all the named examples. An image ranks by the `example` that it is most like."""
    queries = []
    for name, data in examples.items():
        try:
            queries.append(vectors_of(index, [data]))
        except UnreadableImageError as error:
            raise InputError(f"{name}: {error.reason}") from error
    segments = (Opened.of(segment, PLACED.names) for segment in segments_of(index))
    found = zip(most_similar(segments, np.vstack(queries), top), examples, strict=True)
    named = pa.concat_tables(with_columns(rows, example=name) for rows, name in found)
    return distinct(named.sort_by([("similarity", "descending")]), "image_id")[:top]


def most_similar(segments: Iterable[Opened], queries: Floats, top: int) -> list[pa.Table]:
    """For each query, the images with their `similarity`. It needs one segment at a time."""
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"top must be from 1 to {MAX_TOP:,}")
    found: list[pa.Table] = []
    best: Floats = np.empty((len(queries), 0), np.float32)
    places: Integers = np.empty(best.shape, np.int64)
    for images, search in (segment for segment in segments if len(segment.images)):
        similarities, rows = search(queries, min(top, len(images)))
        start = sum(map(len, found))
        found.append(images.take(rows.ravel()))
        numbers = start + np.arange(rows.size).reshape(rows.shape)
        best, places = nearest.largest(
            np.hstack([best, similarities]), np.hstack([places, numbers]), top
        )
    table = pa.concat_tables(found).combine_chunks()
    return [
        with_columns(table.take(rows), similarity=np.minimum(values, 1))
        for values, rows in zip(best, places, strict=True)
    ]
