"""A file system that `pyarrow.fs` serves, and that can rename a file."""

from collections.abc import Iterator
from contextlib import suppress
from posixpath import dirname
from typing import Any

import pyarrow as pa
from pyarrow import fs

from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.base import Opened, Stat, Store, partial_beside


class ArrowStore(Store):
    def __init__(self, system: Any, root: str = "") -> None:
        self._system = system
        self._root = root.rstrip("/")

    def stat(self, path: str) -> Stat | None:
        info = self._system.get_file_info(self._root + path)
        return None if info.type == fs.FileType.NotFound else _stat(info)

    def scan(self, path: str) -> Iterator[Stat]:
        selector = fs.FileSelector(self._root + path, allow_not_found=True)
        return map(_stat, self._system.get_file_info(selector))

    def open(self, path: str) -> Opened:
        file: Opened = self._system.open_input_file(self._root + path)
        return file

    def write(self, path: str, data: bytes | memoryview) -> None:
        partial = partial_beside(path)
        self._system.create_dir(self._root + dirname(path))
        try:
            with self._system.open_output_stream(self._root + partial, compression=None) as file:
                file.write(data)
            self._system.move(self._root + partial, self._root + path)
        except OSError:
            with suppress(OSError):
                self.delete(partial, is_folder=False)
            raise

    def delete(self, path: str, *, is_folder: bool) -> None:
        if is_folder:
            self._system.delete_dir(self._root + path)
        else:
            self._system.delete_file(self._root + path)


def _stat(info: Any) -> Stat:
    if info.type == fs.FileType.Directory:
        return Stat(info.base_name, is_folder=True)
    return Stat(info.base_name, False, info.size or 0, info.mtime_ns or 0)


def connect(address: Address) -> Store:
    scheme, user, host, query = address
    try:
        return ArrowStore(*fs.FileSystem.from_uri(f"{scheme}://{user}{host}/{query}"))
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        cause = str(error).replace(user or query, "").replace(query, "")
        raise InputError(
            f"cannot connect to {scheme}://{host}: use s3, gs, abfss, hdfs or https; or "
            f"fsspec+NAME://, with that fsspec package installed ({cause})"
        ) from error
