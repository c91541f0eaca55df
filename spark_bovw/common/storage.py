"""Files on local disk or behind any `pyarrow.fs` URI. No other module touches storage.

A file appears whole or not at all, and nothing here renames a folder.
"""

import io
import json
import os
import re
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from spark_bovw.common.types import Array
from spark_bovw.errors import DamagedFileError, InputError, StorageError

_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]*)://(?P<user>[^/]*@)?(?P<host>[^/?]*)(?P<path>.*?)(?P<query>\?\w+=.*)?",
    re.DOTALL,
)
_WHOLE_OBJECTS = {"s3", "s3a", "gs", "gcs", "abfs", "abfss"}  # An object appears when it is closed.
_SAME_STORES = {"s3a": "s3", "gcs": "gs", "abfss": "abfs"}
_DENIED = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|HTTP status 403"
)
_READ_AHEAD = 1 << 20
_BATCH_ROWS = 8192

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
"""The name of a file that is still being written."""


class Stat(NamedTuple):
    name: str
    is_folder: bool
    size: int = 0
    modified: int | None = 0
    """In nanoseconds; None for a file that is named but not there."""


@dataclass(frozen=True)
class Location:
    """A file or folder. Names are literal: only a `file://` URI is percent-decoded."""

    path: str
    scheme: str = ""
    host: str = ""
    user: str = ""
    query: str = ""

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> "Location":
        text = os.fspath(text)
        if text.startswith("file:/"):
            text = unquote(re.sub(r"^file:(//(localhost)?)?", "", text))
        if match := _URI.fullmatch(text):
            parts = match.groupdict("")
            return cls(**parts | {"path": parts["path"].rstrip("/")})
        return cls(normpath(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        """The address without credentials or options, so that it may be stored and shown."""
        return f"{self.scheme}://{self.host}{self.path}" if self.scheme else self.path

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> "Location":
        """A name below this folder; or, if it is absolute or a URI, that place itself."""
        if "://" in name and _URI.fullmatch(name):
            other = Location.parse(name)
            same_store = (other.scheme, other.host) == (self.scheme, self.host)
            return replace(self, path=other.path) if same_store else other
        return Location(
            normpath(join(self.path or "/", name)), self.scheme, self.host, self.user, self.query
        )

    @property
    def name(self) -> str:
        return basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=dirname(self.path))

    def resolved(self) -> "Location":
        """The one spelling of this place: past every link, and with no credentials or options."""
        if not self.scheme:
            return Location(os.path.realpath(self.path))
        return Location(self.path, _SAME_STORES.get(self.scheme, self.scheme), self.host)

    def path_from(self, folder: "Location") -> str | None:
        """The path that leads here from a folder, as both are spelled; None if this is outside."""
        whole, start = f"{self}/", f"{str(folder).rstrip('/')}/"
        return whole[len(start) : -1] if whole.startswith(start) else None

    def stat(self) -> Stat | None:
        with self._access() as (system, path):
            info = system.get_file_info(path)
        return None if info.type == fs.FileType.NotFound else _stat(info)

    def children(self) -> list[Stat]:
        """What a folder holds, by name; nothing if there is no such folder."""
        return sorted(self.scan(), key=lambda child: child.name)

    def scan(self) -> Iterator[Stat]:
        """`children` in any order. A local folder is never held in memory whole."""
        with suppress(FileNotFoundError), self._access() as (system, path):
            if self.scheme:
                yield from map(_stat, system.get_file_info(fs.FileSelector(path)))
            else:  # pyarrow leaves out broken links, and raises on a name that is not UTF-8.
                with os.scandir(path) as entries:
                    yield from filter(None, map(_local_stat, entries))

    def open(self) -> BinaryIO:
        """A seekable stream, on which a failure of the storage is a `StorageError`."""
        with self._access() as (system, path):
            return io.BufferedReader(_Stream(self, system.open_input_file(path)), _READ_AHEAD)

    def read(self, at_most: int | None = None) -> bytes:
        with self._access() as (system, path), system.open_input_file(path) as file:
            data: bytes = file.read(None if at_most is None else min(at_most, file.size()))
        return data

    def write(self, data: bytes | memoryview) -> None:
        with self._access() as (system, path):
            if self.scheme in _WHOLE_OBJECTS:
                _put(system, path, data)
                return
            system.create_dir(dirname(path))
            partial = join(dirname(path), f".{uuid.uuid4().hex}.partial")
            try:
                _put(system, partial, data)
                system.move(partial, path)
            except OSError:
                with suppress(OSError):
                    system.delete_file(partial)
                raise

    def copy_to(self, target: "Location") -> None:
        """Make `target` hold this file's bytes, and leave it untouched if it does."""
        data = self.read()
        if not target.stat() or target.read() != data:
            target.write(data)

    def delete(self) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""
        if found := self.stat():
            with suppress(FileNotFoundError), self._access() as (system, path):
                (system.delete_dir if found.is_folder else system.delete_file)(path)

    def read_json(self) -> Any:
        return json.loads(self.read())

    def write_json(self, value: object) -> None:
        self.write(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode())

    def read_arrays(self) -> dict[str, Array]:
        return dict(np.load(io.BytesIO(self.read()), allow_pickle=False))

    def write_arrays(self, arrays: Mapping[str, Array]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        self.write(buffer.getbuffer())

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        with self._parquet() as file:
            return file.read(columns, use_threads=False)

    def read_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """A table of any length, a few thousand rows at a time."""
        with self._parquet() as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])

    def read_schema(self) -> pa.Schema:
        with self._parquet() as file:
            return file.schema_arrow

    def write_table(self, table: pa.Table, *, dense: Collection[str] = ()) -> None:
        self.write(as_parquet(table, dense=dense))

    @contextmanager
    def _parquet(self) -> Iterator[pq.ParquetFile]:
        with self._access() as (system, path), system.open_input_file(path) as file:
            try:
                yield pq.ParquetFile(file)
            except pa.ArrowInvalid as error:
                raise DamagedFileError(f"{self} is damaged: {error}") from error

    @contextmanager
    def _access(self) -> Iterator[tuple[Any, str]]:
        system, root = _file_system(self.scheme, self.user, self.host, self.query)
        try:
            yield system, root + self.path
        except (FileNotFoundError, PermissionError):
            raise
        except (NotADirectoryError, FileExistsError) as error:
            raise InputError(f"{self}: a file stands where a folder should be") from error
        except OSError as error:
            if "NO_SUCH_BUCKET" in str(error):
                raise InputError(f"{self}: there is no bucket named {self.host}") from error
            if _DENIED.search(str(error)):
                raise InputError(
                    f"{self}: access is denied. Give the driver and the executors credentials: "
                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, or an instance role"
                ) from error
            raise StorageError(f"{self}: {error}") from error


def as_parquet(table: pa.Table, *, dense: Collection[str] = ()) -> memoryview:
    """The `dense` columns would shrink too little to repay compressing them."""
    sink = pa.BufferOutputStream()
    text = [field.name for field in table.schema if field.type == pa.string()]
    codec = {name: "none" if name in dense else "zstd" for name in table.schema.names}
    pq.write_table(table, sink, compression=codec, use_dictionary=text, write_statistics=False)
    return memoryview(sink.getvalue())


def _put(system: Any, path: str, data: bytes | memoryview) -> None:
    with system.open_output_stream(path, compression=None) as file:
        file.write(data)


class _Stream(io.RawIOBase):
    def __init__(self, location: Location, file: Any) -> None:
        self._location, self._file, self._position = location, file, 0
        self._size: int = file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        try:
            self._file.seek(self._position)
            count: int = self._file.readinto(buffer)
        except OSError as error:
            raise StorageError(f"{self._location}: {error}") from error
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


@cache
def _file_system(scheme: str, user: str, host: str, query: str) -> tuple[Any, str]:
    if not scheme:
        return fs.LocalFileSystem(), ""
    try:
        system, root = fs.FileSystem.from_uri(
            f"{scheme.replace('s3a', 's3')}://{user}{host}/{query}"
        )
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        remedy = {
            "hdfs": "libhdfs needs HADOOP_HOME and CLASSPATH=$(hadoop classpath --glob)",
            "s3": "check the bucket's name, and set AWS_REGION or AWS_ENDPOINT_URL",
        }.get(
            scheme.replace("s3a", "s3"), "use s3, gs, abfs or hdfs, or install its fsspec package"
        )
        cause = str(error).replace(user, "") if user else error
        raise InputError(f"cannot connect to {scheme}://{host}: {remedy} ({cause})") from error
    return system, root.rstrip("/")


def _stat(info: Any) -> Stat:
    if info.type == fs.FileType.Directory:
        return Stat(info.base_name, True)
    return Stat(info.base_name, False, info.size or 0, info.mtime_ns or 0)


def _local_stat(entry: os.DirEntry[str]) -> Stat | None:
    """None for a file that went away as its folder was being listed."""
    name = os.fsencode(entry.name).decode(errors="backslashreplace")
    if name != entry.name and entry.is_dir():
        raise InputError(f"{Path(entry).with_name(name)}: rename this folder, in UTF-8")
    if name != entry.name or (entry.is_symlink() and not Path(entry).exists()):
        return Stat(name, False, 0, None)
    if entry.is_dir():
        return Stat(name, True)
    try:
        status = entry.stat()
    except FileNotFoundError:
        return None
    return Stat(name, False, status.st_size, status.st_mtime_ns)
