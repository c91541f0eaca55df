"""copies: which candidates are copies, by their pixels; and the groups that they form.

Each image is read once, in the archive's order, and its sketch is sent to all who compare it.
"""

import pickle
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED, PlacedReader
from spark_bovw.cluster import tables
from spark_bovw.cluster.components import components
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.search.copies import around_the_best
from spark_bovw.store.tables import groups, with_columns
from spark_bovw.vision.copies import Sketch, are_copies, sketch
from spark_bovw.vision.levels import Levels

PAIRS = pa.schema({"left": pa.string(), "right": pa.string()})
VERDICTS = PAIRS.append(pa.field("is_copy", pa.bool_()))
"""Null where an image cannot be read now."""
GROUPED = pa.schema({"hash": pa.string(), "best": pa.string()})

_SKETCHED = pa.schema(
    {
        **dict.fromkeys(("meeting", "hash"), pa.string()),
        "links": pa.list_(pa.string()),
        "size": pa.int64(),
        "sketch": pa.binary(),
    }
)
_TASK_ROWS = 1024
_LARGEST_GROUP = 10_000  # distinct images, whose sketches a task holds at once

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


def grouped(cluster: Cluster, copies: DataFrame, count: int, side: Side) -> DataFrame:
    """Rows of `GROUPED`, for each image in these cached pairs."""
    both_ways = copies.select(PAIRS.names).union(copies.select("right", "left"))
    links = both_ways.groupBy(sql.col("left").alias("hash")).agg(
        sql.sort_array(sql.collect_list("right")).alias("links")
    )
    roots = components(cluster, copies.select(PAIRS.names)).withColumnRenamed("node", "hash")
    named = links.join(roots, "hash").join(side[0].select("hash", "image_id"), "hash")
    place = sql.row_number().over(Window.partitionBy("root").orderBy("image_id")) - 1
    meeting = sql.concat("root", sql.floor(place / _LARGEST_GROUP).cast("string"))
    wanted = named.select(meeting.alias("meeting"), "hash", "links")
    return _met(cluster, _groups, _sketched(cluster, wanted, 2 * count, side), 2 * count, GROUPED)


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
        verdict = are_copies(*pair) if len(pair) == 2 else None
        found.append(dict(zip(VERDICTS.names, (*first["links"], verdict), strict=True)))
    yield pa.Table.from_pylist(found, VERDICTS)


def _groups(sketches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    found: list[Json] = []
    for meeting in groups(sketches, "meeting"):
        found += _around_the_best([row for row in meeting.to_pylist() if row["sketch"]])
    yield pa.Table.from_pylist(found, GROUPED)


def _around_the_best(rows: list[Json]) -> Iterator[Json]:
    """The best has the most pixels, and then the most bytes."""
    sketches: dict[str, Sketch] = {row["hash"]: pickle.loads(row["sketch"]) for row in rows}
    rows.sort(key=lambda row: (-sketches[row["hash"]].pixels, -row["size"]))
    numbers = {row["hash"]: number for number, row in enumerate(rows)}
    links, hashes = [[numbers[n] for n in row["links"] if n in numbers] for row in rows], [*numbers]
    for group in around_the_best(
        links, lambda a, b: are_copies(sketches[hashes[a]], sketches[hashes[b]])
    ):
        yield from ({"hash": hashes[member], "best": hashes[group[0]]} for member in group)
