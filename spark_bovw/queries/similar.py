"""similar: an index's images that are most like some example images, or some phrases."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.archive.placed import PLACED
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.arrow import distinct, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.index.describer import encoded_batches
from spark_bovw.index.folder import Index
from spark_bovw.index.segments import VectorSegment, load_projection, require_pca, segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.search import nearest
from spark_bovw.learning.words import LEAST_MATCH

MAX_TOP = 1000


class Opened(NamedTuple):
    """A segment's vectors in memory. Its `images` are asked for only if some are among the best."""

    rows: int
    search: nearest.Search
    images: Callable[[], pa.Table]

    @classmethod
    def of(cls, segment: VectorSegment) -> "Opened":
        return cls(segment.rows, segment.search(), partial(segment.images, PLACED.names))

    @classmethod
    def by_words(cls, words: Words, segment: VectorSegment) -> "Opened":
        """Open a segment for a search by words. Its images gain `seen`: the teacher saw them."""
        search, seen = words.open(segment)
        return cls(
            segment.rows, search, lambda: with_columns(segment.images(PLACED.names), seen=seen)
        )


def projector(index: Index) -> Callable[[Iterable[ImageSource]], Floats]:
    """Return a function that computes images' vectors in the index's space."""
    project, codebooks = load_projection(require_pca(index)), index.codebooks

    def vectors_of(images: Iterable[ImageSource]) -> Floats:
        batches = encoded_batches(codebooks, images, index.settings.ingest)
        return np.vstack([project(codebooks.recipe, batch) for batch in batches])

    return vectors_of


def nearest_to_any(
    index: Index, examples: Mapping[str, bytes], phrases: Sequence[str], top: int
) -> pa.Table:
    """Return one ranked list for all queries. `example` names the image or phrase a row matched.

    Similarities to images and to phrases are on different scales, so the two kinds alternate.
    """
    lists = [_by_phrases(Words.required(index), phrases, top)] if phrases else []
    lists += [_by_images(index, examples, top)] if examples else []
    turns = (with_columns(rows, turn=np.arange(len(rows))) for rows in lists)
    return distinct(pa.concat_tables(turns, promote_options="default").sort_by("turn"), "image_id")[
        :top
    ]


def _by_images(index: Index, examples: Mapping[str, bytes], top: int) -> pa.Table:
    queries, vectors_of = [], projector(index)
    for name, data in examples.items():
        try:
            queries.append(vectors_of([data]))
        except UnreadableImageError as error:
            raise InputError(f"{name}: {error.reason}") from error
    return _merged(
        most_similar(map(Opened.of, segments_of(index)), np.vstack(queries), top), examples
    )


def _by_phrases(words: Words, phrases: Sequence[str], top: int) -> pa.Table:
    queries = words.teacher.reader()(phrases)
    segments = (Opened.by_words(words, segment) for segment in segments_of(words.index))
    found = most_similar(segments, queries, top)
    for phrase, rows in zip(phrases, found, strict=True):
        if rows["similarity"][0].as_py() < LEAST_MATCH:
            log.warning(
                "no image matches %r well, so its results are only the nearest%s",
                phrase,
                ". A rare thing may be among the images that the teacher has not seen; raise "
                "text.examples" * (not words.facts["is_whole"]),
            )
    return _merged(found, phrases)


def _merged(found: Sequence[pa.Table], names: Iterable[str]) -> pa.Table:
    named = (with_columns(rows, example=name) for rows, name in zip(found, names, strict=True))
    return distinct(pa.concat_tables(named).sort_by([("similarity", "descending")]), "image_id")


def most_similar(segments: Iterable[Opened], queries: Floats, top: int) -> list[pa.Table]:
    """For each query, return the `top` images with `similarity`, searching a segment at a time."""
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
