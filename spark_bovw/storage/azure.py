"""Azure Blob Storage and Data Lake Storage.

pyarrow is not used, since it empties a blob as it opens it for writing.
"""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from itertools import groupby
from posixpath import basename
from typing import Any
from urllib.parse import parse_qsl, urlencode

from azure.core import MatchConditions
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    HttpResponseError,
    ResourceModifiedError,
    ResourceNotFoundError,
)
from azure.identity import ClientSecretCredential, DefaultAzureCredential
from azure.storage.blob import BlobPrefix, ContainerClient
from requests import Session
from requests.adapters import HTTPAdapter

from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError
from spark_bovw.storage.base import (
    ODD_NAMES,
    THREADS,
    Downloaded,
    Opened,
    ReplacedError,
    Stat,
    Store,
    read_and_close,
)

_CREDENTIALS = "AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN, or a managed identity"
_PRINCIPAL = ("tenant_id", "client_id", "client_secret")
# The most that Put Blob takes. In pieces, two writers' blocks would get mixed, and a read would
# fail if the blob were replaced meanwhile.
_ONE_REQUEST = 5000 << 20


class Azure(Store):
    failures = (AzureError,)

    def __init__(self, container: ContainerClient) -> None:
        self._container = container

    def stat(self, path: str) -> Stat | None:
        found = None
        if key := path[1:]:
            with suppress(ResourceNotFoundError):
                found = _stat(self._container.get_blob_client(key).get_blob_properties())
        if found and (found.size or found.is_folder):
            return found
        below = self._container.list_blobs(_prefix(path), results_per_page=1)
        return Stat(basename(path), True) if next(below, None) or not key else found

    def scan(self, path: str) -> Iterator[Stat]:
        prefix = _prefix(path)
        for child in self._container.walk_blobs(prefix):
            name = child.name[len(prefix) :].removesuffix("/")
            if name not in ODD_NAMES:
                yield Stat(name, True) if isinstance(child, BlobPrefix) else _stat(child)
            elif child.name != prefix:
                keys = self._container.list_blob_names(name_starts_with=child.name)
                for key in keys if isinstance(child, BlobPrefix) else [child.name]:
                    yield Stat(key[len(prefix) :], False, 0, None)

    def open(self, path: str) -> Opened:
        blob = self._container.get_blob_client(path[1:])
        if _is_compressed(properties := blob.get_blob_properties()):
            return Downloaded(blob.download_blob().readinto)
        return _Blob(blob, properties)

    def read(self, path: str, at_most: int | None) -> bytes:
        """In one request."""
        try:
            extent = (0, at_most) if at_most else ()
            download = self._container.download_blob(path[1:], *extent)
            if at_most and _is_compressed(download.properties):
                return read_and_close(self.open(path), at_most)
            return download.readall()
        except HttpResponseError as error:
            if error.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # It is empty.
                return b""
            raise

    def write(self, path: str, data: bytes | memoryview) -> None:
        self._container.upload_blob(path[1:], bytes(data), overwrite=True)

    def delete(self, path: str, *, is_folder: bool) -> None:
        """Where folders are real, each must be empty before it goes."""
        below = self._container.list_blob_names(name_starts_with=_prefix(path))
        keys = sorted([path[1:], *(below if is_folder else ())], key=_depth)
        with ThreadPoolExecutor(THREADS) as pool:
            for _, level in groupby(reversed(keys), _depth):
                list(pool.map(self._delete_blob, level))

    def explain(self, error: Exception, path: str) -> Exception:
        code, status = getattr(error, "error_code", None), getattr(error, "status_code", None)
        if code == "ContainerNotFound":
            return InputError(f"there is no container named {self._container.container_name}")
        if isinstance(error, ResourceNotFoundError):
            return FileNotFoundError("there is no such blob")
        if code in ("BlobArchived", "BlobBeingRehydrated"):
            return ArchivedError("it is in the archive tier; rehydrate it")
        if code == "AuthorizationPermissionMismatch":
            return PermissionError(
                "access is denied. The driver and the executors need the role Storage Blob Data "
                "Contributor, or a token that allows as much"
            )
        if isinstance(error, ClientAuthenticationError) or status in (401, 403):
            return InputError(
                f"the credentials are missing or wrong, or a firewall refuses. Give {_CREDENTIALS}"
            )
        return OSError(re.sub(r"sig=[^&\s]+", "sig=...", str(error)))

    def _delete_blob(self, key: str) -> None:
        with suppress(ResourceNotFoundError):
            self._container.delete_blob(key)


class _Blob:
    def __init__(self, blob: Any, properties: Any) -> None:
        self._blob, self._properties = blob, properties

    def size(self) -> int:
        return int(self._properties.size)

    def read_at(self, count: int, offset: int, /) -> bytes:
        if not count:
            return b""
        same = {"etag": self._properties.etag, "match_condition": MatchConditions.IfNotModified}
        try:
            return bytes(self._blob.download_blob(offset, count, **same).readall())
        except ResourceModifiedError as error:
            raise ReplacedError from error

    def close(self) -> None:
        pass


def connect(address: Address) -> Store:
    """The host is CONTAINER@HOST, or CONTAINER@ACCOUNT@HOST where the server's name lacks that."""
    *names, host = address.host.split("@")
    if not names:
        raise InputError(
            "write Azure's URIs as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
        )
    name, account, *_ = *names, host.partition(".")[0]
    options = dict(parse_qsl(address.query[1:]))
    scheme = "http" if options.pop("enable_tls", "true") == "false" else "https"
    url = "/".join([f"{scheme}://{host.replace('.dfs.', '.blob.', 1)}", *names[1:]])

    session, endpoint = Session(), "AZURE_STORAGE_SERVICE_ENDPOINT"
    for start in ("http://", "https://"):
        session.mount(start, HTTPAdapter(pool_maxsize=THREADS))
    container = ContainerClient(
        os.environ.get(f"{endpoint}_{account.upper()}") or os.environ.get(endpoint) or url,
        name,
        _credential(account, options),
        session=session,
        max_single_get_size=_ONE_REQUEST,
        max_single_put_size=_ONE_REQUEST,
        initial_backoff=1,  # Its own first wait is 15 seconds.
    )
    return Azure(container)


def _credential(account: str, options: dict[str, str]) -> Any:
    if "sig" in options:
        return urlencode(options)
    if options.keys() >= {*_PRINCIPAL}:
        return ClientSecretCredential(*(options[name] for name in _PRINCIPAL))
    for ending in (f"_{account.upper()}", ""):
        if key := os.environ.get(f"AZURE_STORAGE_KEY{ending}"):
            return {"account_name": account, "account_key": key}
        if token := os.environ.get(f"AZURE_STORAGE_SAS_TOKEN{ending}"):
            return token
    if options.get("credential_kind") == "anonymous":
        return None
    client = options.get("client_id") or os.environ.get("AZURE_CLIENT_ID")
    return DefaultAzureCredential(managed_identity_client_id=client)


def _is_compressed(properties: Any) -> bool:
    return bool(properties.content_settings.content_encoding == "gzip")


def _stat(blob: Any) -> Stat:
    if (blob.metadata or {}).get("hdi_isfolder") == "true":
        return Stat(basename(blob.name), True)
    modified = int(blob.last_modified.timestamp()) * 10**9
    return Stat(basename(blob.name), False, blob.size, modified, blob.etag.strip('"'))


def _prefix(path: str) -> str:
    return f"{path}/"[1:]


def _depth(key: str) -> int:
    return key.count("/")
