"""What the object stores are sent: each way of giving credentials, and the pauses between tries."""

import json
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from spark_bovw import InputError
from spark_bovw.errors import StorageError
from spark_bovw.storage import azure_credentials, connect, retries
from spark_bovw.storage.http import Request
from spark_bovw.storage.location import Location
from spark_bovw.storage.settings import variables
from tests.support.web import web_server

AZURE = "abfss://photos@account.dfs.core.windows.net"


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It serves for every store, and gives its `answers` in turn."""
    answers = []
    with web_server(lambda _: answers.pop(0) if answers else (200, {}, b"data")) as (url, asked):
        settings = dict.fromkeys(("AWS_ENDPOINT_URL_S3", "STORAGE_EMULATOR_HOST"), url)
        settings |= {"AZURE_STORAGE_SERVICE_ENDPOINT": url, "AZURE_STORAGE_SAS_TOKEN": "?sig=x"}
        settings |= {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1"}
        settings |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:9", "HOME": str(tmp_path)}
        settings |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_REGION", "AZURE_STORAGE_KEY"), "")
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        connect.cache_clear()
        yield SimpleNamespace(url=url, asked=asked, answers=answers)
    connect.cache_clear()


@pytest.fixture
def pauses(monkeypatch):
    """They take no time."""
    found = []
    monkeypatch.setattr(
        retries, "time", SimpleNamespace(sleep=found.append, monotonic=lambda: sum(found))
    )
    return found


@pytest.mark.parametrize("root", ["s3://bucket", "gs://bucket", AZURE])
def test_a_busy_store_is_waited_for_and_never_taken_for_a_missing_file(server, pauses, root):
    server.answers += [(429, {}, b""), (500, {}, b""), *[(503, {}, b"")] * 99]
    with pytest.raises(StorageError, match="503"):
        Location.parse(f"{root}/a.png").stat()
    assert 280 < sum(pauses) < 320
    assert all(earlier <= later for earlier, later in pairwise(pauses[:8]))
    assert len(set(pauses)) == len(pauses) < 45


@pytest.mark.parametrize("root", ["s3://bucket", "gs://bucket", AZURE])
def test_a_long_write_is_one_request_and_so_leaves_no_parts(server, pauses, root):
    server.answers.append((503, {}, b""))
    Location.parse(f"{root}/a").write(bytes(40 << 20))
    assert [len(request.body) for request in server.asked] == [40 << 20] * 2


def test_a_gcs_folder_is_listed_a_page_at_a_time(server):
    page = {"prefixes": ["a/b/"], "nextPageToken": "more"}
    server.answers.append((200, {}, json.dumps(page).encode()))
    assert next(Location.parse("gs://bucket/a").scan())[:2] == ("b", True)
    (request,) = server.asked
    assert parse_qs(request.path)["delimiter"] == ["/"]


def test_the_endpoint_for_s3_alone_reaches_the_executors(server):
    assert variables({})["AWS_ENDPOINT_URL_S3"] == server.url


def test_s3_takes_a_profile_and_follows_a_bucket_to_its_region(server, tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(
        "[profile work]\nregion=eu-west-1\naws_access_key_id=MINE\naws_secret_access_key=x"
    )
    monkeypatch.setenv("AWS_PROFILE", "work")
    server.answers.append((301, {"x-amz-bucket-region": "eu-north-1"}, b""))
    assert Location.parse("s3://bucket/a").read() == b"data"
    scopes = [r.headers["Authorization"].partition("=")[2].split("/") for r in server.asked]
    signed = [(key, region) for key, _date, region, *_rest in scopes]
    assert signed == [("MINE", "eu-west-1"), ("MINE", "eu-north-1")]
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(InputError, match="absent"):
        Location.parse("s3://other/a").read()


def test_s3_takes_an_instance_role(server, monkeypatch):
    keys = {
        "AccessKeyId": "ROLE",
        "SecretAccessKey": "x",
        "Token": "t",
        "Expiration": "2999-01-01T00:00:00Z",
    }
    server.answers += [(200, {}, each) for each in (b"token", b"role", json.dumps(keys).encode())]
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert Location.parse("s3://bucket/a").read() == b"data"
    assert "Credential=ROLE/" in server.asked[-1].headers["Authorization"]
    assert server.asked[-1].headers["X-Amz-Security-Token"] == "t"


def test_gcs_takes_a_key_file(server, tmp_path, monkeypatch):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "me", "project_id": "mine"}
    account |= {"private_key": key.decode(), "token_uri": f"{server.url}/token"}
    (tmp_path / "key.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    server.answers.append((200, {}, b'{"access_token": "granted", "expires_in": 3600}'))
    assert Location.parse(f"gs://bucket/a?endpoint_override={server.url}").read() == b"data"
    assert server.asked[-1].headers["Authorization"] == "Bearer granted"


def test_azure_takes_a_token_or_an_identity(server, monkeypatch):
    assert Location.parse(f"{AZURE}/a b").read() == b"data"
    assert server.asked.pop().path == "/photos/a%20b?sig=x"
    monkeypatch.delenv("AZURE_STORAGE_SAS_TOKEN")
    identity = {"IDENTITY_ENDPOINT": server.url, "IDENTITY_HEADER": "x"}
    for name, value in (identity | {"AZURE_TOKEN_CREDENTIALS": "prod"}).items():
        monkeypatch.setenv(name, value)
    token = {"access_token": "granted", "expires_on": "99999999999", "token_type": "Bearer"}
    server.answers.append((200, {"Content-Type": "application/json"}, json.dumps(token).encode()))
    sign = azure_credentials.signer("account", {})
    assert sign("https://host", Request("GET", "/")).headers == {"Authorization": "Bearer granted"}
    with pytest.raises(InputError, match="only sent over HTTPS"):
        sign("http://host", Request("GET", "/"))
