"""CSV manifests, as spreadsheets save them. Every cell is text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from posixpath import normpath

from spark_bovw.archive.containers import split_location
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.names import split_named
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt")

_COLUMNS = ("path", "label", "split", "group")
_TITLE_ROWS = 50
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_NO_DELIMITER = "\x1f"  # In a file of one column, commas are part of the path.
_DELIMITERS = (_NO_DELIMITER, ",", ";", "\t", "|")
# What a spreadsheet would run, or rewrite as a number, a date or a truth value: =A1, 007, 1-2.
_NOT_SAFE = re.compile(
    r"'*(\s*[=+\-@\t\r]|(?!(0|[1-9]\d{0,10})$)\.?\d[\d .,:/%e-]*$|(true|false)$)", re.IGNORECASE
)


def as_cell(text: str) -> str:
    """Text that a spreadsheet keeps as text. Reading a manifest undoes this."""
    return f"'{text}" if _NOT_SAFE.match(text) else text


def read_manifest(location: Location) -> Iterator[Entry]:
    """Each row, with its label, split and group, and its line in the place of an offset."""
    with io.TextIOWrapper(location.open(), "utf-8-sig", "surrogateescape", newline="") as text:
        for line, cells in _records(_checked_lines(text, location), location):
            yield _entry(cells, location, line)


def _checked_lines(lines: Iterator[str], location: Location) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if _NOT_UTF8.search(line):
            raise InputError(f'{location}, line {number}: not UTF-8; save it as "CSV UTF-8"')
        yield line


def _entry(cells: dict[str, str], location: Location, line: int) -> Entry:
    path, label, split, group = (cells.get(column) or None for column in _COLUMNS)
    if path is None:
        raise InputError(f"{location}, line {line}: the path is empty")
    if split and not split_named(split):
        raise InputError(
            f"{location}, line {line}: the split is {split!r}; it must be train, test or validation"
        )
    file, member = split_location(path.replace("\\", "/"))
    file = file if "://" in file else normpath(file)
    return Entry(file, member, 0, line, label, split and split_named(split), group, declared=True)


def _records(lines: Iterator[str], location: Location) -> Iterator[tuple[int, dict[str, str]]]:
    head = list(islice(lines, _TITLE_ROWS))
    skipped, delimiter, header = _find_header(head, location)
    rows = csv.reader(chain(head[skipped:], lines), delimiter=delimiter, skipinitialspace=True)
    while True:
        line = skipped + rows.line_num + 1
        try:
            cells = [cell.strip() for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{location}, line {line}: {error}; is a quote left open?") from error
        if any(cells[len(header) :]):
            raise InputError(
                f"{location}, line {line}: more cells than the header has; "
                f"put quotes around any text that holds {delimiter!r}"
            )
        record = dict(zip(header, map(_from_cell, cells), strict=False))
        if any("\n" in record.get(column, "") for column in _COLUMNS):
            raise InputError(f"{location}, line {line}: a cell spans lines; is a quote left open?")
        if any(cells) and [cell.lower() for cell in cells] != header:
            yield line, record


def _from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_SAFE.match(cell) else cell


def _find_header(lines: list[str], location: Location) -> tuple[int, str, list[str]]:
    """The number of lines up to the header, the delimiter, and the columns' names."""
    found = []
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            if "path" in (names := [cell.strip().lower() for cell in cells]):
                found.append((number, delimiter, names))
    if not found:
        raise InputError(
            f"{location}: no header with a column named path in the first {_TITLE_ROWS} lines; "
            "the columns are path and, optionally, label, split and group"
        )
    number, delimiter, names = max(found, key=lambda each: len(set(each[2]) & set(_COLUMNS)))
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise InputError(f"{location}, line {number}: two columns are named {repeated[0]}")
    return number, delimiter, names
