"""What every kind of storage can do."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, suppress
from posixpath import dirname, join
from typing import NamedTuple, Protocol

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
"""The name of a file that is still being written."""
THREADS = 32  # for work that waits on storage, not on the CPU
_READS = 20  # attempts at a file that keeps being replaced


class ReplacedError(Exception):
    """A file has been replaced since it was opened."""


class Stat(NamedTuple):
    name: str
    is_folder: bool
    size: int = 0
    modified: int | None = 0
    """In nanoseconds; None for a file that is named but cannot be reached."""
    tag: str = ""
    """Changes when the file is replaced, even if its size and time do not. A store may lack it."""


class Opened(Protocol):
    """An open file, fixed at one version. `read_at` raises if that version is gone."""

    def size(self) -> int: ...

    def read_at(self, count: int, offset: int, /) -> bytes: ...

    def close(self) -> None: ...


class Store(ABC):
    """Paths start with a slash, or are empty for the root. Failures are the client library's."""

    failures: tuple[type[Exception], ...] = (OSError,)

    @abstractmethod
    def stat(self, path: str) -> Stat | None: ...

    @abstractmethod
    def scan(self, path: str) -> Iterator[Stat]: ...

    @abstractmethod
    def open(self, path: str) -> Opened: ...

    def read(self, path: str, at_most: int | None) -> bytes:
        for _ in range(_READS):
            with suppress(ReplacedError), closing(self.open(path)) as file:
                count = file.size() if at_most is None else min(at_most, file.size())
                return file.read_at(count, 0)
        raise ReplacedError

    @abstractmethod
    def write(self, path: str, data: bytes | memoryview) -> None:
        """Write atomically: even after a crash, readers see the old file or the whole new one."""

    @abstractmethod
    def delete(self, path: str, *, is_folder: bool) -> None: ...

    def explain(self, error: Exception, path: str) -> Exception:
        """Translate one of `failures` into a standard error, with a remedy if there is one.

        The result is `FileNotFoundError`; `PermissionError` if one path is refused; `InputError` if
        the whole store is; or else the error itself, which may be temporary.
        """
        return error


def partial_beside(path: str) -> str:
    return join(dirname(path), f".{uuid.uuid4().hex}.partial")
