"""A table that names images: in any of our formats, on storage or inside a container."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

from spark_bovw.archive.containers.parquet import delta_rows, parquet_rows
from spark_bovw.archive.delta import DeltaTable, delta_table
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.label_tables.answers import answer_rows, holds_answers
from spark_bovw.archive.label_tables.columns import NOT_TEXT, Cells, Columns, text_at
from spark_bovw.archive.label_tables.delimited import Rows, delimited_rows
from spark_bovw.archive.label_tables.lists import is_written_list
from spark_bovw.archive.label_tables.records import (
    cvat_rows,
    json_lines_rows,
    json_rows,
    stored_rows,
)
from spark_bovw.archive.label_tables.spreadsheet import from_cell, is_wrapped
from spark_bovw.archive.label_tables.time_ranges import TimeColumns
from spark_bovw.archive.label_tables.workbooks import workbook_rows
from spark_bovw.archive.names import SAMPLE, is_named_like_picture, is_named_like_video, split_named
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import split_part
from spark_bovw.archive.reader import Reader
from spark_bovw.errors import InputError, NoSuchColumnError
from spark_bovw.storage.location import Location

EXPORTS = (".json", ".xml")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", *EXPORTS, *_WORKBOOKS)

_FIRST_ROWS = 1000
# In bytes. Files of these kinds are held in memory.
_LARGEST_DOCUMENT = 500_000_000
_LARGEST_WORKBOOK = 100_000_000


@dataclass(frozen=True)
class Manifest:
    file: Location
    member: Entry | None = None
    """The table's entry inside `file`, if that is a container."""

    def __str__(self) -> str:
        return f"{self.file}!{self.member.member}" if self.member else str(self.file)

    def columns(self, options: IngestOptions) -> Columns:
        with self._opened(options) as (columns, _):
            return columns

    def rows(self, options: IngestOptions) -> Iterator[Entry]:
        """Yield an entry for each row, with its path as typed and its line number as `offset`.

        Its `detail` says whether its label is a prediction.
        """
        with self._opened(options) as (columns, rows):
            times = TimeColumns.of(columns.header)
            for line, cells in rows:
                try:
                    yield _entry(columns, times, cells, line)
                except InputError as error:
                    raise InputError(f"line {line}: {error}") from error

    @contextmanager
    def _opened(self, options: IngestOptions) -> Iterator[tuple[Columns, Rows]]:
        try:
            with closing(self._cells(options)) as rows:  # type: ignore[type-var]
                first = list(islice(rows, 1 + _FIRST_ROWS))
                header, *cells = (row for _, row in first)
                yield Columns.of(header, cells, options), chain(first[1:], rows)
        except InputError as error:
            mark = "," if str(error).startswith("line") else ":"
            kind = NoSuchColumnError if isinstance(error, NoSuchColumnError) else InputError
            raise kind(f"{self}{mark} {error}") from error

    def _cells(self, options: IngestOptions) -> Rows:
        name = str(self).lower()
        if delta := self._as_delta_table():
            yield from stored_rows(delta_rows(delta))
        elif self.member is None and holds_answers(self.file.name):
            yield from answer_rows(self.file.parent)
        elif name.endswith(".parquet"):
            yield from stored_rows(parquet_rows(self._streams(options)))
        elif name.endswith((".jsonl", ".ndjson")):
            yield from json_lines_rows(next(self._streams(options)))
        elif name.endswith(".json"):
            yield from json_rows(self._whole(_LARGEST_DOCUMENT), options.label_field)
        elif name.endswith(".xml"):
            yield from cvat_rows(self._whole(_LARGEST_DOCUMENT))
        elif name.endswith(_WORKBOOKS):
            yield from workbook_rows(self._whole(_LARGEST_WORKBOOK), options)
        elif is_named_like_picture(name) or is_named_like_video(name):
            raise InputError("it is not a table; give a CSV file that names it in a column path")
        else:
            yield from delimited_rows(next(self._streams(options)), options)

    def _as_delta_table(self) -> DeltaTable | None:
        found = None if self.member or self.file.is_web else self.file.stat()
        return delta_table(self.file) if found and found.is_folder else None

    def _whole(self, limit: int) -> bytes:
        if (found := self.file.stat()) and found.size > limit:
            raise InputError(f"such a file may have {limit:,} bytes; give its labels as CSV")
        return self.file.read()

    def _streams(self, options: IngestOptions) -> Iterator[BinaryIO]:
        if self.member is None:
            yield from (file.open() for file in parts_of(self.file))
            return
        if self.member.size > options.max_bytes:
            raise InputError(f"it is larger than ingest.max_bytes = {options.max_bytes:,}")
        with Reader(self.file.parent, options) as reader:
            data = reader.raw(self.member._replace(file=self.file.name), options.max_bytes)
        yield io.BytesIO(data)


def parts_of(table: Location) -> list[Location]:
    """The file itself, or the files in a folder of Parquet parts."""
    found = table.stat()
    if found is None or not found.is_folder:
        return [table]
    names = (child.name for child in table.children())
    return [table / n for n in names if n.endswith(".parquet") and not n.startswith((".", "_"))]


def _entry(columns: Columns, times: TimeColumns, cells: Cells, line: int) -> Entry:
    label = columns.label_of(cells)
    _check_cells(columns, cells)
    split = text_at(cells, columns.split)
    if split and split != SAMPLE and not split_named(split):
        raise InputError(f"the split is {split!r}; it must be train, test or validation")
    typed = cells[columns.path]
    unescaped = from_cell(typed)
    path = typed if unescaped == typed.strip() else unescaped  # A name may really end in a space.
    source, part = split_part(path.strip())
    if part is None and is_named_like_video(source) and (span := times.range_of(cells)):
        part = str(span)
    return Entry(
        source if part else path,
        part=part,
        offset=line,
        label=label,
        split=(split_named(split) or SAMPLE) if split else None,
        group=columns.group_of(cells),
        declared=True,
        detail=columns.origin_of(cells),
    )


def _check_cells(columns: Columns, cells: Cells) -> None:
    if not cells[columns.path].strip():
        raise InputError("the path is empty")
    for column in (columns.path, columns.label):
        if column is not None and cells[column].startswith(NOT_TEXT):
            raise InputError(
                f"{columns.header[column]} holds the date or time {cells[column][1:]}, which the "
                "spreadsheet may have made of what was typed. Format the column as text, and "
                "type it again"
            )
    for column in (columns.label, columns.split, columns.group):
        cell = "" if column is None else cells[column].strip()
        if "\n" in cell and not is_wrapped(cell) and not is_written_list(cell):
            raise InputError("a cell spans lines; is a quote left open?")
