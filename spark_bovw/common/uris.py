"""Parsing paths and URIs as people and other programs write them, and hiding their secrets."""

import hashlib
import os
import re
from posixpath import normpath
from typing import NamedTuple
from urllib.parse import unquote

from spark_bovw.errors import InputError

WEB = ("http", "https")
URL_OPTIONS = "SPARK_BOVW_URL_OPTIONS"
"""The variable in which a user names more options of URLs that hold no secret."""
WITHHELD = "?withheld="
"""With a digest after it, this stands in a URL for options that may hold a secret."""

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
# A URL's options are its query, and any ;NAME=VALUE in its path, as in ;jsessionid=.
_URL = re.compile(
    r"(?i)(https?)://([^/?#]*@)?([^/?#]*)([^?#]*?)((?:\?|;[\w.-]+=)[^#]*)?(#.*)?", re.DOTALL
)
# The options that are stored. Any other may be a secret, under a name that nobody has listed.
_SMALL_NUMBER = r"[\w.%-]{1,20}=\d{1,4}(\.\d{1,2})?"
_CACHE_MARK = r"((v|ver|version|rev|t|ts|cb|_)=)?\d{1,14}"
_FILE_NAME = (
    r"((image|img|photo|picture|file|media|asset|item)_?(id|name)?|id|name|path)"
    r"=([\w.,:/+~-]|%(?!3[DF]|40|25))*"  # It may be no URL with options of its own.
)
_WORD = r"([a-z]{1,10}|\d{1,6}(x\d{1,6}|px)?)"
_RENDERING = (
    r"(w|h|width|height|size|resize|scale|zoom|fit|crop|dpr|q|quality|format|fmt|fm|ext|type|auto"
    r"|cs|mode|page|frame|alt|raw|dl|download|export)"
    rf"={_WORD}((,|%2C){_WORD}){{0,3}}"
)
_HARMLESS = re.compile(f"{_SMALL_NUMBER}|{_CACHE_MARK}|{_FILE_NAME}|{_RENDERING}", re.IGNORECASE)
_IS_WITHHELD = re.compile(rf"{re.escape(WITHHELD)}[0-9a-f]{{16}}")
# These options grant access to the file that the path names, so signing it again keeps its name.
_SIGNED = re.compile(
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
    if url := _URL.fullmatch("?".join([place, *query])):
        return _url_without_secrets(url)
    return f"{place}?{'&'.join(options)}" if options else place


def is_signed(url: str) -> bool:
    """Whether a URL surely holds a secret: a password, or an option with a signature's name."""
    place = url.partition("?")[0]
    has_user = bool(re.search("://[^/]*@", place) or _BEFORE_HOST.search(place))
    return has_user or bool(_SIGNED.search(url))


def why_not_stored(url: str) -> str:
    """Say why a URL differs from its form `without_secrets`, and what the user can do."""
    remedy = "name the images by their bucket's URIs, or download them first"
    match = _URL.fullmatch(url)
    options = (match[5] or "") if match else ""
    names = ",".join(dict.fromkeys(_doubtful(options)))
    if not names or _SIGNED.search(options):
        return (
            "holds a password, a token or a signature, which would be stored with its results; "
            + remedy
        )
    return (
        "has options that would be stored with its results. If none of them holds a password or "
        f"a token, set {URL_OPTIONS}='{names}'. Otherwise {remedy}"
    )


def _doubtful(options: str) -> list[str]:
    """The names of the options that may hold a secret. One with no name is given as `*`."""
    allowed = os.environ.get(URL_OPTIONS, "").replace(",", " ").split()
    if _IS_WITHHELD.fullmatch(options):
        return []
    names = []
    for option in filter(None, re.split("[?&;]", options)):
        name, equals, value = option.partition("=")
        if not (equals and value.strip("=")):  # A token may stand alone, and end in padding.
            name = "*"
        is_harmless = "*" in allowed or _HARMLESS.fullmatch(option)
        if name not in allowed and (not is_harmless or _SIGNED.match(f"?{option}")):
            names.append(name)
    return names


def _stored_form(options: str) -> str:
    """What is stored of a URL's options. A digest keeps two URLs apart, and gives nothing away."""
    if not _doubtful(options):
        return options
    if _SIGNED.search(options):
        return ""
    return WITHHELD + hashlib.sha256(options.encode(errors="replace")).hexdigest()[:16]


def _url_without_secrets(url: re.Match[str]) -> str:
    scheme, _, host, path, options, fragment = url.groups("")
    if "=" in fragment:  # A login page hands over its token there.
        fragment = ""
    return f"{scheme}://{host}{path}{_stored_form(options)}{fragment}"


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


def split(text: str, *, is_row: bool = False) -> tuple[str, Address | None]:
    """Split a path or URI into its path and its `Address`, which is None for local disk.

    A URL's doubtful options are withheld from the path, unless it `is_row`: the name of an image in
    a table, which is checked before it is stored.
    """
    if text.startswith("file:/"):
        return unquote(re.sub(r"^file:(//(localhost)?)?", "", text)), None
    if text.startswith("dbfs:/"):
        raise InputError(f"{text}: only the JVM reads dbfs; give its mounted path, {mounted(text)}")
    if url := _URL.fullmatch(text):
        scheme, user, host, path, options, _ = url.groups("")
        kept = options if is_row and not _SIGNED.search(options) else _stored_form(options)
        secret = "" if kept == options else options
        return (path or "/") + kept, Address(scheme.lower(), user, host, secret)
    if not (match := _URI.fullmatch(in_full(text))):
        return text, None
    scheme, user, host, path, query = match.groups("")
    scheme = scheme.lower()
    path = path.rstrip("/")
    has_no_port = store_of(scheme) in ("s3", "gs") or not re.search(r":\d+$", host)
    if "@" in path and has_no_port and re.match(r"[^\[]*:", host):
        raise InputError(
            f"a key in a {scheme}:// URI has a slash in it; give the key in a variable"
        )
    if store_of(scheme) == "abfs":
        before_key = re.sub(r"(:.*)?@$", "", user)
        host, path = _as_hadoop_names_it(before_key, host, path)
        user = ""
    return normpath(f"/{path.lstrip('/')}").rstrip("/"), Address(scheme, user, host, query)


def _as_hadoop_names_it(first: str, host: str, path: str) -> tuple[str, str]:
    """Convert pyarrow's Azure URI forms to the host CONTAINER@ACCOUNT.dfs.SUFFIX and a path."""
    is_server = "." in host or ":" in host
    if first and not is_server:  # ACCOUNT@CONTAINER
        return f"{host}@{first}.dfs.core.windows.net", path
    if "@" in first or (first and re.search(r"\.(dfs|blob)\.", host)):
        return f"{first}@{host}", path
    if not is_server:
        raise InputError(f"name the account, as in abfss://{host}@ACCOUNT.dfs.core.windows.net/")
    container, slash, path = path[1:].partition("/")  # [ACCOUNT@]HOST/CONTAINER
    return "@".join(filter(None, (container, first, host))), slash + path
