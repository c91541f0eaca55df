"""Parsing paths and URIs as people and other programs write them, and hiding their secrets."""

import re
from posixpath import normpath
from typing import NamedTuple
from urllib.parse import unquote

from spark_bovw.errors import InputError

WEB = ("http", "https")

_SAME_STORES = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}
_SAME_STORES |= dict.fromkeys(("abfss", "wasb", "wasbs"), "abfs")
_URI = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+]*)://(?P<user>[^/]*@)?(?P<host>[^/?]*)"
    r"(?P<path>.*?)(?P<query>\?[\w.%-]+=.*)?",
    re.DOTALL,
)
_ONE_SLASH = re.compile(rf"(file|dbfs|hdfs|viewfs|s3|gs|abfs|{'|'.join(_SAME_STORES)}):/(?!/)")
_START = r"[A-Za-z][A-Za-z0-9+]{0,30}://"
_IN_TEXT = re.compile(rf"(?<=['\"]){_START}[^'\"\n]*|{_START}\S*[^\s'\",;)]")
# A password may hold a slash. But after HOST:PORT/, which no bucket has, an @ is part of the path.
_PASSWORD = r"(?<=://)([^/:@\[]*):{}[^@]*@(?:[^/?@]*@)*"
_BEFORE_BUCKET, _BEFORE_HOST = (re.compile(_PASSWORD.format(each)) for each in ("", r"(?!\d+/)"))
_PLAIN_OPTIONS = ("region", "scheme", "endpoint_override", "enable_tls", "credential_kind")
_URL = re.compile(r"(?i)(https?)://([^/?#]*@)?([^/?#]*)([^?#]*)(\?[^#]*)?(?:#.*)?", re.DOTALL)
# Any other query of a URL is part of the file's name, as in /photo?id=7.
_SECRET_QUERY = re.compile(
    r"(?i)[?&]([\w.-]*(signature|token|secret|password|credential|[_-]key|apikey|accesskey\w*)"
    r"|sig|key|auth|authorization|pwd|jwt)="
)


class Address(NamedTuple):
    """The parts of a URI other than its path."""

    scheme: str
    user: str
    host: str
    query: str


def is_uri(text: str) -> bool:
    return "://" in text and bool(_URI.fullmatch(text))


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text))


def without_secrets(text: str) -> str:
    """A path or URI that may be stored and shown: with no password, and only harmless options."""
    store = store_of(text.partition(":")[0].lower())
    if store == "file" or not is_uri(text):
        return text
    if store in WEB and not _SECRET_QUERY.search(text) and "?" in text:
        place, mark, rest = text.partition("?")
        return without_secrets(place) + mark + rest
    place, *query = re.split(r"\?(?=[\w.%-]+=)", text, maxsplit=1)
    options = [
        option
        for option in "".join(query).split("&")
        if option.split("=")[0] in _PLAIN_OPTIONS and "@" not in unquote(option)
    ]
    password = _BEFORE_BUCKET if store in ("s3", "gs") else _BEFORE_HOST
    # In Azure's ACCOUNT:KEY@CONTAINER, the name before the colon is part of the address.
    place = password.sub(r"\1@" if store == "abfs" else "", place, 1)
    if store.endswith(("http", "https")):  # A token may stand alone before the host.
        place = re.sub("(?<=://)[^/]*@", "", place, count=1)
    return f"{place}?{'&'.join(options)}" if options else place


def redacted(message: str) -> str:
    """The message, with each URI in it `without_secrets`."""
    return _IN_TEXT.sub(lambda uri: without_secrets(uri[0]), message)


def in_full(text: str) -> str:
    """Expand Hadoop's `hdfs:/path` to `hdfs:///path`, so that it is not read as a relative path."""
    if not (short := _ONE_SLASH.match(text)):
        return text
    if store_of(short[1]) in ("s3", "gs", "abfs"):
        raise InputError(
            f"a URI lacks a slash; write {without_secrets(text.replace(':/', '://', 1))}"
        )
    return text.replace(":/", ":///", 1)


def store_of(scheme: str) -> str:
    return _SAME_STORES.get(scheme, scheme)


def mounted(text: str) -> str:
    """Where Databricks shows a `dbfs:` place on each machine's disk; any other text as it is."""
    return re.sub(r"^dbfs:/+", "/dbfs/", re.sub(r"^dbfs:/+(?=Volumes/)", "/", text))


def split(text: str) -> tuple[str, Address | None]:
    """Split a path or URI into its path and its `Address`, which is None for local disk."""
    if text.startswith("file:/"):
        return unquote(re.sub(r"^file:(//(localhost)?)?", "", text)), None
    if text.startswith("dbfs:/"):
        raise InputError(f"{text}: only the JVM reads dbfs; give its mounted path, {mounted(text)}")
    if url := _URL.fullmatch(text):
        scheme, user, host, path, query = url.groups("")
        kept, secret = ("", query) if _SECRET_QUERY.search(query) else (query, "")
        return (path or "/") + kept, Address(scheme.lower(), user, host, secret)
    if not (match := _URI.fullmatch(in_full(text))):
        return text, None
    scheme, user, host, path, query = match.groups("")
    scheme, path = scheme.lower(), path.rstrip("/")
    has_no_port = store_of(scheme) in ("s3", "gs") or not re.search(r":\d+$", host)
    if "@" in path and has_no_port and re.match(r"[^\[]*:", host):
        raise InputError(
            f"a key in a {scheme}:// URI has a slash in it; give the key in a variable"
        )
    if store_of(scheme) == "abfs":
        user, (host, path) = "", _as_hadoop_names_it(re.sub(r"(:.*)?@$", "", user), host, path)
    return normpath(f"/{path.lstrip('/')}").rstrip("/"), Address(scheme, user, host, query)


def _as_hadoop_names_it(first: str, host: str, path: str) -> tuple[str, str]:
    """Convert pyarrow's Azure URI forms to the host CONTAINER@ACCOUNT.dfs.SUFFIX and a path."""
    if first and not {".", ":"} & {*host}:  # ACCOUNT@CONTAINER
        return f"{host}@{first}.dfs.core.windows.net", path
    if "@" in first or (first and re.search(r"\.(dfs|blob)\.", host)):
        return f"{first}@{host}", path
    if not (first or {".", ":"} & {*host}):
        raise InputError(f"name the account, as in abfss://{host}@ACCOUNT.dfs.core.windows.net/")
    container, slash, path = path[1:].partition("/")  # [ACCOUNT@]HOST/CONTAINER
    return "@".join(filter(None, (container, first, host))), slash + path
