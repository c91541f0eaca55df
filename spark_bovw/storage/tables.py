"""A table that is one Parquet file or, if it is very long, a folder of parts of the same name."""

import re
from collections.abc import Collection, Iterator

import pyarrow as pa

from spark_bovw.errors import DamagedFileError
from spark_bovw.storage.location import SUCCESS, Location

_PART = re.compile(r"part-(\d+)\.parquet")


def part_name(number: int) -> str:
    return f"part-{number}.parquet"


def files_of(table: Location) -> list[Location]:
    found = table.stat()
    if found is None:
        raise FileNotFoundError(str(table))
    if not found.is_folder:
        return [table]
    matches = filter(None, (_PART.fullmatch(child.name) for child in table.scan()))
    return [table / match[0] for match in sorted(matches, key=lambda match: int(match[1]))]


def read_batches(table: Location, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Read a table in batches. A file with no rows, as `forget` may leave, gives an empty one."""
    return (batch for file in files_of(table) for batch in _at_least_one_batch(file, columns))


def _at_least_one_batch(file: Location, columns: list[str] | None) -> Iterator[pa.Table]:
    is_empty = True
    for batch in file.read_batches(columns):
        is_empty = False
        yield batch
    if is_empty:
        yield file.read_table(columns)


def is_damaged_table(file: Location) -> bool:
    try:
        file.read_schema()
    except FileNotFoundError:
        return False
    except DamagedFileError:
        return True
    return False


def remove_parts(folder: Location, keep: Collection[str] = ()) -> None:
    for child in folder.children():
        if _PART.fullmatch(child.name) and child.name not in keep:
            (folder / child.name).delete()


def remove_table(table: Location) -> None:
    """Delete a table. Its folder stays if it holds any other files."""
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
    """Copy the table to `target`, without rewriting files that are already the same."""
    files = files_of(source)
    make_room(target, for_parts=files != [source])
    if files == [source]:
        source.copy_to(target)
        return
    for file in files:
        data = file.read()
        copy = target / file.name
        if not copy.stat() or copy.read() != data:
            (target / SUCCESS).delete()
            copy.write(data)
    remove_parts(target, {file.name for file in files})
    (source / SUCCESS).copy_to(target / SUCCESS)
