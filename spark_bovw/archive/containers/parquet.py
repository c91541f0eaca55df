"""Parquet files with a binary column, or a Hugging Face image column."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, count
from typing import Any, BinaryIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from spark_bovw.archive.delta import DeltaTable, delta_table_around
from spark_bovw.archive.entries import DAMAGED, Entry, as_label
from spark_bovw.archive.grouping import usual_group, usual_group_columns
from spark_bovw.archive.names import split_named
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.spelling import plain_label
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.storage.location import Location

Partition = dict[str, str | None]
"""The columns that have one value for a whole file, by their names in lower case."""

_BATCH_ROWS = 16  # Readers count rows, not bytes.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Parquet:
    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None:
        self._location = location
        self._options = options
        with _as_damage():
            self._file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        self._groups = [self._file.metadata.row_group(i) for i in range(self._file.num_row_groups)]
        self._starts = [0, *accumulate(group.num_rows for group in self._groups)]
        self._cursor: Iterator[Any] = iter(())
        # Where the cursor stands, and the value that it read last.
        self._group = -1
        self._row = -1
        self._value = pa.scalar(None)

    def entries(self, file: str, enough: int | None) -> Iterator[Entry]:
        partition = _partition(file)
        deleted: set[int] = set()
        if self._table:
            live = self._table.file_at(self._location)
            if live is None:
                raise UnreadableImageError("missing", "its Delta table no longer uses this file")
            partition |= {name.lower(): text for name, text in live.partition.items()}
            deleted = set(live.deleted.tolist())
        if self._image_column(self._names) is None:
            return
        for index, group in enumerate(self._groups):
            labels = self._texts(index, self._options.label_field, partition)
            splits = self._texts(index, "split", partition)
            owners = self._owners(index, partition)
            size = min(group.total_byte_size // max(group.num_rows, 1), self._options.max_bytes)
            rows = range(self._starts[index], self._starts[index + 1])
            for row, label, split, owner in zip(rows, labels, splits, owners, strict=True):
                if row in deleted:
                    continue
                yield Entry(
                    file,
                    member=str(row),
                    size=size,
                    offset=row,
                    label=label,
                    split=split_named(split or "") or split,
                    group=owner,
                    declared=True,
                )

    def read(self, entry: Entry, at_most: int) -> bytes:
        group = bisect_right(self._starts, entry.offset) - 1
        if group != self._group or entry.offset < self._row:
            batches = self._file.iter_batches(
                _BATCH_ROWS, [group], [self._column], use_threads=False
            )
            self._cursor = (value for batch in batches for value in batch.column(0))
            self._group = group
            self._row = self._starts[group] - 1
        with _as_damage():
            while self._row < entry.offset:
                self._value = next(self._cursor)
                self._row = self._row + 1
        value: dict[str, Any] | bytes | None = self._value.as_py()
        if isinstance(value, dict) and value["bytes"] is None and value.get("path"):
            return (self._location.parent / str(value["path"])).read(at_most)
        data: bytes | None = value["bytes"] if isinstance(value, dict) else value
        if data is None:
            raise UnreadableImageError("missing", "the row's image is null")
        return data[:at_most]

    @cached_property
    def _table(self) -> DeltaTable | None:
        return delta_table_around(self._location.parent)

    @cached_property
    def _names(self) -> dict[str, str]:
        """The name under which the file stores each column. A Delta table may rename or drop it."""
        stored = self._file.schema_arrow.names
        if self._table is None:
            return {name: name for name in stored}
        return {name: own for name, own in self._table.stored_names.items() if own in stored}

    @cached_property
    def _column(self) -> str | None:
        """The column to read. Where the file has only one of images, no table need be asked."""
        stored = image_columns(self._file.schema_arrow)
        return stored[0] if len(stored) == 1 else self._image_column(self._names)

    def _image_column(self, stored_names: dict[str, str]) -> str | None:
        stored = image_columns(self._file.schema_arrow)
        names = [name for name, own in stored_names.items() if own in stored]
        wanted = self._options.image_field or (names[0] if len(names) == 1 else "image")
        if names and wanted not in names:
            raise InputError(
                f"{self._location}: set ingest.image_field to one of {', '.join(names)}"
            )
        return stored_names[wanted] if names else None

    def _owners(self, group: int, partition: Partition) -> list[str | None]:
        """Read each row's group, from the column that is set or else from the usual ones."""
        stated = self._options.group_field
        label = self._options.label_field.lower()
        kinds = {field.name: field.type for field in self._file.schema_arrow}
        names = [name for name, own in self._names.items() if _holds_one_value(kinds[own])]
        names += [name for name in partition if name not in names]
        known = self._table.stored_names if self._table else names  # Its files may be older.
        if stated and stated.lower() not in map(str.lower, known):
            raise InputError(
                f"{self._location}: no column is named {stated}; set ingest.group_field to one "
                f"of {', '.join(names)}"
            )
        if stated is not None:
            return self._texts(group, stated, partition)
        usual = usual_group_columns(name for name in names if name.lower() != label)
        columns = (self._texts(group, name, partition) for name in ("group", *usual))
        return [own or usual_group(usual, cells) for own, *cells in zip(*columns, strict=True)]

    def _texts(self, group: int, wanted: str, partition: Partition) -> list[str | None]:
        """Read one row group's column as text. A column that is not there is null."""
        schema = self._file.schema_arrow
        name = next((n for n in self._names if n.lower() in (wanted.lower(), f"{wanted}s")), None)
        if name is None or not wanted:
            return [_plain(partition.get(wanted.lower()))] * self._groups[group].num_rows
        stored = self._names[name]
        kind = schema.field(stored).type
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        holds_tags = is_list and wanted == self._options.label_field
        if pa.types.is_nested(kind.value_type if holds_tags else kind):
            raise InputError(
                f"{self._location}: {name} holds {kind}, but an image has one {wanted}"
            )
        with _as_damage():
            column = self._file.read_row_group(group, [stored], use_threads=False).column(0)
        return list(map(_plain, _as_values(schema, stored, column)))


def image_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if _holds_images(field.type)]


def parquet_rows(streams: Iterable[BinaryIO]) -> Iterator[tuple[int, Sequence[object]]]:
    """Yield the header and then the numbered rows of a table that names images but holds none."""
    names: list[str] = []
    numbers = count(1)
    for stream in streams:
        with stream, _as_damage():
            file = pq.ParquetFile(stream)
            if not names:
                names = file.schema_arrow.names
                yield 0, names
            for batch in file.iter_batches(8192, columns=names, use_threads=False):
                columns = [_as_values(file.schema_arrow, name, batch[name]) for name in names]
                for row in zip(*columns, strict=True):
                    yield next(numbers), row


def delta_rows(table: DeltaTable) -> Iterator[tuple[int, Sequence[object]]]:
    """Yield the header and then the numbered live rows, without any column of images."""
    names = [name for name in table.schema.names if name not in image_columns(table.schema)]
    yield 0, names
    stored_names = {name: table.stored_names[name] for name in names}
    numbers = count(1)
    for path, live in sorted(table.files.items()):
        if (table.folder / path).stat() is None:
            raise InputError(f"its file {path} is missing; restore it, or repair the table")
        deleted = set(live.deleted.tolist())
        for row, values in enumerate(_records(table.folder / path, stored_names)):
            if row not in deleted:
                values.update(live.partition)
                yield next(numbers), [values.get(name) for name in names]


def _records(file: Location, stored_names: dict[str, str]) -> Iterator[dict[str, object]]:
    """Yield each row's values by name, for those of the columns that the file has."""
    with file.open() as stream, _as_damage():
        parquet = pq.ParquetFile(stream)
        schema = parquet.schema_arrow
        found = {name: own for name, own in stored_names.items() if own in schema.names}
        for batch in parquet.iter_batches(8192, columns=list(found.values()), use_threads=False):
            columns = {name: _as_values(schema, own, batch[own]) for name, own in found.items()}
            for row in range(batch.num_rows):
                yield {name: values[row] for name, values in columns.items()}


def _as_values(schema: pa.Schema, name: str, column: pa.Array) -> list[Any]:
    """Convert a column to text, lists or dicts. Hugging Face's class numbers become names."""
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    feature = info.get("features", {}).get(name, {})
    feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    classes = feature.get("names", [])
    renamed: dict[str | None, str | None] = {str(n): text for n, text in enumerate(classes)}
    if pa.types.is_nested(column.type):
        return [
            [renamed.get(str(each), each) for each in cell] if isinstance(cell, list) else cell
            for cell in column.to_pylist()
        ]
    if pa.types.is_floating(column.type):
        renamed["nan"] = None
    if classes:
        renamed["-1"] = None
    return [renamed.get(text, text) or None for text in column.cast(pa.string()).to_pylist()]


def _plain(value: list[object] | str | None) -> str | None:
    if isinstance(value, list):
        return as_label(plain_label(str(tag)) for tag in value if tag is not None)
    return plain_label(value or "") or None


def _partition(file: str) -> Partition:
    """The columns that a partitioned table keeps in its folders' names, as in label=cat/."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/", file)
    return {key.lower(): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _holds_one_value(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and not _holds_images(kind)


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    binary = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view)
    return any(test(kind) for test in binary)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError, StopIteration) as error:  # A failed cursor stops early.
        raise UnreadableImageError(DAMAGED, f"the Parquet file cannot be read: {error}") from error
