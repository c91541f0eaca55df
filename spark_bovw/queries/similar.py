"""similar: an index's images that are most like some example images, or some phrases."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.archive.items import ITEM
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.arrow import distinct, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.index.describer import encoded_batches
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import VectorSegment, load_projection, require_pca, segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.phrases import ANYTHING, Phrase, query_vectors
from spark_bovw.learning.search import nearest
from spark_bovw.learning.words import LEAST_MATCH


class LoadedSegment(NamedTuple):
    """A segment's vectors in memory. Its `images` are asked for only if some are among the best."""

    rows: int
    search: nearest.Search
    images: Callable[[], pa.Table]

    @classmethod
    def of(cls, segment: VectorSegment) -> "LoadedSegment":
        return cls(segment.rows, segment.search(), partial(segment.images, ITEM.names))

    @classmethod
    def by_words(cls, words: Words, segment: VectorSegment) -> "LoadedSegment":
        """Open a segment for a search by words. Its images gain `seen`: the teacher saw them."""
        search, seen = words.open(segment)
        return cls(
            segment.rows, search, lambda: with_columns(segment.images(ITEM.names), seen=seen)
        )


def projector(index: Snapshot) -> Callable[[Iterable[ImageSource]], Floats]:
    """Return a function that computes images' vectors in the index's space."""
    project = load_projection(require_pca(index))
    codebooks = index.codebooks

    def vectors_of(images: Iterable[ImageSource]) -> Floats:
        batches = encoded_batches(codebooks, images, index.settings.ingest)
        return np.vstack([project(codebooks.recipe, batch) for batch in batches])

    return vectors_of


def nearest_to_any(
    index: Snapshot, examples: Mapping[str, bytes], phrases: Sequence[str], top: int
) -> pa.Table:
    """Return one ranked list for all queries. `example` names the image or phrase a row matched.

    Each phrase's similarities are on a scale of their own, so phrases and images take turns.
    """
    phrases = list(dict.fromkeys(phrases))
    list_count = len(phrases) + 1 if examples else len(phrases)
    if top < list_count:
        raise InputError(f"--top is {top}, which leaves a phrase with no result; raise it")
    lists = _by_phrases(Words.required(index), phrases, top) if phrases else []
    if examples:
        lists.append(_by_images(index, examples, top))
    return _in_turns(lists, top)


def _in_turns(lists: Sequence[pa.Table], top: int) -> pa.Table:
    """Merge ranked lists. In its turn, each gives its best image that no other has given."""
    rows = pa.concat_tables(lists, promote_options="default")
    ids = rows["image_id"].to_pylist()
    bounds = np.cumsum([0, *map(len, lists)])
    waiting = deque(iter(range(start, end)) for start, end in pairwise(bounds))
    taken: dict[str, int] = {}
    while waiting and len(taken) < top:
        places = waiting.popleft()
        best = next((place for place in places if ids[place] not in taken), None)
        if best is not None:
            taken[ids[best]] = best
            waiting.append(places)
    return rows.take(list(taken.values()))


def _by_images(index: Snapshot, examples: Mapping[str, bytes], top: int) -> pa.Table:
    vectors_of = projector(index)
    queries = []
    for name, data in examples.items():
        try:
            queries.append(vectors_of([data]))
        except UnreadableImageError as error:
            raise InputError(f"{name}: {error.reason}") from error
    return _merged(
        most_similar(map(LoadedSegment.of, segments_of(index)), np.vstack(queries), top), examples
    )


def _by_phrases(words: Words, texts: Sequence[str], top: int) -> list[pa.Table]:
    phrases = [Phrase.parse(text) for text in texts]
    # Whether the archive has a match is judged by what is wanted alone.
    wanted = [Phrase(phrase.wanted) for phrase in phrases]
    different = list(dict.fromkeys([*phrases, *wanted]))
    queries = query_vectors(different, words.teacher.reader())
    segments = (LoadedSegment.by_words(words, segment) for segment in segments_of(words.index))
    found = dict(zip(different, most_similar(segments, queries, top), strict=True))
    for text, phrase, plain in zip(texts, phrases, wanted, strict=True):
        if phrase.unwanted:
            unwanted = " or ".join(map(repr, phrase.unwanted))
            log.info(
                "the negation in %r is read as: like %r, and unlike %s",
                text,
                phrase.wanted,
                unwanted,
            )
        if phrase.wanted != ANYTHING and found[plain]["similarity"][0].as_py() < LEAST_MATCH:
            _warn_of_no_match(words, phrase.wanted)
    return [
        with_columns(found[phrase], example=text)
        for text, phrase in zip(texts, phrases, strict=True)
    ]


def _warn_of_no_match(words: Words, text: str) -> None:
    warning = f"no image matches {text!r} well, so its results are only the nearest"
    if not words.state.is_all_taught:
        warning += (
            ". A rare thing may be among the images that the teacher has not seen; raise "
            "text.examples"
        )
    log.warning("%s", warning)


def _merged(found: Sequence[pa.Table], names: Iterable[str]) -> pa.Table:
    named = (with_columns(rows, example=name) for rows, name in zip(found, names, strict=True))
    return distinct(pa.concat_tables(named).sort_by([("similarity", "descending")]), "image_id")


def most_similar(segments: Iterable[LoadedSegment], queries: Floats, top: int) -> list[pa.Table]:
    """For each query, return the `top` images with `similarity`, searching a segment at a time."""
    readers = []
    starts = [0]  # Places count through all segments. This has the first place of each.
    best: Floats = np.empty((len(queries), 0), np.float32)
    places: Integers = np.empty(best.shape, np.int64)
    for segment in segments:
        similarities, found = segment.search(queries, min(top, segment.rows))
        best, places = nearest.largest(
            np.hstack([best, similarities]), np.hstack([places, starts[-1] + found]), top
        )
        readers.append(segment.images)
        starts.append(starts[-1] + segment.rows)
    wanted = np.unique(places)
    holders = np.searchsorted(starts, wanted, "right") - 1
    parts = [readers[n]().take(wanted[holders == n] - starts[n]) for n in np.unique(holders)]
    if not parts:  # There were no queries.
        return []
    images = pa.concat_tables(parts)
    return [
        with_columns(images.take(rows), similarity=np.minimum(similarities, 1))
        for similarities, rows in zip(best, np.searchsorted(wanted, places), strict=True)
    ]
