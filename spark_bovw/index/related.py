"""Which candidate pairs are related, by their pixels.

Each image is read once, in the archive's order, and its sketch is sent to all who compare it.
"""

import math
import pickle
from functools import partial

import pyarrow as pa

from spark_bovw.archive.items import ItemReader, items_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, quoted
from spark_bovw.vision.copies import are_related, sketch
from spark_bovw.vision.levels import Levels

PAIRS = schema_of("left", "right")
VERDICTS = schema_of(PAIRS, is_related=bool)
"""`is_related` is null if one of the images cannot be read now."""

_SKETCHED = schema_of(PAIRS, "meeting", "hash", sketch=bytes)
_TASK_ROWS = 32  # the fewest that are worth a task

Source = tuple[Table, Settings]
"""An index's distinct images, and the settings by which they are read."""


def verified(pairs: Table, *sources: Source) -> Table:
    """Compare cached pairs, giving rows of `VERDICTS`. With two sources, `left` is in the first."""
    count = pairs.count()
    named = pairs.with_columns(meeting="`left` || `right`")
    left = named.with_columns(hash=quoted("left"))
    right = named.with_columns(hash=quoted("right"))
    if len(sources) == 1:
        sketches = _sketched(left.union(right), 2 * count, sources[0])
    else:
        sketches = _sketched(left, count, sources[0]).union(_sketched(right, count, sources[1]))
    tasks = pairs.engine.task_count(math.ceil(2 * count / _TASK_ROWS))
    met = sketches.in_groups(tasks, "meeting", "hash")
    return met.apply(_verdicts, VERDICTS, are_wide=True)


def _sketched(wanted: Table, rows: int, source: Source) -> Table:
    images, settings = source
    tasks = wanted.engine.task_count(math.ceil(rows / _TASK_ROWS))
    placed = wanted.join(images, "hash").cache().in_ranges(tasks, "chunk", "offset", "hash")
    return placed.apply(
        partial(_sketches, settings.ingest, settings.image.levels), _SKETCHED, are_wide=True
    )


def _sketches(options: IngestOptions, levels: Levels, rows: Batches) -> Batches:
    def packed(data: bytes) -> bytes:
        return pickle.dumps(sketch(data, options.max_pixels, levels))

    known: dict[str | None, bytes | None] = {}
    with ItemReader(options) as reader:
        for table in filter(len, rows):
            hashes = table["hash"].to_pylist()
            known = {name: each for name, each in known.items() if name == hashes[0]}
            for item in items_of(table):
                if item.key not in known:
                    known[item.key] = reader.result(item, packed)
            yield with_columns(table, sketch=[known[name] for name in hashes])


def _verdicts(sketches: Batches) -> Batches:
    rows = (row for table in sketches for row in table.to_pylist())
    found = []
    for first, second in zip(rows, rows, strict=True):
        pair = [pickle.loads(each["sketch"]) for each in (first, second) if each["sketch"]]
        verdict = are_related(*pair) if len(pair) == 2 else None
        found.append({"left": first["left"], "right": first["right"], "is_related": verdict})
    yield pa.Table.from_pylist(found, VERDICTS)
