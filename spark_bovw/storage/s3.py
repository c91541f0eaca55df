"""Amazon S3, and servers that speak as it does. botocore finds the credentials, and signs."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus
from xml.etree import ElementTree

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError
from spark_bovw.storage.base import Stat, Store
from spark_bovw.storage.bucket import Bucket, Page, body_of, iso_nanoseconds, with_query
from spark_bovw.storage.http import Request, Response, exchange, is_served, ranged
from spark_bovw.storage.retries import BusyError

_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, or an instance role"
_WRONG_CREDENTIALS = re.compile(r"InvalidAccessKeyId|SignatureDoesNotMatch|\w*Token\w*")
_MAY_PASS = ("RequestTimeout", "OperationAborted", "IncompleteBody")


class S3(Bucket):
    def __init__(self, name: str, server: str | None, region: str, credentials: Any) -> None:
        self._name, self._server, self._region = name, server, region
        self._credentials = credentials

    def target(self, path: str) -> str:
        return quote(path)

    def page(self, prefix: str, token: str | None, *, deep: bool, size: int | None) -> Page:
        options = {"list-type": 2, "encoding-type": "url", "prefix": prefix, "max-keys": size}
        options |= {"continuation-token": token, "delimiter": None if deep else "/"}
        listing = ElementTree.fromstring(
            self.ask(Request("GET", with_query("/", options)), body_of)
        )
        decoded = unquote_plus if listing.findtext("{*}EncodingType") == "url" else str
        objects = [
            Stat(
                decoded(each.findtext("{*}Key", "")),
                False,
                int(each.findtext("{*}Size", "")),
                iso_nanoseconds(each.findtext("{*}LastModified", "")),
                each.findtext("{*}ETag", "").strip('"'),
            )
            for each in listing.iterfind("{*}Contents")
        ]
        folders = listing.iterfind("{*}CommonPrefixes/{*}Prefix")
        objects += [Stat(decoded(each.text or ""), True) for each in folders]
        return Page(objects, listing.findtext("{*}NextContinuationToken"))

    @contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        origin, root = self._address(region := self._region)
        with exchange(origin, self._signed(origin, root, request, region)) as response:
            if is_served(response):
                yield response
                return
            right_region = response.headers.get("x-amz-bucket-region", region)
            status, text = response.status, body_of(response).decode(errors="replace")
        if right_region != region:
            self._region = right_region
            raise BusyError(f"the bucket is in {right_region}; add ?region= and that to its URI")
        if request.method == "HEAD" and status != HTTPStatus.NOT_FOUND:
            self.ask_once(ranged(request.target, 1, 0), body_of)  # Only a body gives the cause.
        raise self._refusal(status, text)

    def _address(self, region: str) -> tuple[str, str]:
        """Return the server's URL and the bucket's path on it.

        A bucket name with dots goes in the path, since no TLS certificate covers it as a host name.
        """
        amazon = f"s3.{region}.amazonaws.com{'.cn' * region.startswith('cn-')}"
        if self._server or not re.fullmatch(r"[a-z0-9-]+", self._name):
            return (self._server or f"https://{amazon}").rstrip("/"), f"/{self._name}"
        return f"https://{self._name}.{amazon}", ""

    def _signed(self, origin: str, root: str, request: Request, region: str) -> Request:
        target = root + request.target
        unsigned = AWSRequest(request.method, origin + target, request.headers, request.body)
        if self._credentials:
            with _finding_credentials():
                keys = self._credentials.get_frozen_credentials()
            S3SigV4Auth(keys, "s3", region).add_auth(unsigned)
        return request._replace(target=target, headers=dict(unsigned.headers))

    def _refusal(self, status: int, text: str) -> Exception:
        code, message = ("".join(re.findall(f"<{n}>(.*?)</", text)) for n in ("Code", "Message"))
        if code == "NoSuchBucket":
            return InputError(f"there is no bucket named {self._name}")
        if status == HTTPStatus.NOT_FOUND:
            return FileNotFoundError("there is no such object")
        if _WRONG_CREDENTIALS.fullmatch(code):
            return InputError(f"the credentials are wrong ({code}). Give {_CREDENTIALS}")
        if code == "InvalidObjectState":
            return ArchivedError("it is in Glacier; restore it")
        if status == HTTPStatus.FORBIDDEN and code != "RequestTimeTooSkewed":
            return PermissionError(
                f"access is denied. Give the driver and the executors {_CREDENTIALS}"
            )
        kind = BusyError if code in _MAY_PASS else OSError
        return kind(f"the server answers {status} {code}: {message}")


@contextmanager
def _finding_credentials() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, RuntimeError) as error:
        raise InputError(f"the credentials are unusable ({error}). Give {_CREDENTIALS}") from error


def connect(address: Address) -> Store:
    """Connect to S3. Keys and options in the URI, named as in pyarrow, override the environment."""
    options, session = dict(parse_qsl(address.query[1:])), Session()
    key, _, secret = map(unquote, address.user.removesuffix("@").partition(":"))
    with _finding_credentials():
        profile = session.get_scoped_config()
        server = ConfiguredEndpointProvider(session.full_config, profile, "s3").provide()
        credentials = Credentials(key, secret) if key else session.get_credentials()
    server = options.get("endpoint_override") or server
    if server and "://" not in server:
        server = f"{options.get('scheme', 'https')}://{server}"
    region = options.get("region") or os.environ.get("AWS_REGION")
    region = region or session.get_config_variable("region") or "us-east-1"
    return S3(address.host, server, region, credentials)
