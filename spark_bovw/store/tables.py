"""A table that is one Parquet file, or at great length a folder of parts under the same name."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.storage import Location
from spark_bovw.common.types import Array, Mask
from spark_bovw.store.formats import SUCCESS

_PART = re.compile(r"part-(\d+)\.parquet")


def part_name(number: int) -> str:
    return f"part-{number}.parquet"


def files_of(table: Location) -> list[Location]:
    if (found := table.stat()) is None:
        raise FileNotFoundError(str(table))
    if not found.is_folder:
        return [table]
    matches = filter(None, (_PART.fullmatch(child.name) for child in table.scan()))
    return [table / match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def read_batches(table: Location, columns: list[str] | None = None) -> Iterator[pa.Table]:
    return (batch for file in files_of(table) for batch in file.read_batches(columns))


def remove_parts(folder: Location, keep: Collection[str] = ()) -> None:
    for child in folder.children():
        if _PART.fullmatch(child.name) and child.name not in keep:
            (folder / child.name).delete()


def remove_table(table: Location) -> None:
    """A folder goes only if that leaves nothing of anyone else's in it."""
    if (found := table.stat()) and found.is_folder:
        (table / SUCCESS).delete()
        remove_parts(table)
        if table.children():
            return
    table.delete()


def make_room(table: Location, *, for_parts: bool) -> None:
    if (found := table.stat()) and found.is_folder != for_parts:
        remove_table(table)


def copy_table(source: Location, target: Location) -> None:
    """Make `target` hold the table, and leave it untouched if it does."""
    files = files_of(source)
    make_room(target, for_parts=files != [source])
    if files == [source]:
        source.copy_to(target)
        return
    for file in files:
        data, copy = file.read(), target / file.name
        if not copy.stat() or copy.read() != data:
            (target / SUCCESS).delete()
            copy.write(data)
    remove_parts(target, {file.name for file in files})
    (source / SUCCESS).copy_to(target / SUCCESS)


def first_rows(
    tables: Iterable[pa.Table], order: Sequence[tuple[str, str]], count: int
) -> pa.Table:
    """The first rows in some order, in memory that does not grow with the rest."""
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


def distinct(table: pa.Table, column: str) -> pa.Table:
    """The first row with each value."""
    return table.take(pc.index_in(table[column].unique(), table[column]))


def with_columns(table: pa.Table, **columns: object) -> pa.Table:
    """These added or replaced. Anything but a list or an array stands for a constant."""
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
    cells, mask = lists.combine_chunks(), np.zeros((len(lists), len(names) + 1), bool)
    places = pc.index_in(cells.flatten(), pa.array(names)).fill_null(len(names))
    mask[pc.list_parent_indices(cells).to_numpy(), places.to_numpy()] = True
    return mask[:, :-1]


def padded(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """With nulls for the schema's columns that it lacks, as an earlier version wrote it."""
    lacking = (field for field in schema if field.name not in table.column_names)
    return with_columns(table, **{each.name: pa.nulls(len(table), each.type) for each in lacking})


def _first(tables: list[pa.Table], order: Sequence[tuple[str, str]], count: int) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(pc.sort_indices(table, order)[:count])
