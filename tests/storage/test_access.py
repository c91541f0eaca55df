"""Narrow grants, credential lookups, endpoints, proxies, and what a store's refusal says."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from azure import identity
from botocore.credentials import Credentials
from botocore.session import Session
from google.auth.exceptions import DefaultCredentialsError

from spark_bovw import InputError
from spark_bovw.storage import azure_credentials, connect, http, retries, s3
from spark_bovw.storage.location import Location
from spark_bovw.storage.settings import variables
from tests.support.web import web_server

AZURE = "abfss://photos@account.dfs.core.windows.net"


@pytest.fixture
def store(monkeypatch, tmp_path):
    """It serves for every store, by its `answer`."""
    found = SimpleNamespace(answer=lambda _: (200, {}, b"data"))
    with web_server(lambda request: found.answer(request)) as (found.url, found.asked):
        names = "AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_SERVICE_ENDPOINT"
        settings = dict.fromkeys(names, found.url)
        settings |= {"AWS_ACCESS_KEY_ID": "KEY", "AWS_SECRET_ACCESS_KEY": "x", "AWS_REGION": ""}
        settings |= {"AZURE_STORAGE_SAS_TOKEN": "sig=x", "AZURE_STORAGE_KEY": ""}
        settings |= {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
        for name, value in (settings | {"HOME": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(retries, "_FIRST_PAUSE", 0.001)
        connect.cache_clear()
        yield found
    connect.cache_clear()


def s3_error(status, **elements):
    body = "".join(f"<{name}>{text}</{name}>" for name, text in elements.items())
    return status, {}, f"<Error>{body}</Error>".encode()


def slow_lookup(*outcomes):
    """A function that gives or raises the outcomes in turn, and the list of its calls."""
    calls = []

    def look_up(*_):
        outcome = outcomes[min(len(calls), len(outcomes) - 1)]
        calls.append(outcome)
        time.sleep(0.05)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return look_up, calls


def in_32_threads(function):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(lambda _: function(), range(32)))


def regions(requests):
    return [request.headers["Authorization"].split("/")[2] for request in requests]


def test_s3_threads_share_one_lookup(store, monkeypatch):
    look_up, calls = slow_lookup(Credentials("ROLE", "x"))
    monkeypatch.setattr(Session, "get_credentials", look_up)
    assert in_32_threads(Location.parse("s3://bucket/a").read) == [b"data"] * 32
    assert len(calls) == 1


def test_s3_looks_again_when_an_unsigned_request_is_refused(store, monkeypatch):
    look_up, calls = slow_lookup(None, None, Credentials("ROLE", "x"))
    monkeypatch.setattr(Session, "get_credentials", look_up)
    store.answer = lambda r: (200, {}, b"data") if "Authorization" in r.headers else s3_error(403)
    assert in_32_threads(Location.parse("s3://bucket/a").read) == [b"data"] * 32
    assert len(calls) == 3


def test_a_public_bucket_costs_few_lookups(store, monkeypatch):
    look_up, calls = slow_lookup(None)
    monkeypatch.setattr(Session, "get_credentials", look_up)
    assert [Location.parse("s3://bucket/a").read() for _ in range(20)] == [b"data"] * 20
    assert len(calls) < 6


def test_gcs_threads_share_a_lookup_and_repeat_a_miss(store, monkeypatch):
    login = SimpleNamespace(before_request=lambda *given: given[-1].update(Authorization="mine"))
    look_up, calls = slow_lookup(DefaultCredentialsError("busy"), (login, None))
    monkeypatch.setattr("google.auth.default", look_up)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    in_32_threads(Location.parse(f"gs://bucket/a?endpoint_override={store.url}").read)
    assert {request.headers["Authorization"] for request in store.asked} == {"mine"}
    assert len(calls) == 2


def test_azure_threads_share_a_lookup_and_repeat_a_miss(store, monkeypatch):
    token = SimpleNamespace(token="granted", expires_on=time.time() + 3600)
    look_up, calls = slow_lookup(identity.CredentialUnavailableError("busy"), token)
    provider = SimpleNamespace(get_token=lambda *_, **__: look_up())
    monkeypatch.setattr(identity, "DefaultAzureCredential", lambda **_: provider)
    monkeypatch.delenv("AZURE_STORAGE_SAS_TOKEN")
    sign = azure_credentials.signer("account", {})
    signed = in_32_threads(lambda: sign("https://host", http.Request("GET", "/")))
    assert {request.headers["Authorization"] for request in signed} == {"Bearer granted"}
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("code", "kind"), [("AccessDenied", PermissionError), ("ExpiredToken", InputError)]
)
def test_s3_s_own_reason_is_shown(store, code, kind):
    store.answer = lambda _: s3_error(403, Code=code, Message="no &quot;kms:Decrypt&quot;")
    for attempt in (Location.read, Location.stat, Location.children):
        with pytest.raises(kind, match=f'{code}: no "kms:Decrypt"'):
            attempt(Location.parse("s3://bucket/a"))


def test_google_s_own_reason_is_shown(store):
    store.answer = lambda _: (403, {}, json.dumps({"error": {"message": "No billing"}}).encode())
    with pytest.raises(PermissionError, match=r"\(No billing\)"):
        Location.parse("gs://bucket/a").read()


@pytest.mark.parametrize(
    "elements",
    [
        {"Code": "AuthorizationHeaderMalformed", "Region": "ap-east-1"},
        {"Code": "PermanentRedirect", "Endpoint": "bucket.s3.ap-east-1.amazonaws.com"},
        {"Message": "The ap-east-1 location constraint is incompatible for the region"},
    ],
)
def test_s3_follows_a_region_that_only_an_error_s_body_gives(store, elements):
    store.answer = lambda r: (
        (200, {}, b"data") if regions([r]) == ["ap-east-1"] else s3_error(400, **elements)
    )
    assert Location.parse("s3://bucket/a").read() == b"data"


@pytest.mark.parametrize(
    ("properties", "origin", "region"),
    [
        ({"endpoint": "s3.amazonaws.com"}, "bucket.s3.us-west-2.amazonaws.com", "us-west-2"),
        (
            {"endpoint": "s3.eu-west-1.amazonaws.com"},
            "bucket.s3.eu-west-1.amazonaws.com",
            "eu-west-1",
        ),
        (
            {"endpoint": " s3-eu-west-1.amazonaws.com "},
            "bucket.s3.eu-west-1.amazonaws.com",
            "eu-west-1",
        ),
        (
            {"endpoint": "s3.cn-north-1.amazonaws.com.cn"},
            "bucket.s3.cn-north-1.amazonaws.com.cn",
            "cn-north-1",
        ),
        (
            {"endpoint": "bucket.vpce-1.s3.us-gov-west-1.vpce.amazonaws.com"},
            "bucket.vpce-1.s3.us-gov-west-1.vpce.amazonaws.com",
            "us-gov-west-1",
        ),
        (
            {"endpoint": "s3.eu-west-1.example", "endpoint.region": "own"},
            "s3.eu-west-1.example",
            "own",
        ),
        (
            {"endpoint": "a.example", "bucket.bucket.endpoint": "b.example"},
            "b.example",
            "us-west-2",
        ),
        ({"endpoint": "a.example", "bucket.other.endpoint": "b.example"}, "a.example", "us-west-2"),
        (
            {"endpoint": "a.example", "bucket.bucket.endpoint": "s3.amazonaws.com"},
            "bucket.s3.us-west-2.amazonaws.com",
            "us-west-2",
        ),
    ],
)
def test_an_endpoint_means_what_it_does_in_hadoop(store, monkeypatch, properties, origin, region):
    origins = []

    def on_loopback(meant, request):
        origins.append(meant)
        return http.exchange(store.url, request)

    monkeypatch.setattr(s3, "exchange", on_loopback)
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    for name, value in variables({f"fs.s3a.{k}": v for k, v in properties.items()}).items():
        monkeypatch.setenv(name, value)
    Location.parse("s3://bucket/a").read()
    assert origins == [f"https://{origin}"]
    assert regions(store.asked) == [region]


def test_a_proxy_s_password_is_decoded(store, monkeypatch):
    monkeypatch.setenv("http_proxy", store.url.replace("//", "//dom%5Cme:p%40ss%3A%C3%A9@"))
    monkeypatch.setenv("no_proxy", "")
    http.pools_for.cache_clear()
    assert Location.parse(f"{store.url}/a.png").read() == b"data"
    http.pools_for.cache_clear()
    sent = store.asked[0].headers["Proxy-Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent).decode() == "dom\\me:p@ss:é"
