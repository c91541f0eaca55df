"""Folders in which a log says which Parquet files count: Delta, Iceberg and Hudi tables.

Their folders also keep the files of earlier versions, with rows that were deleted or replaced.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from spark_bovw.archive.delta import LOG, DeltaTable, above_partitions, delta_table_around
from spark_bovw.errors import InputError
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

_OF_DELTA = re.compile(
    rf"{LOG}|_change_data|_symlink_format_manifest|metadata|.*\.(parquet|crc)|deletion_vector_.*"
)
_OF_ICEBERG = re.compile(
    r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?|(snap-.*|.*-m\d+)\.avro"
)
_TRIED_NAMES = 100


def current(folder: Location, children: Iterable[Stat], *, is_whole: bool) -> Iterator[Stat]:
    """Yield a folder's children, without the files that a Delta table does not use now.

    `is_whole` says that the children are all of the folder's. A folder of other files costs
    no further request.
    """
    rest = iter(children)
    others: set[str] = set()
    is_empty = True
    for child in rest:
        is_empty = False
        if not _may_be_of_table(child):
            yield child
            if child.is_folder:
                others.add(child.name)
        elif table := delta_table_around(folder):
            expected = table.names_in(folder) - others
            yield from _live(table, folder, chain([child], rest), expected, is_whole=is_whole)
        else:
            yield from _unless_refused(folder, chain([child], rest))
    if not is_empty or not is_whole:
        return
    if table := delta_table_around(folder):
        yield from _live(table, folder, (), table.names_in(folder), is_whole=True)


def refuse_other_tables(folder: Location) -> None:
    """Raise if the folder is that of an Iceberg or a Hudi table."""
    if (folder / ".hoodie").stat():
        raise _refusal(folder, "Hudi")
    if _is_icebergs(folder / "metadata"):
        raise _refusal(folder, "Iceberg")


def _may_be_of_table(child: Stat) -> bool:
    is_partition = child.is_folder and "=" in child.name
    return is_partition or child.name.startswith(".hoodie") or bool(_OF_DELTA.fullmatch(child.name))


def _live(
    table: DeltaTable,
    folder: Location,
    children: Iterable[Stat],
    expected: set[str],
    *,
    is_whole: bool,
) -> Iterator[Stat]:
    unseen = set(expected)
    for child in children:
        if child.name in unseen:
            unseen.remove(child.name)
            yield _tagged(table, folder, child)
        elif not _OF_DELTA.fullmatch(child.name):
            yield child
    if not is_whole:
        return
    for name in sorted(unseen):  # They are lost, or were only just written.
        is_folder = table.file_at(folder / name) is None
        yield _tagged(table, folder, (folder / name).stat() or Stat(name, is_folder, 0, None))


def _tagged(table: DeltaTable, folder: Location, child: Stat) -> Stat:
    """A deletion vector changes a file's rows and not its bytes. An update sees it by the tag."""
    file = table.file_at(folder / child.name)
    return child._replace(tag=child.tag + table.tag_of(file)) if file else child


def _unless_refused(folder: Location, children: Iterable[Stat]) -> Iterator[Stat]:
    root = above_partitions(folder)
    if root.name == "data" and _is_icebergs(root.parent / "metadata"):
        raise _refusal(root.parent, "Iceberg")
    for child in children:
        if child.name.startswith(".hoodie"):
            raise _refusal(folder, "Hudi")
        if child.name == "metadata" and child.is_folder and _is_icebergs(folder / "metadata"):
            raise _refusal(folder, "Iceberg")
        yield child


def _is_icebergs(metadata: Location) -> bool:
    with suppress(PermissionError, InputError):
        children = islice(metadata.scan(), _TRIED_NAMES)
        return any(_OF_ICEBERG.fullmatch(child.name) for child in children)
    return False


def _refusal(folder: Location, kind: str) -> InputError:
    return InputError(
        f"{folder} belongs to an Apache {kind} table, whose files also hold deleted and replaced "
        f'rows. Export its current rows, as with spark.read.format("{kind.lower()}").load(TABLE)'
        '.write.parquet("images.parquet"), and give that folder instead'
    )
