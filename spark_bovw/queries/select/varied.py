"""The most varied of some images, by their vectors."""

import math
from functools import partial

import pyarrow as pa

from spark_bovw.common.arrow import Batches, distinct, schema_of
from spark_bovw.engine import Table, by_range
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.segments import vectors_at
from spark_bovw.learning.search.varied import farthest_first

AT_ONCE = 100_000  # vectors, which take 100 MB

_PLACES = schema_of("place", "image_id", POINTER)
_TAKEN = schema_of("image_id", gap=float)


def most_varied(rows: Table, total: int, count: int, store: EncodingStore) -> Table:
    """Choose the `count` most varied of the `total` cached rows.

    Past `AT_ONCE`, tasks first choose within parts, and then one chooses among their best.
    """
    while total > count:
        places = rows.with_columns(place="chunk || hash || image_id")
        task = partial(_taken, store, count)
        taken = by_range(task, places, _PLACES, total, AT_ONCE, _TAKEN, "place").cache()
        left = max(count, AT_ONCE) if total > AT_ONCE else count
        rows = rows.join(taken.top(left, "gap DESC", "image_id"), "image_id", how="semi").cache()
        total = rows.count()
    return rows


def _taken(store: EncodingStore, count: int, _: int, rows: pa.Table) -> Batches:
    """Choose up to `count` rows farthest first, each with its `gap`. Exact copies come last."""
    firsts = distinct(rows, "hash")
    order, gaps = farthest_first(vectors_at(store, firsts), count)
    yield pa.table([firsts["image_id"].take(order), gaps], names=_TAKEN.names)
    chosen = set(firsts["image_id"].to_pylist())
    copies = [name for name in rows["image_id"].to_pylist() if name not in chosen]
    copies = copies[: max(0, count - len(order))]
    yield pa.table([copies, [-math.inf] * len(copies)], schema=_TAKEN)
