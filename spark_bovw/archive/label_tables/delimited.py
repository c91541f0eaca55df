"""CSV and its kin, as spreadsheets save them. Every cell is text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from typing import BinaryIO

from spark_bovw.archive.label_tables.columns import Cells, known_columns
from spark_bovw.archive.label_tables.spreadsheet import is_wrapped
from spark_bovw.archive.names import IMAGE_ENDING, split_named
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.spelling import plain_label
from spark_bovw.errors import InputError, NoSuchColumnError

Rows = Iterator[tuple[int, Cells]]
"""The header and then each row, as long as the header, with the line where it starts."""

TITLE_ROWS = 50
_NOT_UTF8 = re.compile("[\udc80-\udcff\0]")
_NO_DELIMITER = "\x1f"  # In a file of one column, commas are part of the path.
_DELIMITERS = (_NO_DELIMITER, ",", ";", "\t", "|")
_END = "\x1e"  # A sentinel last line. If it ends up inside a cell, a quote was left open.
_IMAGE = re.compile(rf"{IMAGE_ENDING}\s*$")
_AFTER_IMAGE = re.compile(rf'{IMAGE_ENDING}"?(?: *([,;\t|])|( +)(?=\S)|\s*$)')


def text_lines(stream: BinaryIO) -> Iterator[str]:
    with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="") as text:
        for number, line in enumerate(text, 1):
            if _NOT_UTF8.search(line):
                raise InputError(f'line {number}: not UTF-8; save it as "CSV UTF-8"')
            yield line


def delimited_rows(stream: BinaryIO, options: IngestOptions, numbers: Sequence[int] = ()) -> Rows:
    """`numbers` has what to call each line, where the text was made from a sheet."""
    lines = text_lines(stream)
    head = list(islice(lines, TITLE_ROWS))
    skipped, delimiter, header = _find_header(head, options) or _headless(head)
    body: Iterable[str] = chain(head[skipped:], lines)
    if delimiter == " ":  # A path may hold spaces too, so only those after its ending count.
        body, delimiter = (_AFTER_IMAGE.sub(_tabbed, line, 1) for line in body), "\t"
    yield skipped, header
    rows = csv.reader(chain(body, [_END]), delimiter=delimiter, skipinitialspace=True)
    names = [plain_label(cell).lower() for cell in header]
    while True:
        line = skipped + rows.line_num + 1
        if line < len(numbers):
            line = numbers[line]
        try:
            cells = next(rows)
        except csv.Error as error:
            raise InputError(f"line {line}: {error}; is a quote left open?") from error
        if cells == [_END]:
            return
        if any(_has_taken_rows(cell, n, delimiter, len(header)) for n, cell in enumerate(cells)):
            raise InputError(f"line {line}: a cell spans lines; is a quote left open?")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"line {line}: more cells than the header has; "
                f"put quotes around any text that holds {delimiter!r}"
            )
        cells = [*cells, *[""] * len(header)][: len(header)]
        plain = [plain_label(cell).lower() for cell in cells]
        if any(compress(plain, names)) and plain != names:  # Cells under no header make no row.
            yield line, cells


def _tabbed(match: re.Match[str]) -> str:
    return match[0].rstrip(" ") + "\t" * bool(match[2])


def _has_taken_rows(cell: str, column: int, delimiter: str, columns: int) -> bool:
    """Whether an unclosed quote has swallowed later rows. Other text may span lines."""
    if ("\n" not in cell and "\r" not in cell) or is_wrapped(cell):
        return cell.endswith(_END)
    later = [line.split(delimiter) for line in cell.splitlines()[1:] if delimiter in line]
    return cell.endswith(_END) or any(
        any(map(_IMAGE.search, cells[:-1])) or (len(cells) > column > 0 and " " not in cells[0])
        for cells in later
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: list[str], options: IngestOptions) -> tuple[int, str, Cells] | None:
    """The number of lines up to the header, the delimiter, and the columns' names."""
    found = []
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = _cells(line, delimiter)
            known = known_columns(cells, options)
            if known and not any(map(_IMAGE.search, cells)):
                merit = known, sum(bool(cell.strip()) for cell in cells)
                found.append((merit, (number, delimiter, cells)))
    return max(found, key=lambda each: each[0])[1] if found else None


def _headless(lines: list[str]) -> tuple[int, str, Cells]:
    """Make up a header for a list of paths, each perhaps followed by its label."""
    first = next((line for line in lines if line.strip()), "")
    if match := _AFTER_IMAGE.search(first):
        delimiter = match[1] or (" " if match[2] else _NO_DELIMITER)
        cells = ["", *first[match.end() :].split()] if match[2] else _cells(first, delimiter)
        is_first = bool(match[2]) or _IMAGE.search(cells[0])
        is_label = len(cells) <= 2 or not (
            match[2] or re.fullmatch(r"[-\d. ]*", cells[1]) or split_named(cells[1])
        )
        if is_first and is_label:
            return 0, delimiter, ["path", "label", *[""] * len(cells)][: len(cells)]
    raise NoSuchColumnError(
        f"no header with a column named path in the first {TITLE_ROWS} lines; name the columns "
        "path and label, or set ingest.path_field and ingest.label_field"
    )
