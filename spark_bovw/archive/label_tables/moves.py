"""Finding a table's images after the table, or the project that holds both, has moved.

The paths then start wrongly, and all in the same way. So one start is replaced for the whole table.
Matching each row by its own tail could take a deleted image for another of the same name.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from posixpath import isabs
from typing import NamedTuple

from spark_bovw.archive.label_tables.paths import Folder, ImagePath, tidy
from spark_bovw.common.uris import is_uri
from spark_bovw.storage.location import Location

_PROPOSING_ROWS = 4


class NewStart(NamedTuple):
    """A replacement for the start of a table's paths."""

    old_start: str
    """The outdated prefix of the paths. It ends in a slash."""
    folder: Folder
    """Where the rest of each path now starts."""

    def find(self, typed: str) -> ImagePath | None:
        path = _spelled(typed)
        is_below = path.startswith(self.old_start)
        return self.folder.find(path.removeprefix(self.old_start)) if is_below else None


def find_move(
    lost: Sequence[str], table_folder: Location, archive: Location | None, pool: Executor
) -> NewStart | None:
    """Return the move that finds the most `lost` paths, if it finds over half of them.

    Ties go to the move that keeps the most of each path.

    Cameras number their files alike, so finding the same names in the archive proves nothing. The
    paths must name its folder too, unless the table lies in it and so has moved with it.
    """
    places = list(filter(None, (archive, table_folder)))
    places += [place.parent for place in places] + [place.parent.parent for place in places]
    folders = [Folder(place) for place in dict.fromkeys(places)]
    moves: list[NewStart] = []

    def is_likely(move: NewStart, rest: str) -> bool:
        start = move.old_start
        place = move.folder.location
        if rest.startswith(("/", "../")):
            return False
        is_from_outside = isabs(start) or is_uri(start) or start.startswith("../")
        keeps_a_folder = place != archive and "/" in rest
        is_named = f"/{start}".endswith(f"/{place.name}/")
        return is_named or (is_from_outside and (place == table_folder or keeps_a_folder))

    step = math.ceil(len(lost) / _PROPOSING_ROWS)
    for typed in lost[::step]:
        names = _spelled(typed).split("/")
        for cut in range(1, len(names)):
            start = "/".join([*names[:cut], ""])
            rest = "/".join(names[cut:])
            tried = (NewStart(start, folder) for folder in folders)
            moves += [move for move in tried if is_likely(move, rest) and move.find(typed)]
    hits = {move: sum(map(bool, pool.map(move.find, lost))) for move in dict.fromkeys(moves)}
    best = max(hits, key=lambda move: (hits[move], -len(move.old_start)), default=None)
    return best if best and 2 * hits[best] > len(lost) else None


def _spelled(typed: str) -> str:
    file, member = tidy(typed)
    return file if member is None else f"{file}!{member}"
