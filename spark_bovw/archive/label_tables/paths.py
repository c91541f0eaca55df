"""From a path as someone typed it in a table to the file that it means."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from posixpath import normpath
from typing import NamedTuple

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.names import composed
from spark_bovw.archive.spelling import plain_label
from spark_bovw.common.uris import in_full, is_url
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

_LONGEST_NAME = 255


class ImagePath(NamedTuple):
    file: str
    member: str | None
    """The image's name inside the file, if that is a container."""


def tidy(typed: str) -> ImagePath:
    """Strip a typed path, read its backslashes as slashes, and split it into file and member."""
    file, member = readings_of(typed.strip().replace("\\", "/"))[0]
    return ImagePath(_normal(file), member)


def is_plain(typed: str) -> bool:
    """Whether the path is unambiguous: no accent, unseen character, backslash, `!` or break."""
    has_accents = unicodedata.normalize("NFD", typed) != composed(typed)
    return not has_accents and typed == plain_label(typed) and not re.search(r"[\\!\r\n]", typed)


class Folder:
    """A folder in which a table's relative paths are looked up."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.has_refused = False
        self._stat = lru_cache(4096)(self._look)

    def find(self, typed: str) -> ImagePath | None:
        """Find the file as typed, or else tidied, trying each Unicode form of its accents."""
        if is_url(typed.strip()):  # It has one reading, and its host is not to be probed.
            return tidy(typed)
        slashed = typed.strip().replace("\\", "/")
        for spelling in dict.fromkeys((typed, typed.strip(), slashed, plain_label(slashed))):
            for written, member in readings_of(spelling):
                file = _normal(written)
                if max(map(len, file.encode().split(b"/"))) > _LONGEST_NAME:
                    continue
                for path in (file, self.respelled(file)):
                    if (found := self._stat(path)) and not found.is_folder:
                        return ImagePath(path, member)
        return None

    def _look(self, path: str) -> Stat | None:
        """Stat a path. If the store denies access, set `has_refused` and return None."""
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


def _normal(file: str) -> str:
    file = in_full(file)
    return file if "://" in file else normpath(file)
