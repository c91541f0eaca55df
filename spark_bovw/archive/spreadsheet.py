"""CSV files that people open, correct and give back."""

import csv
import io
from collections.abc import Iterable, Sequence

from spark_bovw.archive.cells import as_cell
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError

_AS_THEY_ARE = (
    "path",
    "probability",
    "novelty",
    "similarity",
)  # A path starts with a slash or a scheme.


def as_csv(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> bytes:
    """No spreadsheet runs or rewrites a cell of it."""
    text, guards = io.StringIO(), [str if name in _AS_THEY_ARE else as_cell for name in header]
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(header)
    writer.writerows([guard(c or "") for guard, c in zip(guards, row, strict=True)] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def write_csv(file: Location, data: bytes, *, overwrite: bool) -> None:
    if not overwrite and file.stat() and file.read() != data:
        raise InputError(f"{file} exists, and may hold corrections; --overwrite replaces it")
    file.write(data)
