"""CSV and its kin, as spreadsheets save them. Every cell is text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice
from typing import BinaryIO, NamedTuple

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
_AFTER_IMAGE = re.compile(
    rf'{IMAGE_ENDING}"?(?: *(?P<delimiter>[,;\t|])|(?P<spaces> +)(?=\S)|\s*$)'
)


class _HeaderLine(NamedTuple):
    lines: int
    """The number of lines up to and including it; 0 if it is made up."""
    delimiter: str
    cells: Cells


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
        body = (_AFTER_IMAGE.sub(_tabbed, line, 1) for line in body)
        delimiter = "\t"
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
        if any(_has_taken_rows(cell, n, delimiter) for n, cell in enumerate(cells)):
            raise InputError(f"line {line}: a cell spans lines; is a quote left open?")
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"line {line}: more cells than the header has; "
                f"put quotes around any text that holds {delimiter!r}"
            )
        cells = _with_length(cells, len(header))
        plain = [plain_label(cell).lower() for cell in cells]
        if any(compress(plain, names)) and plain != names:  # Cells under no header make no row.
            yield line, cells


def _with_length(cells: list[str], length: int) -> list[str]:
    """Cut the cells to this length, or add empty ones."""
    return cells[:length] + [""] * (length - len(cells))


def _tabbed(match: re.Match[str]) -> str:
    ending = match[0].rstrip(" ")
    return f"{ending}\t" if match["spaces"] else ending


def _has_taken_rows(cell: str, column: int, delimiter: str) -> bool:
    """Whether an unclosed quote has swallowed later rows. Other text may span lines."""
    if cell.endswith(_END):
        return True
    if ("\n" not in cell and "\r" not in cell) or is_wrapped(cell):
        return False
    later = [line.split(delimiter) for line in cell.splitlines()[1:] if delimiter in line]
    return any(_looks_like_row(cells, column) for cells in later)


def _looks_like_row(cells: Cells, open_column: int) -> bool:
    names_image = any(map(_IMAGE.search, cells[:-1]))
    starts_with_word = len(cells) > open_column > 0 and " " not in cells[0]
    return names_image or starts_with_word


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: list[str], options: IngestOptions) -> _HeaderLine | None:
    """Choose the line and the delimiter that give the most known names, and then the most names."""

    def merit(header: _HeaderLine) -> tuple[int, int]:
        filled = [cell for cell in header.cells if cell.strip()]
        return known_columns(header.cells, options), len(filled)

    found = []
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = _cells(line, delimiter)
            if known_columns(cells, options) and not any(map(_IMAGE.search, cells)):
                found.append(_HeaderLine(number, delimiter, cells))
    return max(found, key=merit, default=None)


def _headless(lines: list[str]) -> _HeaderLine:
    """Make up a header for a list of paths, each perhaps followed by its label."""
    first = next((line for line in lines if line.strip()), "")
    match = _AFTER_IMAGE.search(first)
    if match and match["spaces"]:
        if len(first[match.end() :].split()) <= 1:
            return _HeaderLine(0, " ", ["path", "label"])
    elif match:
        delimiter = match["delimiter"] or _NO_DELIMITER
        cells = _cells(first, delimiter)
        # Among more than two columns, a number or a split's name is unlikely to be the label.
        is_label = len(cells) <= 2 or not (
            re.fullmatch(r"[-\d. ]*", cells[1]) or split_named(cells[1])
        )
        if _IMAGE.search(cells[0]) and is_label:
            return _HeaderLine(0, delimiter, _with_length(["path", "label"], len(cells)))
    raise NoSuchColumnError(
        f"no header with a column named path in the first {TITLE_ROWS} lines; name the columns "
        "path and label, or set ingest.path_field and ingest.label_field"
    )
