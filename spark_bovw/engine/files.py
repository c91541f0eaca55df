"""Tables in and out of Parquet files, and ways to share out their rows."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import pyarrow as pa

from spark_bovw.archive.parts.places import with_places
from spark_bovw.common.arrow import Batches, groups, one_row, padded, schema_of, with_columns
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.engine.base import TASKS_PER_CORE, Engine
from spark_bovw.engine.table import Table, quoted
from spark_bovw.engine.tasks import OnBatches
from spark_bovw.storage.location import SUCCESS, Location, as_parquet
from spark_bovw.storage.tables import files_of, make_room, part_name, remove_parts

PART_ROWS = 50_000
ONE_FILE_ROWS = 200_000
_SAMPLES_PER_RANGE = 16
_WRITTEN = schema_of("name", "hash")


def read_table(engine: Engine, table: Location, schema: pa.Schema) -> Table:
    return read_files(engine, files_of(table), schema)


def read_files(engine: Engine, files: Sequence[Location], schema: pa.Schema) -> Table:
    """Read Parquet files as a table. A column that an earlier release did not write is null."""
    return engine.produce(partial(_read, schema), files, schema)


def write_table(
    table: Table,
    rows: int,
    target: Location,
    schema: pa.Schema,
    *,
    in_parts: bool = False,
    is_public: bool = False,
) -> str:
    """Write a table sorted by its first column, and return a digest of the files.

    The target is one file, or a folder of parts if `in_parts` or past `ONE_FILE_ROWS` rows.
    A table that `is_public` is one of images for users, and gains the columns of `PLACES`.
    """
    in_parts |= rows > ONE_FILE_ROWS
    make_room(target, for_parts=in_parts)
    task = partial(_write, target, in_parts, is_public)
    if rows:
        size = PART_ROWS if in_parts else rows
        parts = by_range(task, table, schema, rows, size, _WRITTEN, schema.names[0])
        written = parts.collect(_WRITTEN)
    else:
        written = next(task(0, schema.empty_table()))
    names = written["name"].to_pylist()
    if in_parts:
        remove_parts(target, set(names))
        (target / SUCCESS).write(b"")
    return digest(sorted(zip(names, written["hash"].to_pylist(), strict=True)))


def by_chunk(
    function: OnBatches,
    table: Table,
    chunks: int,
    schema: pa.Schema,
    per_core: int = TASKS_PER_CORE,
) -> Table:
    """Apply a function in tasks. It gets the task's chunks, each as one table of unsorted rows."""
    tasks = table.engine.task_count(chunks, per_core)
    return table.in_ranges(tasks, "chunk").apply(partial(_grouped, function, "chunk"), schema)


def by_range(
    function: Callable[[int, pa.Table], Iterable[pa.Table]],
    table: Table,
    columns: pa.Schema,
    rows: int,
    size: int,
    schema: pa.Schema,
    key: str = "image_id",
) -> Table:
    """Split the rows into key ranges of about `size`, and call `function(number, rows)` on each.

    An engine's own ranges may come from a random sample. These depend on the rows alone, so that
    every attempt on every engine cuts them alike. The function gets only the `columns`.
    """
    table = table.select(*columns.names)
    if rows <= size:
        bounds = []
        numbered = table.with_columns(range="0")
    else:
        bounds = _range_bounds(table, key, size)
        numbered = table.apply(partial(_number, key, bounds), schema_of(columns, range=int))
    ranges = numbered.in_groups(len(bounds) + 1, "range", key)
    return ranges.apply(partial(_each_range, function, columns), schema)


def _range_bounds(table: Table, key: str, size: int) -> list[str]:
    """Keys that lie about `size` rows apart, from a sample that their hashes choose."""
    limit = int(0xFFFFFFFF * min(1, _SAMPLES_PER_RANGE / size))
    sampled = table.where(f"md5({quoted(key)}) < '{limit:08x}'").select(key)
    keys = sorted(getattr(row, key) for row in sampled.rows())
    return keys[_SAMPLES_PER_RANGE::_SAMPLES_PER_RANGE]


def _read(schema: pa.Schema, file: Location) -> Batches:
    return (padded(rows, schema) for rows in file.read_batches(schema.names))


def _grouped(function: OnBatches, column: str, tables: Batches) -> Iterable[pa.Table]:
    return function(groups(tables, column))


def _number(key: str, bounds: Sequence[str], tables: Batches) -> Batches:
    for table in tables:
        numbers = [bisect_right(bounds, value) for value in table[key].to_pylist()]
        yield with_columns(table, range=numbers)


def _each_range(
    function: Callable[[int, pa.Table], Iterable[pa.Table]], columns: pa.Schema, tables: Batches
) -> Batches:
    for rows in groups(tables, "range"):
        yield from function(rows["range"][0].as_py(), rows.select(columns.names).cast(columns))


def _write(
    table: Location, in_parts: bool, is_public: bool, number: int, rows: pa.Table
) -> Batches:
    file = table / part_name(number) if in_parts else table
    if is_public:
        rows = with_places(rows)
    data = as_parquet(rows.combine_chunks())
    file.write(data)
    yield one_row(_WRITTEN, file.name, content_hash(data))
