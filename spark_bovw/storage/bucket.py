"""An object store as files and folders. S3, GCS and Azure differ only in how they are asked."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from posixpath import basename
from typing import NamedTuple
from urllib.parse import quote, urlencode

from spark_bovw.storage.base import THREADS, Stat
from spark_bovw.storage.http import HttpStore, Request, Response, nanoseconds, size_of

_ODD_NAMES = ("", ".", "..")
"""A key may hold these between its slashes, but clients and servers tidy them out of a request."""


class Page(NamedTuple):
    objects: list[Stat]
    """Each is named by its whole key. A folder's ends in a slash."""
    next_page: str | None


class Bucket(HttpStore):
    """The methods here suit S3 and Azure. A key is a path without its first slash."""

    upload_headers: Mapping[str, str] = {}

    @abstractmethod
    def page(self, prefix: str, token: str | None, *, deep: bool, size: int | None) -> Page:
        """List a page of the keys that start with `prefix`, cut at the next slash unless `deep`."""

    def head(self, path: str) -> Stat:
        """Stat one object. Raise `FileNotFoundError` if it is not there."""
        return self.ask(Request("HEAD", self.target(path)), self.described)

    def described(self, response: Response) -> Stat:
        modified, tag = (response.headers.get(name, "") for name in ("Last-Modified", "ETag"))
        return Stat("", False, size_of(response) or 0, nanoseconds(modified), tag.strip('"'))

    def write(self, path: str, data: bytes | memoryview) -> None:
        """Upload in one request, so that a failure leaves no parts of an upload to be billed."""
        self.ask(Request("PUT", self.target(path), self.upload_headers, bytes(data)), body_of)

    def remove(self, path: str) -> None:
        self.ask(Request("DELETE", self.target(path)), body_of)

    def stat(self, path: str) -> Stat | None:
        """Some tools mark a folder with an empty object of the same name."""
        found = None
        if path[1:]:
            with suppress(FileNotFoundError):
                found = self.head(path)._replace(name=basename(path))
        if found and (found.size or found.is_folder):
            return found
        has_children = any(self._objects(_prefix(path), deep=True, size=1))
        return Stat(basename(path), True) if has_children or not path[1:] else found

    def scan(self, path: str) -> Iterator[Stat]:
        """One page is held at a time."""
        prefix = _prefix(path)
        for child in self._objects(prefix, deep=False):
            name = child.name[len(prefix) :].removesuffix("/")
            if name not in _ODD_NAMES:
                yield child._replace(name=name)
            elif child.name != prefix:
                for each in self._objects(child.name, deep=True) if child.is_folder else [child]:
                    yield Stat(each.name[len(prefix) :], False, 0, None)

    def delete(self, path: str, *, is_folder: bool) -> None:
        """Delete the deepest paths first: a store with real folders removes only empty ones."""
        below = self._objects(_prefix(path), deep=True) if is_folder else ()
        paths = sorted([path, *(f"/{each.name}" for each in below)], key=_depth, reverse=True)
        with ThreadPoolExecutor(THREADS) as pool:
            for _, level in groupby(paths, _depth):
                list(pool.map(self._remove_if_there, level))

    def _remove_if_there(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.remove(path)

    def _objects(self, prefix: str, *, deep: bool, size: int | None = None) -> Iterator[Stat]:
        objects, token = self.page(prefix, None, deep=deep, size=size)
        yield from objects
        while token:
            objects, token = self.page(prefix, token, deep=deep, size=size)
            yield from objects


def body_of(response: Response) -> bytes:
    return response.read(decode_content=True)


def with_query(path: str, options: Mapping[str, object]) -> str:
    """A request's target, without the options that are None."""
    given = {name: value for name, value in options.items() if value is not None}
    return f"{path}?{urlencode(given, quote_via=quote)}"


def iso_nanoseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 10**6) * 1000


def _prefix(path: str) -> str:
    return f"{path.rstrip('/')}/"[1:]


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")
