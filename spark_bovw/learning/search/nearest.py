"""The vectors with the largest dot products: exactly, or through faiss.

faiss is imported only where it is needed, so a small index never loads it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from spark_bovw.common.types import Floats, Integers

Found = tuple[Floats, Integers]
"""(queries, count) similarities, the largest first, and their indices. Missing ones are -1."""
Search = Callable[[Floats, int], Found]

EXACT_ROWS = 100_000  # Up to here, comparing a query with every vector takes under 20 ms.
LEAST_VECTORS = 1024

_BLOCK_VALUES = 1 << 22
_SHORTLIST = 200  # vectors of a segment that the short codes choose, and the long codes then rank


def is_approximate(rows: int, total: int) -> bool:
    """Whether a segment of so many vectors, in an index of `total`, is searched through faiss."""
    return total > EXACT_ROWS and rows >= LEAST_VECTORS


def exactly(members: Floats, queries: Floats, count: int) -> Found:
    count = min(count, len(members))
    step = max(1, _BLOCK_VALUES // max(1, len(members)))
    similarities = np.empty((len(queries), count), np.float32)
    places = np.empty(similarities.shape, np.int64)
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        products = queries[rows] @ members.T
        best = np.argpartition(products, -count, axis=1)[:, -count:]
        similarities[rows], places[rows] = largest(
            np.take_along_axis(products, best, 1), best, count
        )
    return similarities, places


def largest(similarities: Floats, places: Any, count: int) -> Found:
    order = np.argsort(-similarities, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(similarities, order, 1), np.take_along_axis(places, order, 1)


def build_faiss(members: Floats) -> bytes:
    """Build a faiss index that scans codes of 2 bits a value, and reranks the best by 16 bits.

    A scan has no cells to miss, so its recall does not depend on how the vectors cluster. The
    rotation evens out the values, whose variances the PCA has put in order.
    """
    import faiss

    pairs = math.ceil(members.shape[1] / 2)
    layout = f"RR{2 * pairs},PQ{pairs}x4fs,Refine(SQfp16)"
    searcher = faiss.index_factory(members.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
    searcher.train(members[:: max(1, len(members) // 2048)])
    searcher.add(members)
    return bytes(faiss.serialize_index(searcher))


def open_faiss(data: bytes | memoryview) -> Search:
    import faiss

    return partial(_in_faiss, faiss.deserialize_index(np.frombuffer(data, np.uint8)))


def _in_faiss(searcher: Any, queries: Floats, count: int) -> Found:
    import faiss

    wider = faiss.IndexRefineSearchParameters(k_factor=max(2, _SHORTLIST / count))
    found: Found = searcher.search(queries, count, params=wider)
    return found
