"""A file system that `pyarrow.fs` serves, and that can rename a file."""

from collections.abc import Iterator
from contextlib import suppress
from posixpath import dirname
from typing import Any

import pyarrow as pa
from pyarrow import fs

from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.base import ODD_NAMES, Opened, Stat, Store, partial_beside


class ArrowStore(Store):
    def __init__(self, system: Any, root: str = "") -> None:
        self._system, self._root = system, root.rstrip("/")

    def stat(self, path: str) -> Stat | None:
        info = self._system.get_file_info(self._root + path)
        return None if info.type == fs.FileType.NotFound else as_stat(info)

    def scan(self, path: str) -> Iterator[Stat]:
        return map(as_stat, self._listed(path))

    def open(self, path: str) -> Opened:
        file: Opened = self._system.open_input_file(self._root + path)
        return file

    def write(self, path: str, data: bytes | memoryview) -> None:
        partial = partial_beside(path)
        self._system.create_dir(self._root + dirname(path))
        try:
            self._put(partial, data)
            self._system.move(self._root + partial, self._root + path)
        except OSError:
            with suppress(OSError):
                self.delete(partial, is_folder=False)
            raise

    def delete(self, path: str, *, is_folder: bool) -> None:
        (self._system.delete_dir if is_folder else self._system.delete_file)(self._root + path)

    def _listed(self, path: str, *, deep: bool = False) -> list[Any]:
        selector = fs.FileSelector(self._root + path, allow_not_found=True, recursive=deep)
        return list(self._system.get_file_info(selector))

    def _put(self, path: str, data: bytes | memoryview) -> None:
        with self._system.open_output_stream(self._root + path, compression=None) as file:
            file.write(data)


def as_stat(info: Any) -> Stat:
    if info.type == fs.FileType.Directory:
        return Stat(info.base_name, True)
    return Stat(info.base_name, False, info.size or 0, info.mtime_ns or 0)


def from_uri(address: Address, remedy: str) -> tuple[Any, str]:
    """The file system, and the path of the address's root in it."""
    scheme, user, host, query = address
    try:
        system, root = fs.FileSystem.from_uri(f"{scheme}://{user}{host}/{query}")
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        cause = str(error).replace(user or query, "").replace(query, "")
        raise InputError(f"cannot connect to {scheme}://{host}: {remedy} ({cause})") from error
    return system, root


def connect(address: Address) -> Store:
    remedy = "use s3, gs, abfss or hdfs; or fsspec+NAME://, with that fsspec package installed"
    return ArrowStore(*from_uri(address, remedy))


class Bucket(ArrowStore):
    def stat(self, path: str) -> Stat | None:
        """Some tools mark a folder with an empty object of the same name."""
        found = super().stat(path)
        if found and not (found.is_folder or found.size) and any(self.scan(path)):
            return Stat(found.name, True)
        return found

    def write(self, path: str, data: bytes | memoryview) -> None:
        self._put(path, data)  # An object appears when it is closed.

    def _scan_all_keys(self, path: str) -> Iterator[Stat]:
        """A folder's children, from every key below it."""
        folders = set()
        for info in self._listed(path, deep=True):
            key, is_file = info.path[len(self._root + path) + 1 :], info.type == fs.FileType.File
            name, slash, _ = key.partition("/")
            if name in ODD_NAMES:
                yield from [Stat(key, False, 0, None)] * is_file
            elif is_file and not slash:
                yield as_stat(info)
            elif name not in folders:
                folders.add(name)
                yield Stat(name, True)
