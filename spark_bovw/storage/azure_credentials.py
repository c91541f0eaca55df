"""The three ways in which a request to Azure says who sends it."""

import base64
import binascii
import hmac
import os
from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl, urlencode, urlsplit

from spark_bovw.errors import InputError
from spark_bovw.storage.http import Request
from spark_bovw.storage.lookups import SharedCall, with_repeats

Signer = Callable[[str, Request], Request]
"""A function that takes the server's URL and a request, and returns the signed request."""

CREDENTIALS = "AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN, or a managed identity"

_PRINCIPAL = ("tenant_id", "client_id", "client_secret")
_SIGNED_HEADERS = (
    "Content-Encoding",
    "Content-Language",
    "Content-Length",
    "Content-MD5",
    "Content-Type",
    "Date",
    "If-Modified-Since",
    "If-Match",
    "If-None-Match",
    "If-Unmodified-Since",
    "Range",
)
_SCOPE = "https://storage.azure.com/.default"


def signer(account: str, options: dict[str, str]) -> Signer:
    """Choose credentials from the URI's `options`, or else the account's environment variables."""
    if "sig" in options:
        return partial(_with_token, urlencode(options))
    if options.keys() >= {*_PRINCIPAL}:
        return _as_identity(options)
    for ending in (f"_{account.upper()}", ""):
        if key := os.environ.get(f"AZURE_STORAGE_KEY{ending}"):
            return partial(_with_key, account, key)
        if token := os.environ.get(f"AZURE_STORAGE_SAS_TOKEN{ending}"):
            return partial(_with_token, token.removeprefix("?"))
    if options.get("credential_kind") == "anonymous":
        return lambda _, request: request
    return _as_identity(options)


def _with_token(token: str, _: str, request: Request) -> Request:
    separator = "&" if "?" in request.target else "?"
    return request._replace(target=request.target + separator + token)


def _with_key(account: str, key: str, server: str, request: Request) -> Request:
    """Sign with Shared Key. Of its eleven standard headers, we send Content-Length and Range."""
    url = urlsplit(server + request.target)
    headers = request.headers
    sent = {
        "Content-Length": str(len(request.body)) if request.body else "",
        "Range": headers.get("Range", ""),
    }
    lines = [request.method, *(sent.get(name, "") for name in _SIGNED_HEADERS)]
    lines += [f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-ms-")]
    lines += [f"/{account}{url.path}", *map(":".join, sorted(parse_qsl(url.query)))]
    try:
        signature = hmac.digest(base64.b64decode(key), "\n".join(lines).encode(), "sha256")
    except binascii.Error as error:
        raise InputError("AZURE_STORAGE_KEY is not a whole key; copy it again") from error
    return _authorized(request, f"SharedKey {account}:{base64.b64encode(signature).decode()}")


def _as_identity(options: dict[str, str]) -> Signer:
    from azure import identity
    from azure.core.exceptions import AzureError

    credential: identity.ClientSecretCredential | identity.DefaultAzureCredential
    if options.keys() >= {*_PRINCIPAL}:
        credential = identity.ClientSecretCredential(*(options[name] for name in _PRINCIPAL))
    else:
        client = options.get("client_id") or os.environ.get("AZURE_CLIENT_ID")
        credential = identity.DefaultAzureCredential(managed_identity_client_id=client)
    token = identity.get_bearer_token_provider(credential, _SCOPE)

    def look_up() -> str:
        try:
            return token()
        except AzureError as error:
            raise InputError(f"the credentials are missing or wrong. Give {CREDENTIALS}") from error

    shared_token = SharedCall(partial(with_repeats, look_up))

    def sign(server: str, request: Request) -> Request:
        if not server.startswith("https:"):
            raise InputError(f"an identity's token is only sent over HTTPS. Give {CREDENTIALS}")
        return _authorized(request, f"Bearer {shared_token()}")

    return sign


def _authorized(request: Request, authorization: str) -> Request:
    return request._replace(headers={**request.headers, "Authorization": authorization})
