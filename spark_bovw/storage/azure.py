"""Azure Blob Storage and Data Lake Storage, by the Blob service's API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate
from http import HTTPStatus
from urllib.parse import parse_qsl, quote, unquote
from xml.etree import ElementTree

from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError
from spark_bovw.storage.azure_credentials import CREDENTIALS, Signer, signer
from spark_bovw.storage.base import Stat, Store
from spark_bovw.storage.bucket import Bucket, Page, body_of, with_query, xml_of
from spark_bovw.storage.http import Request, Response, exchange, is_served, nanoseconds

_API_VERSION = "2021-08-06"


class Azure(Bucket):
    upload_headers = {"x-ms-blob-type": "BlockBlob"}  # noqa: RUF012 - It is typed as a Mapping.

    def __init__(self, name: str, server: str, sign: Signer) -> None:
        self._name = name
        self._server = server
        self._sign = sign

    def target(self, path: str) -> str:
        return quote(f"/{self._name}{path}")

    def stat_of(self, response: Response) -> Stat:
        is_folder = response.headers.get("x-ms-meta-hdi_isfolder") == "true"
        return Stat("", is_folder=True) if is_folder else super().stat_of(response)

    def page(self, prefix: str, token: str | None, *, deep: bool, size: int | None) -> Page:
        options = {
            "restype": "container",
            "comp": "list",
            "marker": token,
            "maxresults": size,
            "prefix": prefix or None,
            "delimiter": None if deep else "/",
        }
        request = Request("GET", with_query(self.target(""), options))
        listing = self.ask(request, xml_of)
        return Page([*map(_stat, listing.iterfind("Blobs/*"))], listing.findtext("NextMarker"))

    @contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        stamps = {"x-ms-version": _API_VERSION, "x-ms-date": formatdate(usegmt=True)}
        signed = self._sign(self._server, request._replace(headers={**request.headers, **stamps}))
        with exchange(self._server, signed) as response:
            if not is_served(response):
                body_of(response)  # Reading the body lets the connection be reused.
                raise self._refusal(response.status, response.headers.get("x-ms-error-code", ""))
            yield response

    def _refusal(self, status: int, code: str) -> Exception:
        if code == "ContainerNotFound":
            return InputError(f"there is no container named {self._name}")
        if status == HTTPStatus.NOT_FOUND:
            return FileNotFoundError("there is no such blob")
        if code in ("BlobArchived", "BlobBeingRehydrated"):
            return ArchivedError("it is in the archive tier; rehydrate it")
        if code == "AuthorizationPermissionMismatch":
            return PermissionError(
                f"access is denied ({code}). The driver and the executors need the role Storage "
                "Blob Data Contributor, or a token that allows as much"
            )
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return InputError(
                f"the credentials are missing or wrong, or a firewall refuses ({code or status}). "
                f"Give {CREDENTIALS}"
            )
        return OSError(f"the server answers {status} {code}")


def _stat(blob: ElementTree.Element) -> Stat:
    name = blob.findtext("Name", "")
    if blob.find("Name[@Encoded='true']") is not None:
        name = unquote(name)
    if blob.tag == "BlobPrefix":
        return Stat(name, is_folder=True)
    size = int(blob.findtext("Properties/Content-Length", ""))
    modified = nanoseconds(blob.findtext("Properties/Last-Modified"))
    tag = blob.findtext("Properties/Etag", "").strip('"')
    return Stat(name, False, size, modified, tag)


def connect(address: Address) -> Store:
    """The host is CONTAINER@HOST, or CONTAINER@ACCOUNT@HOST where the server's name lacks that."""
    container, _, server_name = address.host.partition("@")
    if "@" not in address.host:
        raise InputError(
            "write Azure's URIs as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
        )
    named_account, _, host = server_name.rpartition("@")
    account = named_account or host.partition(".")[0]
    options = dict(parse_qsl(address.query[1:]))
    scheme = "http" if options.pop("enable_tls", "true") == "false" else "https"
    url = f"{scheme}://{host.replace('.dfs.', '.blob.', 1)}/{named_account}"
    endpoint = "AZURE_STORAGE_SERVICE_ENDPOINT"
    server = os.environ.get(f"{endpoint}_{account.upper()}") or os.environ.get(endpoint) or url
    return Azure(container, server.rstrip("/"), signer(account, options))
