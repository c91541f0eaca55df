"""Sorting rows that hold many kilobytes each.

DuckDB cannot spill enough of such rows: to sort 3 GB of them, it needs about 3 GB of memory. So
their binary values wait in a file, and DuckDB sorts only where each one lies.
"""

import pickle
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import Any

import duckdb
import pyarrow as pa

from spark_bovw.engine.tasks import WIDE_BATCH_ROWS


def sorted_through_disk(
    database: duckdb.DuckDBPyConnection, query: duckdb.DuckDBPyRelation, order: str, folder: str
) -> pa.RecordBatchReader:
    """Return the query's rows, sorted by the columns in `order`, of which none may be binary."""
    rows = query.to_arrow_reader(WIDE_BATCH_ROWS)
    return pa.RecordBatchReader.from_batches(rows.schema, _sorted(database, rows, order, folder))


def _sorted(
    database: duckdb.DuckDBPyConnection, rows: pa.RecordBatchReader, order: str, folder: str
) -> Iterator[pa.RecordBatch]:
    schema = rows.schema
    wide = {field.name for field in schema if pa.types.is_binary(field.type)}
    narrow = pa.schema(
        [each.with_type(pa.int64()) if each.name in wide else each for each in schema]
    )

    def converted(
        batch: pa.RecordBatch, change: Callable[[Any], Any], to: pa.Schema
    ) -> pa.RecordBatch:
        columns = {name: [*map(change, batch[name].to_pylist())] for name in wide}
        return pa.record_batch([columns.get(name, batch[name]) for name in to.names], schema=to)

    with TemporaryFile(dir=folder) as values, TemporaryFile(dir=folder) as others:

        def put(value: bytes | None) -> int:
            place = values.tell()
            pickle.dump(value, values)
            return place

        def get(place: int) -> Any:
            values.seek(place)
            return pickle.load(values)

        with pa.ipc.new_stream(others, narrow) as writer:
            for batch in rows:
                writer.write_batch(converted(batch, put, narrow))
        others.seek(0)
        places = database.from_arrow(pa.ipc.open_stream(others)).order(order)
        for batch in places.to_arrow_reader(WIDE_BATCH_ROWS):
            yield converted(batch, get, schema)
