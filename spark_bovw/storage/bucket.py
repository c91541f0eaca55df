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
from xml.etree import ElementTree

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
        return self.ask(Request("HEAD", self.target(path)), self.stat_of)

    def stat_of(self, response: Response) -> Stat:
        modified = nanoseconds(response.headers.get("Last-Modified"))
        tag = response.headers.get("ETag", "").strip('"')
        return Stat("", False, size_of(response) or 0, modified, tag)

    def write(self, path: str, data: bytes | memoryview) -> None:
        """Upload in one request, so that a failure leaves no parts of an upload to be billed."""
        self.ask(Request("PUT", self.target(path), self.upload_headers, bytes(data)), body_of)

    def remove(self, path: str) -> None:
        self.ask(Request("DELETE", self.target(path)), body_of)

    def stat(self, path: str) -> Stat | None:
        """Some tools mark a folder with an empty object of the same name."""
        found = None
        is_root = not key_of(path)
        if not is_root:
            try:
                found = self.head(path)._replace(name=basename(path))
            except FileNotFoundError:
                pass
            except PermissionError as refusal:
                return self._stat_by_listing(path, refusal)
        if found and (found.size or found.is_folder):
            return found
        has_children = self._first(_prefix(path)) is not None
        return Stat(basename(path), is_folder=True) if has_children or is_root else found

    def _stat_by_listing(self, path: str, refusal: PermissionError) -> Stat | None:
        """A grant of `photos/*` does not cover the key `photos`, but lets that folder be listed."""
        try:
            has_children = self._first(_prefix(path)) is not None
        except PermissionError:
            raise refusal from None
        if has_children:
            return Stat(basename(path), is_folder=True)
        try:
            is_file = self.is_listed(path)
        except PermissionError:
            return None  # Only what lies below is granted, so it is a folder yet to be made.
        if is_file:
            raise refusal
        return None

    def is_listed(self, path: str) -> bool:
        """Whether a listing shows the object. It comes first among the keys that start like it."""
        first = self._first(key_of(path))
        return first is not None and first.name == key_of(path)

    def _first(self, prefix: str) -> Stat | None:
        return next(self._objects(prefix, deep=True, size=1), None)

    def scan(self, path: str) -> Iterator[Stat]:
        """One page is held at a time."""
        prefix = _prefix(path)
        for child in self._objects(prefix, deep=False):
            name = child.name[len(prefix) :].removesuffix("/")
            if name not in _ODD_NAMES:
                yield child._replace(name=name)
            elif child.name != prefix:
                unreachable = self._objects(child.name, deep=True) if child.is_folder else [child]
                for each in unreachable:
                    yield Stat(each.name[len(prefix) :], is_folder=False, modified=None)

    def delete(self, path: str, *, is_folder: bool) -> None:
        """Delete the deepest paths first: a store with real folders removes only empty ones."""
        if not is_folder:
            self._remove_if_there(path)
            return
        below = (f"/{each.name}" for each in self._objects(_prefix(path), deep=True))
        with ThreadPoolExecutor(THREADS) as pool:
            for _, level in groupby(sorted(below, key=_depth, reverse=True), _depth):
                list(pool.map(self._remove_if_there, level))
        with suppress(PermissionError):  # A grant of all below a folder omits its own key.
            self._remove_if_there(path)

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


def xml_of(response: Response) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(body_of(response))
    except ElementTree.ParseError as error:
        raise OSError("the server's answer is no listing; check the endpoint") from error


def with_query(path: str, options: Mapping[str, object]) -> str:
    """A request's target, without the options that are None."""
    given = {name: value for name, value in options.items() if value is not None}
    return f"{path}?{urlencode(given, quote_via=quote)}"


def iso_nanoseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 10**6) * 1000


def key_of(path: str) -> str:
    return path.removeprefix("/")


def _prefix(path: str) -> str:
    return key_of(f"{path.rstrip('/')}/")


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")
