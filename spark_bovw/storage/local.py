"""Local disk, and whatever is mounted on it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.arrow import ArrowStore
from spark_bovw.storage.base import Stat, Store


class Local(ArrowStore):
    def stat(self, path: str) -> Stat | None:
        if (found := super().stat(path)) is None or found.is_folder:
            return found
        with suppress(FileNotFoundError):
            return _of_file(found.name, Path(path).stat())
        return None

    def scan(self, path: str) -> Iterator[Stat]:
        """Use `os.scandir`: pyarrow omits broken links, and raises on a name that is not UTF-8."""
        with os.scandir(path) as entries:
            yield from filter(None, map(_stat, entries))


def connect(_: Address) -> Store:
    return Local(fs.LocalFileSystem())


def _stat(entry: os.DirEntry[str]) -> Stat | None:
    """None for a file that went away as its folder was being listed."""
    name = os.fsencode(entry.name).decode(errors="backslashreplace")
    if name != entry.name and entry.is_dir():
        raise InputError(f"{Path(entry).with_name(name)}: rename this folder, in UTF-8")
    if name != entry.name or (entry.is_symlink() and not Path(entry).exists()):
        return Stat(name, False, 0, None)
    if entry.is_dir():
        return Stat(name, True)
    with suppress(FileNotFoundError):
        return _of_file(name, entry.stat())
    return None


def _of_file(name: str, status: os.stat_result) -> Stat:
    """Use the inode's change time as the tag. Unlike the modification time, it cannot be set."""
    return Stat(name, False, status.st_size, status.st_mtime_ns, f"{status.st_ctime_ns:x}")
