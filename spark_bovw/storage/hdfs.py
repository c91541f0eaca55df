"""HDFS, through a native client.

pyarrow would need libhdfs and a JVM in each worker, and cannot replace a file in one step.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from posixpath import basename

from spark_bovw.common.types import Result
from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError, needing
from spark_bovw.storage.base import Opened, ReplacedError, Stat, Store, partial_beside
from spark_bovw.storage.retries import BusyError, with_retries
from spark_bovw.storage.settings import DEFAULT_FS

with needing("hdfs"):
    from hdfs_native import Client, FileReader, FileStatus

_REMEDY = "name the name node, as in hdfs://HOST:8020/PATH, or set HADOOP_CONF_DIR"
_BUSY = re.compile("RetriableException|StandbyException|SafeModeException|[Ss]erver too busy")


class Hdfs(Store):
    failures = (OSError, RuntimeError)

    def __init__(self, client: Client) -> None:
        self._client = client

    def stat(self, path: str) -> Stat | None:
        with suppress(FileNotFoundError):
            return _stat(_retrying(partial(self._client.get_file_info, path or "/")))
        return None

    def scan(self, path: str) -> Iterator[Stat]:
        def started() -> Iterator[FileStatus]:
            """Take the first entry now, since the client asks the name node only then."""
            children = iter(self._client.list_status(path or "/"))
            return chain([*islice(children, 1)], children)

        return map(_stat, _retrying(started))

    def open(self, path: str) -> Opened:
        return _File(partial(_retrying, partial(self._client.read, path)))

    def write(self, path: str, data: bytes | memoryview) -> None:
        _retrying(partial(self._write, path, data))

    def _write(self, path: str, data: bytes | memoryview) -> None:
        hidden = partial_beside(path)
        try:
            with self._client.create(hidden) as file:
                file.write(bytes(data))
            self._client.rename(hidden, path, overwrite=True)
        except self.failures:
            with suppress(*self.failures):
                self._client.delete(hidden)
            raise

    def delete(self, path: str, *, is_folder: bool) -> None:
        _retrying(partial(self._client.delete, path, recursive=is_folder))

    def explain(self, error: Exception, path: str) -> Exception:
        text = str(error)
        if "ParentNotDirectory" in text or "is not a directory" in text:
            return NotADirectoryError()
        if "FileNotFoundException" in text or "LeaseExpired" in text:
            return FileNotFoundError("there is no such file")
        if "Permission denied" in text:
            return PermissionError(
                "access is denied. Change its permissions, or be another user: kinit, or without "
                "Kerberos HADOOP_USER_NAME"
            )
        if any(word in text for word in ("SASL", "GSSAPI", "authentication is not enabled")):
            return InputError("the cluster wants Kerberos: run kinit, and install libgssapi-krb5")
        return error


class _File:
    def __init__(self, open_file: Callable[[], FileReader]) -> None:
        self._open_file = open_file
        self._file = open_file()

    def size(self) -> int:
        return len(self._file)

    def close(self) -> None:
        self._file.close()

    def read_at(self, count: int, offset: int, /) -> bytes:
        try:
            return _range(self._file, count, offset)
        except RuntimeError as error:
            # A replaced file loses its blocks in seconds. With a data node down, this fails too.
            with self._open_file() as latest:
                _range(latest, count, offset)
            raise ReplacedError from error


def _retrying(call: Callable[[], Result]) -> Result:
    """Retry the call while the name node is overloaded, starting or failing over."""

    def attempt() -> Result:
        try:
            return call()
        except Hdfs.failures as error:
            if _BUSY.search(str(error)):
                raise BusyError(str(error)) from error
            raise

    return with_retries(attempt)


def _range(file: FileReader, count: int, offset: int) -> bytes:
    count = min(count, len(file) - offset)
    return file.read_range(offset, count) if count > 0 else b""


def connect(address: Address) -> Store:
    # YARN runs a container as its own user, and Spark acts there as the one who submitted.
    if user := os.environ.get("SPARK_USER"):
        os.environ.setdefault("HADOOP_USER_NAME", user)
    is_default = address.host in ("", "default")
    url = os.environ.get(DEFAULT_FS) if is_default else f"{address.scheme}://{address.host}"
    try:
        # If the name is not a configured name service, try it as a host at the usual port.
        with suppress(*Hdfs.failures):
            return Hdfs(Client(url))
        return Hdfs(Client(url and f"{url.rstrip('/')}:8020"))
    except (ValueError, *Hdfs.failures) as error:
        raise InputError(f"cannot connect to {url or 'HDFS'}: {_REMEDY} ({error})") from error


def _stat(status: FileStatus) -> Stat:
    if status.isdir:
        return Stat(basename(status.path), is_folder=True)
    return Stat(basename(status.path), False, status.length, status.modification_time * 10**6)
