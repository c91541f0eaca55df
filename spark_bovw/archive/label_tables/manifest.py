"""A table that names images: CSV, JSON Lines or Parquet, on storage or inside a container."""

import io
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

from spark_bovw.archive.containers.parquet import NESTED, parquet_rows
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.label_tables.columns import Cells, Columns, text_at
from spark_bovw.archive.label_tables.delimited import Rows, delimited_rows, text_lines
from spark_bovw.archive.label_tables.spreadsheet import as_cell, from_cell, is_wrapped
from spark_bovw.archive.names import split_named
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.errors import InputError, NoSuchColumnError
from spark_bovw.storage.location import Location

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")

_FIRST_ROWS = 1000


@dataclass(frozen=True)
class Manifest:
    file: Location
    member: Entry | None = None
    """Where the file is a container."""

    def __str__(self) -> str:
        return f"{self.file}!{self.member.member}" if self.member else str(self.file)

    def columns(self, options: IngestOptions) -> Columns:
        with self._opened(options) as (columns, _):
            return columns

    def rows(self, options: IngestOptions) -> Iterator[Entry]:
        """Each with its path as it was typed, and its line in the place of an offset.

        Its `detail` says whether its label is a prediction.
        """
        with self._opened(options) as (columns, rows):
            for line, cells in rows:
                try:
                    yield _entry(columns, cells, line)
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
        if name.endswith(".parquet"):
            yield from parquet_rows(self._streams(options))
        elif name.endswith((".jsonl", ".ndjson")):
            yield from _json_rows(next(self._streams(options)))
        else:
            yield from delimited_rows(next(self._streams(options)), options)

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
    if not ((found := table.stat()) and found.is_folder):
        return [table]
    names = (child.name for child in table.children())
    return [table / n for n in names if n.endswith(".parquet") and not n.startswith((".", "_"))]


def _entry(columns: Columns, cells: Cells, line: int) -> Entry:
    typed, label = cells[columns.path], columns.label_of(cells)
    split, group = (text_at(cells, column) for column in (columns.split, columns.group))
    if not typed.strip():
        raise InputError("the path is empty")
    for column in (n for n in (columns.label, columns.split, columns.group) if n is not None):
        if cells[column] == NESTED:
            raise InputError(
                f"{columns.header[column]} holds a list; join it, and set ingest.label_separator"
            )
        if "\n" in cells[column].strip() and not is_wrapped(cells[column]):
            raise InputError("a cell spans lines; is a quote left open?")
    if split and not split_named(split):
        raise InputError(f"the split is {split!r}; it must be train, test or validation")
    path = typed if (plain := from_cell(typed)) == typed.strip() else plain
    split, origin = split and split_named(split), columns.origin_of(cells)
    return Entry(path, None, 0, line, label, split, group, declared=True, detail=origin)


def _json_rows(stream: BinaryIO) -> Rows:
    def parsed() -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in enumerate(text_lines(stream), 1):
            try:
                if isinstance(values := json.loads(line.strip() or "{}"), dict):
                    yield from [(number, values)] * bool(values)
                    continue
            except (ValueError, RecursionError):
                pass
            raise InputError(f"line {number}: not a JSON object")

    def text(value: object) -> str:
        if isinstance(value, list | dict):
            return NESTED
        return as_cell(value) if isinstance(value, str) else "" if value is None else str(value)

    records = parsed()
    first = list(islice(records, _FIRST_ROWS))
    header = list(dict.fromkeys(key for _, values in first for key in values))
    if "label" not in map(str.lower, header) and len(first) == _FIRST_ROWS:
        header.append("label")  # Only later rows may have one.
    yield 0, header
    for number, values in chain(first, records):
        yield number, [text(values.get(key)) for key in header]
