"""DataFrames in and out of storage, and ways to deal their rows to tasks."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import BYTES_PER_IMAGE, CHUNK_IMAGES
from spark_bovw.cluster.executors import TASKS_PER_CORE, Cluster, sql_type
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.storage import Location, as_parquet
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.tables import (
    files_of,
    groups,
    make_room,
    part_name,
    remove_parts,
    with_columns,
)

PART_ROWS = 50_000
ONE_FILE_ROWS = 200_000
_SAMPLES_PER_RANGE = 16
_WRITTEN = pa.schema({"name": pa.string(), "hash": pa.string()})


def read(cluster: Cluster, table: Location, schema: pa.Schema) -> DataFrame:
    return cluster.produce(
        partial(Location.read_batches, columns=schema.names), files_of(table), schema
    )


def write(
    cluster: Cluster,
    frame: DataFrame,
    rows: int,
    table: Location,
    schema: pa.Schema,
    *,
    in_parts: bool = False,
) -> str:
    """Sorted by the first column: one file, or past `ONE_FILE_ROWS` a folder. Gives its digest."""
    in_parts |= rows > ONE_FILE_ROWS
    make_room(table, for_parts=in_parts)
    task, frame = partial(_write, table, in_parts), frame.select(schema.names)
    size = PART_ROWS if in_parts else rows
    written: list[Any] = (
        by_range(cluster, task, frame, schema, rows, size, _WRITTEN, schema.names[0]).collect()
        if rows
        else next(task(0, schema.empty_table())).to_pylist()
    )
    if in_parts:
        remove_parts(table, {row["name"] for row in written})
        (table / SUCCESS).write(b"")
    return digest(sorted(written))


def collect(frame: DataFrame, schema: pa.Schema) -> pa.Table:
    """Of a bounded number of rows."""
    rows = frame.select(schema.names).collect()
    return pa.table([[row[n] for row in rows] for n in range(len(schema))], schema=schema)


def conform(frame: DataFrame, schema: pa.Schema) -> DataFrame:
    """The schema's columns, null where the frame has none."""
    present = set(frame.columns)
    return frame.select(
        [
            field.name
            if field.name in present
            else sql.lit(None).cast(sql_type(field.type)).alias(field.name)
            for field in schema
        ]
    )


def count_of(condition: Column) -> Column:
    return sql.count(sql.when(condition, 1))


def chunks_of_work() -> Column:
    """An aggregate: about how many chunks some entries make."""
    images = sql.coalesce(sql.sum(1 + sql.col("size") / BYTES_PER_IMAGE), sql.lit(0))
    return sql.least(sql.ceil(images / CHUNK_IMAGES), sql.count("*"))


def spread(frame: DataFrame, tasks: int, *order: str) -> DataFrame:
    """Even runs in this order. Spark samples the frame first, so it should be cached."""
    return frame.repartitionByRange(tasks, *order).sortWithinPartitions(*order)


def by_chunk(
    cluster: Cluster,
    function: OnTables,
    frame: DataFrame,
    chunks: int,
    schema: pa.Schema,
    per_core: int = TASKS_PER_CORE,
) -> DataFrame:
    """The function takes a task's chunks, each as one table of its rows, in no order."""
    dealt = spread(frame, cluster.task_count(chunks, per_core), "chunk")
    return cluster.apply(partial(_grouped, function, "chunk"), dealt, schema)


def by_range(
    cluster: Cluster,
    function: Callable[[int, pa.Table], Iterable[pa.Table]],
    frame: DataFrame,
    columns: pa.Schema,
    rows: int,
    size: int,
    schema: pa.Schema,
    key: str = "image_id",
) -> DataFrame:
    """The function takes runs of about `size` rows in the key's order, each with its number.

    Spark's own ranges come from a random sample. These depend on the rows alone, so that two
    attempts cut them alike. The frame has the `columns`.
    """
    if rows <= size:
        numbered, count = frame.withColumn("range", sql.lit(0)), 1
    else:
        is_sampled = sql.pmod(sql.xxhash64(key), sql.lit(max(1, size // _SAMPLES_PER_RANGE))) == 0
        sample = sorted(row[0] for row in frame.where(is_sampled).select(key).collect())
        bounds = sample[_SAMPLES_PER_RANGE::_SAMPLES_PER_RANGE]
        ranged = columns.append(pa.field("range", pa.int64()))
        numbered = cluster.apply(partial(_number, key, bounds), frame, ranged)
        count = len(bounds) + 1
    dealt = numbered.repartition(count, "range").sortWithinPartitions("range", key)
    return cluster.apply(partial(_each_range, function, columns), dealt, schema)


def _grouped(function: OnTables, column: str, tables: Iterator[pa.Table]) -> Iterable[pa.Table]:
    return function(groups(tables, column))


def _number(key: str, bounds: Sequence[str], tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        yield with_columns(table, range=[bisect_right(bounds, v) for v in table[key].to_pylist()])


def _each_range(
    function: Callable[[int, pa.Table], Iterable[pa.Table]],
    columns: pa.Schema,
    tables: Iterator[pa.Table],
) -> Iterator[pa.Table]:
    for rows in groups(tables, "range"):
        yield from function(rows["range"][0].as_py(), rows.select(columns.names).cast(columns))


def _write(table: Location, in_parts: bool, number: int, rows: pa.Table) -> Iterator[pa.Table]:
    file, data = table / part_name(number) if in_parts else table, as_parquet(rows.combine_chunks())
    file.write(data)
    yield pa.table([[file.name], [content_hash(data)]], schema=_WRITTEN)
