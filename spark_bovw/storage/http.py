"""Reading files over HTTP, which the object stores and the web have in common."""

import base64
import io
import os
import ssl
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import cache, lru_cache, partial
from http import HTTPStatus
from typing import IO, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError, SSLError

from spark_bovw.common.types import Result
from spark_bovw.errors import InputError
from spark_bovw.storage.base import THREADS, Opened, ReplacedError, Store
from spark_bovw.storage.retries import AbsentError, BusyError, with_retries

Response = urllib3.BaseHTTPResponse

BLOCK = 1 << 16

_LASTING = {HTTPStatus.NOT_IMPLEMENTED, HTTPStatus.HTTP_VERSION_NOT_SUPPORTED}
_BUSY = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600)} - _LASTING
_PAST_THE_END = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
# Without this, GCS would inflate what it stores compressed, and not say so.
_ALWAYS = {"Accept-Encoding": "gzip", "User-Agent": "spark-bovw"}


class Request(NamedTuple):
    method: str
    target: str
    """The path and the query, as they are sent."""
    headers: Mapping[str, str] = {}
    body: bytes | None = None


class HttpStore(Store):
    failures = (OSError, InputError)
    version_header = "ETag"

    @abstractmethod
    def target(self, path: str) -> str:
        """What a GET must ask for, to get the file's bytes."""

    @abstractmethod
    def answer(self, request: Request) -> AbstractContextManager[Response]:
        """Send the request once, and raise an error unless the response `is_served`."""

    def ask(self, request: Request, use: Callable[[Response], Result]) -> Result:
        return with_retries(partial(self.ask_once, request, use))

    def ask_once(self, request: Request, use: Callable[[Response], Result]) -> Result:
        with self.answer(request) as response:
            return use(response)

    def blocks(self, response: Response) -> Iterator[bytes]:
        """The body, inflated if it is stored with `Content-Encoding: gzip`."""
        return response.stream(16 * BLOCK, decode_content=True)

    def read(self, path: str, at_most: int | None) -> bytes:
        """Read in one request, so that all the bytes come from one version of the file."""

        def start_of(response: Response) -> bytes:
            data = io.BytesIO()
            for block in self.blocks(response):
                data.write(block)
                if at_most is not None and data.tell() > at_most:
                    break
            return data.getvalue()[:at_most]

        return self.ask(Request("GET", self.target(path)), start_of)

    def open(self, path: str) -> Opened:
        """A file that cannot be read in ranges, such as a compressed one, is copied to disk."""

        def opened(response: Response) -> Opened | None:
            if response.status == _PAST_THE_END:  # It is empty.
                return _Copy(io.BytesIO())
            if response.status != HTTPStatus.PARTIAL_CONTENT:
                return self._copy(response)
            if response.headers.get("Content-Encoding") == "gzip":
                return None
            version = self._version(response)
            start = b"".join(self.blocks(response))
            return _Ranges(partial(self._range, path, version), size_of(response) or 0, start)

        found = self.ask(ranged(self.target(path), BLOCK, 0), opened)
        return found or self.ask(Request("GET", self.target(path)), self._copy)

    def _range(self, path: str, version: object, count: int, offset: int) -> bytes:
        def checked(response: Response) -> bytes:
            if response.status != HTTPStatus.PARTIAL_CONTENT or self._version(response) != version:
                raise ReplacedError
            return b"".join(self.blocks(response))

        return self.ask(ranged(self.target(path), count, offset), checked)

    def _version(self, response: Response) -> object:
        return response.headers.get(self.version_header), size_of(response)

    def _copy(self, response: Response) -> Opened:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - The copy closes it.
        file.writelines(self.blocks(response))
        return _Copy(file)


class _Ranges:
    def __init__(self, fetch: Callable[[int, int], bytes], size: int, start: bytes) -> None:
        self._fetch = fetch
        self._size = size
        self._start = start

    def size(self) -> int:
        return self._size

    def read_at(self, count: int, offset: int, /) -> bytes:
        if not count or offset + count <= len(self._start):
            return self._start[offset : offset + count]
        return self._fetch(count, offset)

    def close(self) -> None:
        pass


class _Copy:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def close(self) -> None:
        self._file.close()

    def size(self) -> int:
        return self._file.seek(0, io.SEEK_END)

    def read_at(self, count: int, offset: int, /) -> bytes:
        self._file.seek(offset)
        return self._file.read(count)


def ranged(target: str, count: int, offset: int) -> Request:
    return Request("GET", target, {"Range": f"bytes={offset}-{offset + count - 1}"})


def is_served(response: Response) -> bool:
    return response.status < HTTPStatus.MULTIPLE_CHOICES or response.status == _PAST_THE_END


def size_of(response: Response) -> int | None:
    """Return the size of the whole file, or None if the response does not state it."""
    if response.status == _PAST_THE_END:
        return 0
    is_part = response.status == HTTPStatus.PARTIAL_CONTENT
    stated = response.headers.get("Content-Range" if is_part else "Content-Length", "")
    _, _, size = stated.rpartition("/")
    return int(size) if size.isdecimal() else None


def nanoseconds(http_date: str | None) -> int:
    """Zero where there is no valid date."""
    date = parsedate_tz(http_date or "")
    return mktime_tz(date) * 10**9 if date else 0


@contextmanager
def exchange(origin: str, request: Request, timeout: float = 60) -> Iterator[Response]:
    """Send a request once, following no redirect. A temporary failure raises `BusyError`."""
    method, target, headers, body = request
    if body:  # The body is streamed, so that the timeout applies to each block and not to all.
        headers = {"Content-Length": str(len(body)), **headers}
    try:
        response = pools_for(origin).urlopen(
            method,
            origin + target,
            redirect=False,
            retries=False,
            body=io.BytesIO(body) if body else body,
            headers={**_ALWAYS, **headers},
            preload_content=False,
            timeout=urllib3.Timeout(connect=min(timeout, 10), read=timeout),
        )
        try:
            if response.status in _BUSY:
                raise BusyError(f"the server answers {response.status} {response.reason}")
            yield response
        finally:
            if response.length_remaining in (0, 1):  # Draining lets the connection be reused.
                response.drain_conn()
            response.close()
            response.release_conn()
    except HTTPError as error:
        cause = _root_of(error)
        if isinstance(error, ConnectTimeoutError | ProxyError | SSLError):
            raise AbsentError(f"cannot connect to {origin} ({cause})") from None
        raise BusyError(f"{origin} broke off its answer ({cause})") from None


@lru_cache(1024)
def pools_for(origin: str) -> urllib3.PoolManager:
    """Return the connection pools for an origin, using any proxy in `HTTPS_PROXY` and the like."""
    url = urlsplit(origin)
    proxy = None if proxy_bypass(url.netloc) else getproxies().get(url.scheme)
    return _pools(proxy, url.scheme)


@cache
def _pools(proxy: str | None, scheme: str) -> urllib3.PoolManager:
    trusted = _trusted() if scheme == "https" else None
    if proxy is None:
        return urllib3.PoolManager(THREADS, maxsize=THREADS, ssl_context=trusted)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = {}
    if url.auth:
        user, _, password = url.auth.partition(":")
        encoded = base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        login["Proxy-Authorization"] = f"Basic {encoded}"
    address = url._replace(auth=None).url
    return urllib3.ProxyManager(
        address, THREADS, proxy_headers=login, maxsize=THREADS, ssl_context=trusted
    )


def _trusted() -> ssl.SSLContext:
    """Trust the system's CAs, certifi's, and those in AWS_CA_BUNDLE and REQUESTS_CA_BUNDLE."""
    context = ssl.create_default_context()
    bundles = (os.environ.get(f"{name}_CA_BUNDLE") for name in ("AWS", "REQUESTS"))
    for file in filter(None, (certifi.where(), *bundles)):
        context.load_verify_locations(file)
    return context


def _root_of(error: BaseException) -> str:
    """Describe the root cause. urllib3's own message may quote a URL that holds a token."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) if isinstance(error, OSError) else type(error).__name__
