"""Files and folders on any store. No other module touches storage.

A file appears whole or not at all, and nothing here renames a folder.
"""

import io
import json
import os
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from typing import Any, BinaryIO
from urllib.parse import quote, urljoin

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_bovw.common import uris
from spark_bovw.common.types import Array, Json
from spark_bovw.common.uris import Address
from spark_bovw.errors import DamagedFileError, InputError, StartAgainError, StorageError
from spark_bovw.storage import connect
from spark_bovw.storage.base import THREADS, Opened, ReplacedError, Stat, Store

_READ_AHEAD = 1 << 20
_BATCH_ROWS = 8192
# Arrow reports these faults of a Parquet file as it does a failing disk.
_UNDECODED = re.compile(r"deserialize thrift|ZSTD decompression|Corrupt snappy|Unexpected end of")
FORMAT = 3
FORMAT_WITH_PARTS = 4
"""Of an output that has tiles, frames or pages, which a reader of format 3 would misread."""
SUCCESS = "_SUCCESS"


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
        path, address = uris.split(os.fspath(text))
        if address:
            return cls(path, **address._asdict())
        return cls(normpath(Path(path).expanduser().absolute()))

    def __str__(self) -> str:
        """The address without credentials or options, so that it may be stored and shown."""
        return f"{self.scheme}://{self.host}{self.path}" if self.scheme else self.path

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

    def __truediv__(self, name: str) -> "Location":
        """A name below this folder; or, if it is absolute or a URI, that place itself."""
        if uris.is_uri(name):
            path, address = uris.split(name, is_row=True)
            other = Location(path, **address._asdict()) if address else Location.parse(name)
            same_store = (other.scheme, other.host) == (self.scheme, self.host)
            return replace(self, path=other.path) if same_store and not other.is_web else other
        if self.is_web:
            return Location.parse(urljoin(f"{self}/", quote(name)))
        return Location(
            normpath(join(self.path or "/", name)), self.scheme, self.host, self.user, self.query
        )

    @property
    def is_web(self) -> bool:
        return self.scheme in uris.WEB

    @property
    def name(self) -> str:
        return basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=dirname(self.path))

    def resolved(self) -> "Location":
        """Return the canonical location, with links resolved and no credentials or options."""
        if not self.scheme:
            return Location(os.path.realpath(self.path))
        return Location(self.path, uris.store_of(self.scheme), self.host)

    def path_from(self, folder: "Location") -> str | None:
        """Return the path relative to a folder, or None if outside it. Links are not resolved."""
        whole = f"{self}/"
        start = f"{str(folder).rstrip('/')}/"
        return whole[len(start) : -1] if whole.startswith(start) else None

    def stat(self) -> Stat | None:
        with self._access() as store:
            return store.stat(self.path)

    def children(self) -> list[Stat]:
        """What a folder holds, by name; nothing if there is no such folder."""
        return sorted(self.scan(), key=lambda child: child.name)

    def scan(self) -> Iterator[Stat]:
        """`children` in any order. A local folder is never held in memory whole."""
        with suppress(FileNotFoundError), self._access() as store:
            yield from store.scan(self.path)

    def open(self, ahead: int = _READ_AHEAD) -> BinaryIO:
        """Open one version as a seekable stream. Its failures are `StorageError`, not `OSError`."""
        with self._access() as store:
            return io.BufferedReader(_Stream(self, store.open(self.path)), ahead)

    def read(self, at_most: int | None = None) -> bytes:
        with self._access() as store:
            return store.read(self.path, at_most)

    def write(self, data: bytes | memoryview) -> None:
        with self._access() as store:
            store.write(self.path, data)

    def copy_to(self, target: "Location") -> None:
        """Copy this file to `target`, unless that already has the same bytes."""
        data = self.read()
        if not target.stat() or target.read() != data:
            target.write(data)

    def delete(self) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""
        if found := self.stat():
            with suppress(FileNotFoundError), self._access() as store:
                store.delete(self.path, is_folder=found.is_folder)

    def remove_if_empty(self) -> None:
        """Remove a local folder if it is empty. It stays if another task has just written to it."""
        if not self.scheme:
            with suppress(OSError):
                Path(self.path).rmdir()

    def read_json(self) -> Any:
        data = self.read()
        try:
            return json.loads(data)
        except ValueError as error:
            raise damaged(self, "it is not valid JSON") from error

    def write_json(self, value: object) -> None:
        self.write(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode())

    def ensure_json(self, value: object) -> None:
        """Write the value, unless the file holds it already."""
        with suppress(FileNotFoundError, DamagedFileError):
            if self.read_json() == value:
                return
        self.write_json(value)

    def read_arrays(self) -> dict[str, Array]:
        data = self.read()
        try:
            return dict(np.load(io.BytesIO(data), allow_pickle=False))
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise damaged(self, "its arrays cannot be read") from error

    def write_arrays(self, arrays: Mapping[str, Array]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        self.write(buffer.getbuffer())

    def read_table(self, columns: list[str] | None = None) -> pa.Table:
        with self.parquet() as file:
            return file.read(columns, use_threads=False)

    def read_batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """A table of any length, a few thousand rows at a time."""
        with self.parquet() as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])

    def read_schema(self) -> pa.Schema:
        with self.parquet() as file:
            return file.schema_arrow

    def write_table(self, table: pa.Table, *, dense: Collection[str] = ()) -> None:
        self.write(as_parquet(table, dense=dense))

    @contextmanager
    def parquet(self, *, ahead: bool = False) -> Iterator[pq.ParquetFile]:
        """Open a Parquet file. `ahead` buffers reads, so short row groups take few requests."""
        with self._access() as store:
            file: Any
            if not self.scheme:
                file = pa.OSFile(self.path)
            elif ahead:
                file = io.BufferedReader(_Stream(self, store.open(self.path)), _READ_AHEAD)
            else:
                file = _Stream(self, store.open(self.path))
            with file as stream:
                try:
                    yield pq.ParquetFile(stream, pre_buffer=False)
                except pa.ArrowInvalid as error:
                    raise damaged(self, "it is not valid Parquet") from error
                except OSError as error:
                    if not _UNDECODED.search(str(error)):
                        raise
                    raise damaged(self, "part of it cannot be decoded") from error

    @contextmanager
    def _access(self) -> Iterator[Store]:
        store = connect(Address(self.scheme, self.user, self.host, self.query))
        try:
            yield store
        except StorageError:
            raise
        except ReplacedError:
            raise StartAgainError(f"{self} was replaced as it was being read") from None
        except store.failures as error:
            found = store.explain(error, self.path)
            if isinstance(found, NotADirectoryError | FileExistsError):
                raise InputError(f"{self}: a file stands where a folder should be") from error
            is_plain = isinstance(found, FileNotFoundError | PermissionError | InputError)
            if is_plain and found is error and not self.scheme:
                raise
            cause = str(found).replace(self.query[1:], "")  # The message may hold a token.
            kind = type(found) if is_plain else StorageError
            raise kind(f"{self}: {cause}") from None


def delete_files(files: Sequence[Location]) -> None:
    """Delete files, unless they are gone. It takes one request for each, and many go at once."""

    def delete(file: Location) -> None:
        with suppress(FileNotFoundError), file._access() as store:
            store.delete(file.path, is_folder=False)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(delete, files))


def as_parquet(
    table: pa.Table,
    *,
    dense: Collection[str] = (),
    group_rows: int | None = None,
    footer: Mapping[bytes, bytes] | None = None,
) -> memoryview:
    """Serialise a table as Parquet. The `dense` columns barely shrink, so are not compressed."""
    sink = pa.BufferOutputStream()
    text = [field.name for field in table.schema if field.type == pa.string()]
    codec = {name: "none" if name in dense else "zstd" for name in table.schema.names}
    with pq.ParquetWriter(
        sink, table.schema, compression=codec, use_dictionary=text, write_statistics=False
    ) as writer:
        writer.write_table(table, group_rows)
        if footer:
            writer.add_key_value_metadata(footer)
    return memoryview(sink.getvalue())


class _Stream(io.RawIOBase):
    def __init__(self, location: Location, file: Opened) -> None:
        self._location = location
        self._file = file
        self._position = 0
        self._size = file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins: dict[int, int] = {
            io.SEEK_SET: 0,
            io.SEEK_CUR: self._position,
            io.SEEK_END: self._size,
        }
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        if count <= 0:
            return 0
        with self._access():
            data = self._file.read_at(count, self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._access():
                self._file.close()

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            with self._location._access():
                yield
        except FileNotFoundError as error:
            raise StartAgainError(str(error)) from error
        except OSError as error:
            raise StorageError(str(error)) from error


def damaged(file: Location, cause: str) -> DamagedFileError:
    return DamagedFileError(
        f"{file} is incomplete or damaged: {cause}. Restore it from a backup, or delete it and run "
        "the command that wrote it again"
    )


def read_versioned(file: Location) -> Json:
    """Read one of our JSON files, and refuse a format from a later version."""
    try:
        values = dict(file.read_json())
        is_newer = values["format"] > FORMAT_WITH_PARTS
    except DamagedFileError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged, or was not written by spark-bovw") from error
    if is_newer:
        raise InputError(f"{file} has format {values['format']}; upgrade spark-bovw to read it")
    return values
