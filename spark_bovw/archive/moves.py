"""Finding a table's images after the table or the archive has moved.

The paths then start wrongly, and all in the same way. So one start is replaced for the whole table.
Matching each row by its own tail could take a deleted image for another of the same name.
"""

from collections.abc import Callable, Iterable, Sequence
from posixpath import isabs
from typing import NamedTuple

from spark_bovw.archive.paths import Folder, Path, tidy
from spark_bovw.common.uris import is_uri

_PROPOSING_ROWS = 4

Mapper = Callable[[Callable[[str], object], Iterable[str]], Iterable[object]]


class Move(NamedTuple):
    old_start: str
    """Empty, or ending in a slash."""
    folder: Folder
    """Where the rest of each path now starts."""

    def rest_of(self, typed: str) -> str | None:
        path = _spelled(typed)
        return path.removeprefix(self.old_start) if path.startswith(self.old_start) else None

    def find(self, typed: str) -> Path | None:
        return self.folder.find(rest) if (rest := self.rest_of(typed)) else None

    @property
    def is_plausible(self) -> bool:
        """Whether the start that it drops is one that a move makes wrong, or names the folder."""
        start = self.old_start
        is_named = f"/{start}".endswith(f"/{self.folder.location.name}/")
        return is_named or isabs(start) or is_uri(start) or start.startswith("../")


def find_move(lost: Sequence[str], folders: Sequence[Folder], for_each: Mapper) -> Move | None:
    """The one that finds the most of these paths, if over half; of equals, by the longest tail."""
    moves: list[Move] = []
    for typed in lost[:: -(-len(lost) // _PROPOSING_ROWS)]:
        names = _spelled(typed).split("/")
        starts = ("".join(f"{name}/" for name in names[:n]) for n in range(1, len(names)))
        tried = (Move(start, folder) for start in starts for folder in folders)
        moves += [move for move in tried if _is_relative(move.rest_of(typed)) and move.find(typed)]
    hits = {move: sum(map(bool, for_each(move.find, lost))) for move in dict.fromkeys(moves)}
    best = max(hits, key=lambda move: (hits[move], -len(move.old_start)), default=None)
    return best if best and 2 * hits[best] > len(lost) else None


def _is_relative(path: str | None) -> bool:
    return path is not None and not path.startswith(("/", "../"))


def _spelled(typed: str) -> str:
    file, member = tidy(typed)
    return file if member is None else f"{file}!{member}"
