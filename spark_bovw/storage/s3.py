"""Amazon S3, and servers that speak as it does. botocore finds the credentials, and signs."""

import html
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.credentials import Credentials
from botocore.session import Session

from spark_bovw.common.uris import Address
from spark_bovw.errors import ArchivedError, InputError
from spark_bovw.storage.base import Opened, Stat, Store
from spark_bovw.storage.bucket import Bucket, Page, body_of, iso_nanoseconds, with_query, xml_of
from spark_bovw.storage.http import Request, Response, exchange, is_served, ranged
from spark_bovw.storage.retries import BusyError
from spark_bovw.storage.s3_credentials import CREDENTIALS, Keys, finding_credentials
from spark_bovw.storage.s3_endpoints import is_amazons_usual, region_of
from spark_bovw.storage.settings import for_bucket

_WRONG_CREDENTIALS = re.compile(r"InvalidAccessKeyId|SignatureDoesNotMatch|\w*Token\w*")
_MAY_PASS = ("RequestTimeout", "OperationAborted", "IncompleteBody")


class S3(Bucket):
    def __init__(self, name: str, server: str | None, region: str, keys: Keys) -> None:
        self._name = name
        self._server = server
        self._region = region
        self._keys = keys

    def target(self, path: str) -> str:
        return quote(path)

    def read(self, path: str, at_most: int | None) -> bytes:
        with self._detecting_missing_object(path):
            return super().read(path, at_most)

    def open(self, path: str) -> Opened:
        with self._detecting_missing_object(path):
            return super().open(path)

    @contextmanager
    def _detecting_missing_object(self, path: str) -> Iterator[None]:
        """S3 answers 403 for a missing object, unless the caller may list the whole bucket."""
        try:
            yield
        except ArchivedError:
            raise
        except PermissionError:
            is_absent = False
            with suppress(OSError):
                is_absent = not self.is_listed(path)
            if is_absent:
                raise FileNotFoundError("there is no such object") from None
            raise

    def page(self, prefix: str, token: str | None, *, deep: bool, size: int | None) -> Page:
        options = {
            "list-type": 2,
            "encoding-type": "url",
            "prefix": prefix,
            "max-keys": size,
            "continuation-token": token,
            "delimiter": None if deep else "/",
        }
        listing = self.ask(Request("GET", with_query("/", options)), xml_of)
        decoded = unquote_plus if listing.findtext("{*}EncodingType") == "url" else str
        objects = [
            Stat(
                name=decoded(each.findtext("{*}Key", "")),
                is_folder=False,
                size=int(each.findtext("{*}Size", "")),
                modified=iso_nanoseconds(each.findtext("{*}LastModified", "")),
                tag=each.findtext("{*}ETag", "").strip('"'),
            )
            for each in listing.iterfind("{*}Contents")
        ]
        folders = listing.iterfind("{*}CommonPrefixes/{*}Prefix")
        objects += [Stat(decoded(each.text or ""), is_folder=True) for each in folders]
        return Page(objects, listing.findtext("{*}NextContinuationToken"))

    @contextmanager
    def answer(self, request: Request) -> Iterator[Response]:
        region = self._region
        origin, root = self._address(region)
        keys = self._keys.current()
        with exchange(origin, _signed(origin, root, request, region, keys)) as response:
            if is_served(response):
                yield response
                return
            status = response.status
            text = body_of(response).decode(errors="replace")
            right_region = response.headers.get("x-amz-bucket-region") or _region_in(text) or region
        if right_region != region:
            self._region = right_region
            raise BusyError(f"the bucket is in {right_region}; add ?region= and that to its URI")
        if status == HTTPStatus.FORBIDDEN and not keys and self._keys.search():
            with self.answer(request) as response:
                yield response
            return
        if request.method == "HEAD" and status != HTTPStatus.NOT_FOUND:
            self.ask_once(ranged(request.target, 1, 0), body_of)  # Only a body gives the cause.
        raise self._refusal(status, text, is_signed=bool(keys))

    def _address(self, region: str) -> tuple[str, str]:
        """Return the server's URL and the bucket's path on it.

        A bucket name with dots goes in the path, since no TLS certificate covers it as a host name.
        """
        amazon = f"s3.{region}.amazonaws.com"
        if region.startswith("cn-"):
            amazon += ".cn"
        if self._server or not re.fullmatch(r"[a-z0-9-]+", self._name):
            return (self._server or f"https://{amazon}").rstrip("/"), f"/{self._name}"
        return f"https://{self._name}.{amazon}", ""

    def _refusal(self, status: int, text: str, *, is_signed: bool) -> Exception:
        code = _element("Code", text)
        reason = ": ".join(filter(None, (code, _element("Message", text)))) or "no reason given"
        if code == "NoSuchBucket":
            return InputError(f"there is no bucket named {self._name}")
        if status == HTTPStatus.NOT_FOUND:
            return FileNotFoundError("there is no such object")
        if _WRONG_CREDENTIALS.fullmatch(code):
            return InputError(f"the credentials are wrong ({reason}). Give {CREDENTIALS}")
        if code == "InvalidObjectState":
            return ArchivedError("it is in Glacier; restore it")
        if status == HTTPStatus.FORBIDDEN and code != "RequestTimeTooSkewed":
            remedy = "Allow it in the policy, or give" if is_signed else "No keys were found; give"
            return PermissionError(
                f"access is denied ({reason}). {remedy} the driver and the executors {CREDENTIALS}"
            )
        kind = BusyError if code in _MAY_PASS else OSError
        return kind(f"the server answers {status} {reason}")


def _signed(origin: str, root: str, request: Request, region: str, keys: Any) -> Request:
    target = root + request.target
    outgoing = AWSRequest(request.method, origin + target, request.headers, request.body)
    if keys:
        S3SigV4Auth(keys, "s3", region).add_auth(outgoing)
    return request._replace(target=target, headers=dict(outgoing.headers))


def _element(name: str, error_body: str) -> str:
    """An element's text, or nothing. A proxy's error page may be no XML, so none is parsed."""
    match = re.search(f"<{name}>(.*?)</", error_body, re.DOTALL)
    return " ".join(html.unescape(match[1]).split()) if match else ""


def _region_in(error_body: str) -> str | None:
    """The bucket's region, which some refusals give only in their body."""
    region = _element("Region", error_body)
    if re.fullmatch(r"[\w-]+", region):
        return region
    if match := re.match(r"The ([\w-]+-\d) location constraint", _element("Message", error_body)):
        return match[1]
    return region_of(_element("Endpoint", error_body))


def connect(address: Address) -> Store:
    """Connect to S3. Keys and options in the URI, named as in pyarrow, override the environment."""
    options = dict(parse_qsl(address.query[1:]))
    session = Session()
    of_bucket = partial(_of_bucket, address)
    with finding_credentials():
        profile = session.get_scoped_config()
        server = ConfiguredEndpointProvider(session.full_config, profile, "s3").provide()
    server = options.get("endpoint_override") or of_bucket("AWS_ENDPOINT_URL_S3") or server or ""
    if server and "://" not in server:
        server = f"{options.get('scheme', 'https')}://{server}"
    usual_region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    region = options.get("region") or of_bucket("AWS_REGION")
    if is_amazons_usual(server):  # Without it, a request can follow its bucket to any region.
        region = region or region_of(server)
        server = ""
    region = region or usual_region or region_of(server) or "us-east-1"
    return S3(address.host, server or None, region, _keys(address, session))


def _keys(address: Address, session: Session) -> Keys:
    """The keys in the URI, or else the bucket's own, or else any that botocore finds."""
    key, _, secret = map(unquote, address.user.removesuffix("@").partition(":"))
    token = None
    if not key:
        key = _of_bucket(address, "AWS_ACCESS_KEY_ID") or ""
        secret = _of_bucket(address, "AWS_SECRET_ACCESS_KEY") or ""
        token = _of_bucket(address, "AWS_SESSION_TOKEN")
    return Keys(partial(Credentials, key, secret, token) if key else session.get_credentials)


def _of_bucket(address: Address, variable: str) -> str | None:
    return os.environ.get(for_bucket(variable, address.host))
