"""Files at `http` and `https` URLs, on hosts that we know nothing of. They get no credentials."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_address
from posixpath import basename
from typing import NoReturn
from urllib.parse import urljoin

from urllib3.util import Url, parse_url

from spark_bovw import storage
from spark_bovw.common.types import Result
from spark_bovw.common.uris import WEB, WITHHELD, Address
from spark_bovw.errors import InputError, UnreachableError
from spark_bovw.storage.base import Stat, Store
from spark_bovw.storage.http import (
    BLOCK,
    HttpStore,
    Request,
    Response,
    exchange,
    is_served,
    nanoseconds,
    ranged,
    size_of,
)
from spark_bovw.storage.retries import BusyError, with_retries

REQUESTS_AT_ONCE = 4
REDIRECTS = 5
SILENT_SECONDS = 15
RETRY_SECONDS = 10
LEAST_RATE = 50_000  # bytes a second
MOST_BYTES = 2_000_000_000
FAILURES_IN_A_ROW = 20
REST_SECONDS = 60


class _Host:
    """Paces the requests to a host. After many failures in a row, more fail at once for a while."""

    def __init__(self) -> None:
        self._turns = threading.BoundedSemaphore(REQUESTS_AT_ONCE)
        self._failures = 0
        self._last_failure = 0.0

    def ask(self, attempt: Callable[[], Result]) -> Result:
        with self._turns:
            is_resting = time.monotonic() < self._last_failure + REST_SECONDS
            if is_resting and self._failures >= FAILURES_IN_A_ROW:
                raise UnreachableError(f"its host has failed {self._failures} requests in a row")
            try:
                result = with_retries(attempt, RETRY_SECONDS)
            except BusyError as error:
                self._failures += 1
                self._last_failure = time.monotonic()
                raise UnreachableError(str(error)) from error
            self._failures = 0
            return result


class Web(HttpStore):
    """The files on one host, or those that are reached with one secret query."""

    def __init__(self, address: Address, host: _Host) -> None:
        self._origin = f"{address.scheme}://{address.host}"
        self._query = address.query
        self.host = host

    def target(self, path: str) -> str:
        place, withheld, _ = path.partition(WITHHELD)
        if withheld and not self._query:
            raise PermissionError(
                "its query was not stored, as it may be secret; give the full URL"
            )
        return place + self._query

    def stat(self, path: str) -> Stat | None:
        """Request the file's first byte to learn its size and time, as many hosts refuse HEAD."""

        def stat_of(response: Response) -> Stat:
            size = size_of(response)
            modified = nanoseconds(response.headers.get("Last-Modified"))
            tag = response.headers.get("ETag", "")
            return Stat(basename(path), False, 1 if size is None else size, modified, tag)

        with suppress(FileNotFoundError):
            return self.ask(ranged(self.target(path), 1, 0), stat_of)
        return None

    def scan(self, path: str) -> NoReturn:
        raise InputError("a web site cannot be listed; give a table of its images' URLs")

    def write(self, path: str, data: bytes | memoryview) -> NoReturn:
        raise InputError("a URL can only be read; write to a folder or a bucket")

    def delete(self, path: str, *, is_folder: bool) -> NoReturn:
        self.write(path, b"")

    def ask(self, request: Request, use: Callable[[Response], Result]) -> Result:
        return self.host.ask(partial(self.ask_once, request, use))

    @contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        first = _checked(self._origin + request.target, None)
        url = first
        for _ in range(1 + REDIRECTS):
            origin = f"{url.scheme}://{url.netloc}"
            step = request._replace(target=url.request_uri)
            with exchange(origin, step, SILENT_SECONDS) as response:
                if is_served(response):
                    yield response
                    return
                elsewhere = response.get_redirect_location()
                if not elsewhere:
                    raise _refusal(response)
            url = _checked(elsewhere, first, url.url)
        raise UnreachableError(f"it redirects more than {REDIRECTS} times")

    def blocks(self, response: Response) -> Iterator[bytes]:
        start = time.monotonic()
        size = 0
        while block := response.read1(BLOCK, decode_content=True):
            size += len(block)
            if size > MOST_BYTES:
                raise UnreachableError(f"it is longer than {MOST_BYTES:,} bytes")
            if time.monotonic() - start > SILENT_SECONDS + size / LEAST_RATE:
                raise BusyError(f"it arrives at under {LEAST_RATE:,} bytes a second")
            yield block


def _checked(link: str, first: Url | None, base: str = "") -> Url:
    """Parse and check a link. A public host may not redirect to a private address."""
    try:
        url = parse_url(urljoin(base, link) if base else link)
        if url.scheme not in WEB or not url.host:
            raise UnreachableError("it leads to no http or https URL")
        is_new_host = first is not None and url.host != first.host
        addresses = _addresses(url) if is_new_host else []
        is_private = any(not each.is_global for each in addresses)
        if first and is_private and all(each.is_global for each in _addresses(first)):
            raise PermissionError("it is public, but redirects to a private address")
    except ValueError as error:
        raise UnreachableError("it leads to no valid URL") from error
    return url


def _addresses(url: Url) -> list[IPv4Address | IPv6Address]:
    """Resolve the URL's host. The list is empty for a name that only a proxy can look up."""
    with suppress(socket.gaierror):
        found = socket.getaddrinfo((url.host or "").strip("[]"), None)
        addresses = [ip_address(socket_address[0]) for _, _, _, _, socket_address in found]
        return [getattr(each, "ipv4_mapped", None) or each for each in addresses]
    return []


def _refusal(response: Response) -> OSError:
    said = f"the server answers {response.status} {response.reason}"
    if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return FileNotFoundError(said)
    is_denied = response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    return PermissionError(said) if is_denied else UnreachableError(said)


def connect(address: Address) -> Store:
    if address.user:
        raise InputError(f"no password is sent to {address.host}; give a URL that needs none")
    if not address.query:
        return Web(address, _Host())
    plain = storage.connect(address._replace(query=""))
    assert isinstance(plain, Web)
    return Web(address, plain.host)
