"""From a path as someone typed it in a table to the file that it means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from posixpath import normpath

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import Entry
from spark_bovw.archive.layouts.sample_paths import splits_in
from spark_bovw.archive.names import IMAGE_ENDING, composed
from spark_bovw.common.uris import in_full
from spark_bovw.errors import InputError
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

Path = tuple[str, str | None]
"""A file, and a member of it."""

SEARCHED = 1_000_000

_ENDING = re.compile(rf"{IMAGE_ENDING}$")
_LONGEST_NAME = 255


def tidy(typed: str) -> Path:
    """As a table's paths are usually meant: unpadded, with either kind of slash."""
    return _normal(readings_of(typed.strip().replace("\\", "/"))[0])


def is_plain(typed: str) -> bool:
    """Whether it has only the one reading."""
    has_accents = unicodedata.normalize("NFD", typed) != composed(typed)
    return not has_accents and typed == typed.strip() and not re.search(r"[\\!\r\n]", typed)


class Folder:
    """Where relative paths start."""

    def __init__(self, location: Location) -> None:
        self.location, self.has_refused = location, False
        self._stat = lru_cache(4096)(self._look)

    def find(self, typed: str) -> Path | None:
        """The first reading that is there: as typed, or tidied; in any spelling of its accents."""
        for spelling in dict.fromkeys((typed, typed.strip(), typed.strip().replace("\\", "/"))):
            for file, member in map(_normal, readings_of(spelling)):
                if max(map(len, file.encode().split(b"/"))) > _LONGEST_NAME:
                    continue
                for path in (file, self.respelled(file)):
                    if (found := self._stat(path)) and not found.is_folder:
                        return path, member
        return None

    def _look(self, path: str) -> Stat | None:
        """A store may refuse to say whether a file is there."""
        with suppress(PermissionError):
            return (self.location / path).stat()
        self.has_refused = True
        return None

    def respelled(self, file: str) -> str:
        names = file.split("/")
        for level, name in enumerate(names):
            if not name.isascii():
                forms = (name, composed(name), unicodedata.normalize("NFD", name))
                found = (form for form in forms if self._stat("/".join([*names[:level], form])))
                names[level] = next(found, name)
        return "/".join(names)


class Search:
    """For a table that leaves out its images' folders or endings."""

    def __init__(self, images: Callable[[], Iterable[Entry]], table: str) -> None:
        self._images, self._splits = images, splits_in(table)
        self._by_tail = lru_cache(4)(self._tails)

    def find(self, typed: str, split: str | None) -> Path | None:
        """Of several, the one in the row's split, or in the split that the table is named for."""
        tail = composed(tidy(typed)[0])
        found = self._by_tail(tail.count("/") + 1).get(tail, [])
        if len(found) > 1:
            splits = {split} if split else self._splits
            found = [path for path in found if splits & splits_in(_joined(path))] or found
        if len(found) > 1:
            raise InputError(
                f"{typed.strip()} may be {_joined(found[0])} or {_joined(found[1])}; write whole "
                "paths, or give the right folder as --images and this table as --labels"
            )
        return found[0] if found else None

    @cached_property
    def _paths(self) -> list[Path]:
        paths = [(entry.file, entry.member) for entry in islice(self._images(), SEARCHED + 1)]
        if len(paths) > SEARCHED:
            raise InputError(
                f"its first paths are not there, and only {SEARCHED:,} images are searched for "
                "them; write each path with its folder and its ending"
            )
        return sorted(paths, key=_joined)

    def _tails(self, length: int) -> dict[str, list[Path]]:
        tails = defaultdict(list)
        for path in self._paths:
            tail = composed("/".join(_joined(path).split("/")[-length:]))
            for key in {tail, _ENDING.sub("", tail)}:
                tails[key].append(path)
        return tails


def _normal(path: Path) -> Path:
    file = in_full(path[0])
    return file if "://" in file else normpath(file), path[1]


def _joined(path: Path) -> str:
    return "/".join(filter(None, path))
