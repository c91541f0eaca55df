"""A ledger's rows as a table. Each has the name of its file as `segment`."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.only import are_below
from spark_bovw.common.arrow import Batches, padded, schema_of, with_columns
from spark_bovw.engine import Engine, Table, quoted
from spark_bovw.ledger.segments import Segment
from spark_bovw.ledger.state import Ledger
from spark_bovw.storage.location import Location

FEW_KEYS = 100_000  # Up to this many keys are sent to each task. More are joined with all rows.

Test = Callable[[pa.ChunkedArray], pa.ChunkedArray]


def rows_of(engine: Engine, ledger: Ledger, schema: pa.Schema, places: Sequence[str] = ()) -> Table:
    """Read the ledger's rows, or only those at or below `places` if any are given."""
    ledger = ledger.near(places)
    engine.expect(ledger.rows)
    test = partial(are_below, places=places) if places else None
    return _table(engine, ledger.files(), schema, "location", test)


def matching(
    keys: Table, schema: pa.Schema, *ledgers: Ledger, files: Sequence[Location] = ()
) -> Table:
    """Read the rows that match `keys`, a table that has one of the schema's columns.

    With few keys, a segment's key column is read first, and for `location` a segment whose range
    holds no key is not opened.
    """
    engine = keys.engine
    (column,) = keys.columns
    few = [row[0] for row in keys.distinct().top(FEW_KEYS + 1, quoted(column)).rows()]
    if len(few) > FEW_KEYS:
        engine.expect(sum(ledger.rows for ledger in ledgers))
        files = [*files, *(file for ledger in ledgers for file in ledger.files())]
        return _table(engine, files, schema, column, None).join(keys, column, how="semi")

    def may_hold(segment: Segment) -> bool:
        if column != "location":
            return True
        first_key = bisect_left(few, segment.first)
        return first_key < len(few) and few[first_key] <= segment.last

    chosen = (file for each in ledgers for file in each.files(filter(may_hold, each.segments)))
    test = partial(_is_among, pa.array(few, pa.string()))
    return _table(engine, [*files, *chosen] if few else [], schema, column, test)


def _table(
    engine: Engine, files: Sequence[Location], schema: pa.Schema, column: str, test: Test | None
) -> Table:
    return engine.produce(partial(_read, schema, column, test), files, schema_of(schema, "segment"))


def _is_among(keys: pa.Array, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(values, keys)


def _read(schema: pa.Schema, column: str, test: Test | None, file: Location) -> Batches:
    if test and not pc.any(test(padded(file.read_table([column]), schema)[column])).as_py():
        return
    for rows in file.read_batches([*{column, *schema.names}]):
        chosen = rows.filter(test(rows[column])) if test else rows
        yield with_columns(padded(chosen, schema), segment=file.name)
