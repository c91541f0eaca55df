"""Google Cloud Storage, by its JSON API. google-auth finds the credentials."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote

import google.auth
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request as TokenRequest

from spark_bovw.common.types import Json
from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.base import Stat, Store
from spark_bovw.storage.bucket import Bucket, Page, body_of, iso_nanoseconds, key_of, with_query
from spark_bovw.storage.http import Request, Response, exchange, is_served
from spark_bovw.storage.lookups import SharedCall, with_repeats
from spark_bovw.storage.retries import AbsentError, BusyError

_CREDENTIALS = "a service account, on the machine or in GOOGLE_APPLICATION_CREDENTIALS"
_WRONG_CREDENTIALS = f"the credentials are missing or wrong. Give {_CREDENTIALS}"
_SCOPE = "https://www.googleapis.com/auth/devstorage.read_write"
_FIELDS = "items(name,size,timeCreated,generation),prefixes,nextPageToken"


class Gcs(Bucket):
    version_header = "x-goog-generation"

    def __init__(self, name: str, server: str, *, is_anonymous: bool) -> None:
        self._name = name
        self._server = server
        self._is_anonymous = is_anonymous
        self._objects_path = f"/storage/v1/b/{name}/o"
        self._credentials: Any = None
        self._token_request = TokenRequest()
        self._login = SharedCall(partial(with_repeats, self._login_headers))

    def target(self, path: str) -> str:
        return f"{self._resource(path)}?alt=media"

    def head(self, path: str) -> Stat:
        return _stat(self._json(self._resource(path)))

    def page(self, prefix: str, token: str | None, *, deep: bool, size: int | None) -> Page:
        options = {"prefix": prefix, "pageToken": token, "maxResults": size, "fields": _FIELDS}
        options["delimiter"] = None if deep else "/"
        try:
            listing = self._json(with_query(self._objects_path, options))
        except FileNotFoundError as error:
            raise InputError(f"there is no bucket named {self._name}") from error
        folders = [Stat(name, is_folder=True) for name in listing.get("prefixes", ())]
        return Page([*map(_stat, listing.get("items", ())), *folders], listing.get("nextPageToken"))

    def write(self, path: str, data: bytes | memoryview) -> None:
        options = {"uploadType": "media", "name": key_of(path)}
        target = with_query(f"/upload{self._objects_path}", options)
        headers = {"Content-Type": "application/octet-stream"}
        self.ask(Request("POST", target, headers, bytes(data)), body_of)

    def remove(self, path: str) -> None:
        self.ask(Request("DELETE", self._resource(path)), body_of)

    @contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        headers = dict(request.headers)
        if not self._is_anonymous:
            headers |= self._login()
        with exchange(self._server, request._replace(headers=headers)) as response:
            if not is_served(response):
                raise _refusal(response)
            yield response

    def _login_headers(self) -> dict[str, str]:
        """The credentials are found once, and renew their token when it is about to expire."""
        headers: dict[str, str] = {}
        with _finding_credentials():
            if self._credentials is None:
                self._credentials, _project = google.auth.default([_SCOPE])
            self._credentials.before_request(self._token_request, "GET", self._server, headers)
        return headers

    def _resource(self, path: str) -> str:
        return f"{self._objects_path}/{quote(key_of(path), safe='')}"

    def _json(self, target: str) -> Json:
        return dict(json.loads(self.ask(Request("GET", target), body_of)))


def _stat(item: Json) -> Stat:
    """An object's bytes date from its creation. `updated` also changes with its storage class."""
    modified = iso_nanoseconds(item["timeCreated"])
    return Stat(item["name"], False, int(item.get("size", 0)), modified, item["generation"])


def _refusal(response: Response) -> Exception:
    match response.status:
        case HTTPStatus.NOT_FOUND:
            return FileNotFoundError("there is no such object")
        case HTTPStatus.UNAUTHORIZED:
            return InputError(f"{_WRONG_CREDENTIALS} ({_reason(response)})")
        case HTTPStatus.FORBIDDEN:
            return PermissionError(
                f"access is denied ({_reason(response)}). Give the driver and the executors "
                f"{_CREDENTIALS}, with the role Storage Object User"
            )
    return OSError(f"the server answers {response.status}: {_reason(response)}")


def _reason(response: Response) -> str:
    """Google's own words. They come as JSON, or for a download as plain text."""
    text = body_of(response).decode(errors="replace")
    with suppress(ValueError, KeyError, TypeError):
        text = str(json.loads(text)["error"]["message"])
    return " ".join(text.split())[:400] or "no reason given"


@contextmanager
def _finding_credentials() -> Iterator[None]:
    try:
        yield
    except GoogleAuthError as error:
        if error.retryable or isinstance(error, TransportError):
            kind = BusyError if error.retryable else AbsentError
            raise kind(f"no access token could be had: {error}") from error
        raise InputError(f"{_WRONG_CREDENTIALS} ({error})") from error


def connect(address: Address) -> Store:
    """Connect to GCS. Options in the URI, named as in pyarrow, override the environment."""
    options = dict(parse_qsl(address.query[1:]))
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    server = options.get("endpoint_override") or emulator or "storage.googleapis.com"
    if "://" not in server:
        server = f"{options.get('scheme', 'http' if emulator else 'https')}://{server}"
    is_anonymous = bool(emulator) or address.user == "anonymous@"
    return Gcs(address.host, server.rstrip("/"), is_anonymous=is_anonymous)
