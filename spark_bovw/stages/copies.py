"""copies: which candidate pairs are related, by their pixels.

Each image is read once, in the archive's order, and its sketch is sent to all who compare it.
"""

import pickle
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED, PlacedReader
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.config.settings import Settings
from spark_bovw.store.tables import with_columns
from spark_bovw.vision.copies import are_related, sketch
from spark_bovw.vision.levels import Levels

PAIRS = pa.schema({"left": pa.string(), "right": pa.string()})
VERDICTS = PAIRS.append(pa.field("is_related", pa.bool_()))
"""Null where an image cannot be read now."""

_SKETCHED = pa.schema(
    {
        **dict.fromkeys(("meeting", "hash"), pa.string()),
        "links": pa.list_(pa.string()),
        "sketch": pa.binary(),
    }
)
_TASK_ROWS = 1024

Side = tuple[DataFrame, Settings]
"""An index's distinct images, and the settings by which they are read."""


def verified(cluster: Cluster, pairs: DataFrame, count: int, *sides: Side) -> DataFrame:
    """Rows of `VERDICTS`. With two sides, the left images are the first one's."""
    left, right = (
        pairs.select(
            sql.concat("left", "right").alias("meeting"),
            sql.col(end).alias("hash"),
            sql.array(*PAIRS.names).alias("links"),
        )
        for end in PAIRS.names
    )
    if len(sides) == 1:
        sketches = _sketched(cluster, left.union(right), 2 * count, sides[0])
    else:
        sketches = _sketched(cluster, left, count, sides[0])
        sketches = sketches.union(_sketched(cluster, right, count, sides[1]))
    return _met(cluster, _verdicts, sketches, 2 * count, VERDICTS)


def _sketched(cluster: Cluster, wanted: DataFrame, rows: int, side: Side) -> DataFrame:
    placed = cluster.keep(wanted.join(side[0], "hash"))
    tasks = cluster.task_count(-(-rows // _TASK_ROWS))
    dealt = tables.spread(placed, tasks, "chunk", "offset", "hash")
    return cluster.apply(partial(_sketches, side[1].ingest, side[1].image.levels), dealt, _SKETCHED)


def _met(
    cluster: Cluster, function: OnTables, sketches: DataFrame, rows: int, schema: pa.Schema
) -> DataFrame:
    cluster.expect_wide_rows()
    dealt = sketches.repartition(cluster.task_count(-(-rows // _TASK_ROWS)), "meeting")
    return cluster.apply(function, dealt.sortWithinPartitions("meeting", "hash"), schema)


def _sketches(
    options: IngestOptions, levels: Levels, rows: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    def packed(data: bytes) -> bytes:
        return pickle.dumps(sketch(data, options.max_pixels, levels))

    known: dict[str, bytes | None] = {}
    with PlacedReader(options) as reader:
        for table in filter(len, rows):
            hashes = table["hash"].to_pylist()
            known = {name: each for name, each in known.items() if name == hashes[0]}
            for row in table.select(PLACED.names).to_pylist():
                if row["hash"] not in known:
                    known[row["hash"]] = reader.result(row, packed)
            yield with_columns(table, sketch=[known[name] for name in hashes])


def _verdicts(sketches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    rows = (row for table in sketches for row in table.select(["links", "sketch"]).to_pylist())
    found = []
    for first, second in zip(rows, rows, strict=True):
        pair = [pickle.loads(each["sketch"]) for each in (first, second) if each["sketch"]]
        verdict = are_related(*pair) if len(pair) == 2 else None
        found.append(dict(zip(VERDICTS.names, (*first["links"], verdict), strict=True)))
    yield pa.Table.from_pylist(found, VERDICTS)
