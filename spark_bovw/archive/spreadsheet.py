"""CSV files that people open, correct and give back."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence

from spark_bovw.archive.cells import as_cell
from spark_bovw.common.storage import Location

MAX_ROWS = 1_048_575  # A spreadsheet shows no more under a header, and drops the rest on saving.
_NUMBERS = ("probability", "novelty", "similarity", "bytes", "width", "height", "keep", "exact")


def as_csv(header: Sequence[str], rows: Iterable[Sequence[str | None]], folder: Location) -> bytes:
    """For a file in `folder`, from locations in `path`. No spreadsheet runs or rewrites a cell."""
    forms: dict[str, Callable[[str], str]] = dict.fromkeys(_NUMBERS, str)
    forms["path"] = paths_from(folder)
    text, guards = io.StringIO(), [forms.get(name, as_cell) for name in header]
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(header)
    writer.writerows([guard(c or "") for guard, c in zip(guards, row, strict=True)] for row in rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def paths_from(folder: Location) -> Callable[[str], str]:
    """Gives a location's path from the folder, which stays true when the two move together.

    A location that shares no folder with it, as on another disk or store, stays whole.
    """
    ways_up, above, real = list[tuple[str, str]](), folder, folder.resolved()
    # Above a folder that is a link, the system's `..` leads elsewhere than the path's spelling.
    while above.path.strip("/") and above.resolved() == real:
        ways_up.append((f"{above}/", "../" * len(ways_up)))
        above, real = above.parent, real.parent

    def path(location: str) -> str:
        for start, steps in ways_up:
            if location.startswith(start):
                found = steps + location.removeprefix(start)
                is_plain = as_cell(found) == found and ":" not in found.partition("/")[0]
                return found if is_plain else f"./{found}"
        return location

    return path
