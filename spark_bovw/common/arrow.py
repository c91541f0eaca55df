"""Small operations on Arrow tables that are in memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.types import Array, Mask

Batches = Iterator[pa.Table]

_TYPES: dict[object, pa.DataType] = {str: pa.string(), bytes: pa.binary(), bool: pa.bool_()}
_TYPES |= {int: pa.int64(), float: pa.float64(), list[str]: pa.list_(pa.string())}


def schema_of(*parts: str | pa.Schema, **typed: object) -> pa.Schema:
    """Build a schema from names of text columns, other schemas, and `name=type` arguments.

    A type is Python's, such as `int` or `list[str]`, or Arrow's. A repeated column counts once.
    """
    schemas = [pa.schema({each: pa.string()}) if isinstance(each, str) else each for each in parts]
    schemas.append(pa.schema({name: _TYPES.get(kind, kind) for name, kind in typed.items()}))
    return pa.unify_schemas(schemas)


def one_row(schema: pa.Schema, *values: object) -> pa.Table:
    return pa.table([[value] for value in values], schema=schema)


def first_rows(
    tables: Iterable[pa.Table], order: Sequence[tuple[str, str]], count: int
) -> pa.Table:
    """Return the first `count` rows in sorted order, without holding all the rows in memory."""
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) > 2 * count:
            held = [_first(held, order, count)]
    return _first(held, order, count)


def groups(tables: Iterable[pa.Table], column: str) -> Iterator[pa.Table]:
    """Each run of rows that are equal in a column, which holds no null."""
    run: list[pa.Table] = []
    for table in filter(len, tables):
        keys = table[column]
        changes = np.flatnonzero(pc.not_equal(keys[1:], keys[:-1]).to_numpy()) + 1
        for start, end in pairwise([0, *changes, len(table)]):
            if run and run[0][column][0] != keys[start]:
                yield pa.concat_tables(run)
                run = []
            run.append(table[start:end])
    if run:
        yield pa.concat_tables(run)


def values_of(tables: Iterable[pa.Table], column: str) -> Iterator[Any]:
    return (value for table in tables for value in table[column].to_pylist())


def distinct(table: pa.Table, column: str) -> pa.Table:
    """The first row with each value."""
    return table.take(pc.index_in(table[column].unique(), table[column]))


def with_columns(table: pa.Table, **columns: object) -> pa.Table:
    """Add or replace columns. A value that is not a list or an array is repeated in every row."""
    sequences = (list, np.ndarray, pa.Array, pa.ChunkedArray)
    full = {
        name: values if isinstance(values, sequences) else pa.repeat(values, len(table))
        for name, values in columns.items()
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | full)


def as_lists(rows: Array) -> pa.Array:
    """A column with a list for each row."""
    bounds = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    return pa.ListArray.from_arrays(bounds, rows.ravel())


def mask_of(lists: pa.ChunkedArray, names: Sequence[str]) -> Mask:
    """(rows, names): which of the names each list holds."""
    cells = lists.combine_chunks()
    mask = np.zeros((len(lists), len(names) + 1), bool)
    places = pc.index_in(cells.flatten(), pa.array(names)).fill_null(len(names))
    mask[pc.list_parent_indices(cells).to_numpy(), places.to_numpy()] = True
    return mask[:, :-1]


def padded(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Add the schema's missing columns as nulls, as a table from an earlier version needs."""
    lacking = (field for field in schema if field.name not in table.column_names)
    return with_columns(table, **{each.name: pa.nulls(len(table), each.type) for each in lacking})


def _first(tables: list[pa.Table], order: Sequence[tuple[str, str]], count: int) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(pc.sort_indices(table, order)[:count])
