"""CSV files that people open, correct and give back."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence

from spark_bovw.storage.location import Location

MAX_ROWS = 1_048_575  # A spreadsheet shows no more under a header, and drops the rest on saving.
SHARE = "share_"
"""The start of the name of a column that has the share of one class."""
_NUMBERS = (
    "probability",
    "novelty",
    "similarity",
    "bytes",
    "width",
    "height",
    "keep",
    "exact",
    "seen",
)


def as_csv(
    header: Sequence[str], rows: Iterable[Sequence[str | list[str] | None]], folder: Location
) -> bytes:
    """Format rows as a CSV file for `folder`, with the `path` column made relative to it.

    Cells are escaped, so that no spreadsheet runs or rewrites them.
    """
    numbers = filter(_holds_numbers, header)
    forms: dict[str, Callable[[str], str]] = dict.fromkeys(numbers, str)
    forms["path"] = paths_from(folder)
    text = io.StringIO()
    guards = [forms.get(name, as_cell) for name in header]
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else guard(cell or "")
            for guard, cell in zip(guards, row, strict=True)
        )
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte order mark to read UTF-8.


def _holds_numbers(column: str) -> bool:
    return column in _NUMBERS or column.endswith("_score") or column.startswith(SHARE)


def paths_from(folder: Location) -> Callable[[str], str]:
    """Return a function that makes a location relative to the folder, so both can move together.

    A location that shares no folder with it, as on another disk or store, stays whole.
    """
    ways_up: list[tuple[str, str]] = []
    above = folder
    real = folder.resolved()
    # Above a folder that is a link, the system's `..` leads elsewhere than the path's spelling.
    while above.path.strip("/") and above.resolved() == real:
        ways_up.append((f"{above}/", "../" * len(ways_up)))
        above = above.parent
        real = real.parent

    def path(location: str) -> str:
        for start, steps in ways_up:
            if location.startswith(start):
                found = steps + location.removeprefix(start)
                is_plain = as_cell(found) == found and ":" not in found.partition("/")[0]
                return found if is_plain else f"./{found}"
        return location

    return path


def locations_from(folder: Location) -> Callable[[str], str]:
    """Return the function that undoes `paths_from`."""
    start = str(folder).rstrip("/")

    def location(path: str) -> str:
        if path.startswith("/") or ":" in path.partition("/")[0]:
            return path
        above = start
        path = path.removeprefix("./")
        while path.startswith("../"):
            above = above.rpartition("/")[0]
            path = path.removeprefix("../")
        return f"{above}/{path}"

    return location


# What a spreadsheet would run, or rewrite as a number, a date or a truth value: =A1, 007, 1-2.
# It also matches text that we would read back as a list.
# The review page runs this pattern too, in JavaScript.
NOT_SAFE = re.compile(
    r"'*(\s*[=+\-@\t\r[{]|\(\s*['\"]|(?!(0|[1-9]\d{0,10})$)\.?\d[\d .,:/%e-]*$|(true|false)$)",
    re.IGNORECASE,
)
_FRAGILE = re.compile(r"^'*\s|\s'*$|[\r\n]")  # Reading a typed cell would trim or refuse it.


def as_cell(text: str) -> str:
    """Escape text so that a spreadsheet leaves it as it is. `from_cell` undoes this."""
    if _FRAGILE.search(text):
        return f"'{text}'"
    return f"'{text}" if NOT_SAFE.match(text) else text


def from_cell(cell: str) -> str:
    cell = cell.strip()
    if is_wrapped(cell):
        return cell[1:-1]
    return cell[1:] if cell.startswith("'") and NOT_SAFE.match(cell) else cell


def is_wrapped(cell: str) -> bool:
    return cell[:1] == cell[-1:] == "'" and _FRAGILE.search(cell[1:-1]) is not None
