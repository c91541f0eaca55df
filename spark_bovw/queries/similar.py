"""similar: an index's images that are most like some examples."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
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
from spark_bovw.index.segments import VectorSegment, load_projection, require_pca, segments_of
from spark_bovw.learning.search import nearest

MAX_TOP = 1000


class Opened(NamedTuple):
    """A segment's vectors in memory. Its `images` are asked for only if some are among the best."""

    rows: int
    search: nearest.Search
    images: Callable[[], pa.Table]

    @classmethod
    def of(cls, segment: VectorSegment) -> "Opened":
        return cls(segment.rows, segment.search(), partial(segment.images, PLACED.names))


def projector(index: Index) -> Callable[[Iterable[ImageSource]], Floats]:
    """It gives images' vectors in the index's space."""
    project, codebooks = load_projection(require_pca(index)), index.codebooks

    def vectors_of(images: Iterable[ImageSource]) -> Floats:
        batches = encoded_batches(codebooks, images, index.settings.ingest)
        return np.vstack([project(codebooks.recipe, batch) for batch in batches])

    return vectors_of


def nearest_to_any(index: Index, examples: Mapping[str, bytes], top: int) -> pa.Table:
    """One list for all the named examples. An image ranks by the `example` that it is most like."""
    queries, vectors_of = [], projector(index)
    for name, data in examples.items():
        try:
            queries.append(vectors_of([data]))
        except UnreadableImageError as error:
            raise InputError(f"{name}: {error.reason}") from error
    segments = map(Opened.of, segments_of(index))
    found = zip(most_similar(segments, np.vstack(queries), top), examples, strict=True)
    named = pa.concat_tables(with_columns(rows, example=name) for rows, name in found)
    return distinct(named.sort_by([("similarity", "descending")]), "image_id")[:top]


def most_similar(segments: Iterable[Opened], queries: Floats, top: int) -> list[pa.Table]:
    """For each query, the images with their `similarity`. It needs one segment at a time."""
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"top must be from 1 to {MAX_TOP:,}")
    readers, starts = [], [0]
    best: Floats = np.empty((len(queries), 0), np.float32)
    places: Integers = np.empty(best.shape, np.int64)
    for rows, search, images in segments:
        similarities, found = search(queries, min(top, rows))
        best, places = nearest.largest(
            np.hstack([best, similarities]), np.hstack([places, starts[-1] + found]), top
        )
        readers.append(images)
        starts.append(starts[-1] + rows)
    wanted = np.unique(places)
    holders = np.searchsorted(starts, wanted, "right") - 1
    parts = [readers[n]().take(wanted[holders == n] - starts[n]) for n in np.unique(holders)]
    return [
        with_columns(pa.concat_tables(parts).take(rows), similarity=np.minimum(values, 1))
        for values, rows in zip(best, np.searchsorted(wanted, places), strict=True)
    ]
