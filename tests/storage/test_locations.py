import re
import socket
import traceback
from unittest.mock import patch

import pytest
from hdfs_native import Client

from spark_bovw import InputError
from spark_bovw.archive.label_tables.paths import Folder, tidy
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.cli import main
from spark_bovw.common.uris import Address, redacted, without_secrets
from spark_bovw.engine.spark.session import SECRETS
from spark_bovw.errors import StorageError
from spark_bovw.storage import hdfs
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location
from spark_bovw.storage.settings import DEFAULT_FS, variables
from tests.support.commands import ROOT

AZURE = "photos@account.dfs.core.windows.net"


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("hdfs:/data/a", "hdfs:///data/a"),
        ("hdfs://node:8020/data/", "hdfs://node:8020/data"),
        ("file:/data/a%20b", "/data/a b"),
        ("S3://key:secret@bucket//a/./b/?region=x", "s3://bucket/a/b"),
        ("gs://anonymous@bucket", "gs://bucket"),
        (f"abfss://{AZURE}/a?sv=1&sig=secret", f"abfss://{AZURE}/a"),
        ("abfss://account.dfs.core.windows.net/photos/a", f"abfss://{AZURE}/a"),
        ("abfs://account:secret@photos/a", f"abfs://{AZURE}/a"),
        ("abfs://account@host:10000/photos/a", "abfs://photos@account@host:10000/a"),
    ],
)
def test_a_place_is_shown_whole_and_without_secrets(typed, shown):
    assert str(Location.parse(typed)) == str(Location.parse(shown)) == shown


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (
            "s3://key:hidden@bucket/a@b.png?region=x&secret_key=hidden",
            "s3://bucket/a@b.png?region=x",
        ),
        *((f"s3://key:{start}/den@bucket/a", "s3://bucket/a") for start in ("hid", "", "12")),
        ("s3://bucket/a?endpoint_override=http://me:hidden@host:9", "s3://bucket/a"),
        ("https://hidden@host/a", "https://host/a"),
        ("file:///a/what?x=1/b.png", "file:///a/what?x=1/b.png"),
        ("https://me:hid@den@host:8/a.onnx?X-Amz-Signature=hidden", "https://host:8/a.onnx"),
        (f"abfss://{AZURE}/a?sv=1&sig=hidden", f"abfss://{AZURE}/a"),
        ("abfs://account:hidden@photos/a", "abfs://account@photos/a"),
        ("hdfs://node:8020/me@work/a", "hdfs://node:8020/me@work/a"),
        ("photos/a:b@c?d=e", "photos/a:b@c?d=e"),
    ],
)
def test_secrets_are_taken_out_of_a_uri_and_of_a_message(typed, plain):
    assert without_secrets(typed) == plain
    assert redacted(f"see '{typed}', and {typed}") == f"see '{plain}', and {plain}"
    assert redacted("'s3://bucket/my photos?token=hidden'") == "'s3://bucket/my photos'"


@pytest.mark.parametrize(
    "words",
    [
        ["inspect", "--images", "s3:/key:hidden@bucket"],
        ["inspect", "--images", "ftp://key:hidden@host/a?X-Token=hidden"],
        ["inspect", "--images", "a", "s3://key:hidden@bucket"],
        ["inspect", "--images", "a", "--set", "s3://key:hidden@bucket"],
        ["inspect", "--images", "a", "--set", "seed=s3://key:hidden@bucket"],
        ["index", "--images", "a", "--out", "b", "--master", "sk://host/;a?token=hidden"],
    ],
)
def test_no_refusal_shows_a_secret(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert "hidden" not in capsys.readouterr().err


def test_a_table_of_signed_paths_is_refused_since_paths_are_stored(tmp_path):
    (tmp_path / "a.csv").write_text(f"path\na.png\nb.png\nabfss://{AZURE}/a.png?sig=hidden\n")
    with (
        patch.object(Folder, "_look", lambda *_: Stat("a", False)),
        pytest.raises(InputError) as raised,
    ):
        list(Archive.at(Location.parse(tmp_path / "a.csv")).rows(IngestOptions()))
    assert f"line 4: the path of abfss://{AZURE}/a.png holds credentials" in str(raised.value)


def test_the_properties_files_hide_what_a_job_does():
    for file in ROOT.glob("conf/spark/*.properties"):
        assert re.search(r"^spark.redaction.regex +(.*)", file.read_text(), re.M)[1] == SECRETS


def test_two_containers_are_two_places():
    one, other = (Location.parse(f"abfss://{name}{AZURE}/a") for name in ("", "more-"))
    assert one.resolved() != other.resolved()
    assert one / str(other) == other


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("dbfs:/mnt/a", "path, /dbfs/mnt/a"),
        ("dbfs:/Volumes/a", "path, /Volumes/a"),
        ("s3:/bucket/a", "write s3://bucket/a"),
        ("s3://key:se/cret@bucket/a", "^a key in a s3:// URI has a slash in it; [a-z ]*$"),
        ("s3://key:12/cret@bucket/a", "has a slash in it"),
        ("abfss://photos/a", "name the account"),
        ("ftp://host/a", "use s3, gs, abfss, hdfs or https"),
    ],
)
def test_no_uri_becomes_a_local_folder(typed, remedy):
    with pytest.raises(InputError, match=remedy):
        Location.parse(typed).stat()


def test_a_token_is_in_no_message(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("AZURE_STORAGE_SERVICE_ENDPOINT_SHUT", url)
        monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN_SHUT", "sv=1&sig=secret")
        monkeypatch.setenv("AZURE_STORAGE_KEY", "for another account")
        monkeypatch.setenv("SPARK_BOVW_RETRY_SECONDS", "0.2")
        with pytest.raises(StorageError, match="cannot connect to") as raised:
            Location.parse("abfss://photos@shut.dfs.core.windows.net/a").read()
    assert "secret" not in "".join(traceback.format_exception(raised.value))


def test_a_name_node_with_no_port_is_sought_at_the_usual_one(monkeypatch):
    asked = []

    def client(url):
        asked.append(url)
        return Client(url)

    monkeypatch.setattr(hdfs, "Client", client)
    hdfs.connect(Address("hdfs", "", "127.0.0.1", ""))  # No call is made until it is used.
    assert asked[-1] == "hdfs://127.0.0.1:8020"


def test_a_table_may_name_files_as_spark_does(tmp_path):
    base = Location.parse(tmp_path)
    assert str(base / tidy("hdfs:/a/b.png")[0]) == "hdfs:///a/b.png"
    assert str(base / tidy("file:/a/b.png")[0]) == "/a/b.png"
    assert str(base / "hdfs:/listed.png") == f"{tmp_path}/hdfs:/listed.png"


def test_properties_come_before_the_drivers_variables(monkeypatch):
    for name in ("AWS_REGION", "AWS_ACCESS_KEY_ID", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, "own")
    found = variables(
        {
            "spark.hadoop.fs.s3a.access.key": "given",
            "fs.s3a.access.key": "older",
            "fs.s3a.endpoint": "host:9000",
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.azure.account.key.mine.dfs.core.windows.net": "key",
            "fs.defaultFS": "file:///",
        }
    )
    expected = {"AWS_REGION": "own", "AWS_ACCESS_KEY_ID": "given", "AZURE_STORAGE_KEY_MINE": "key"}
    assert found.items() >= (expected | {"AWS_ENDPOINT_URL_S3": "http://host:9000"}).items()
    assert not found.keys() & {DEFAULT_FS, "GOOGLE_APPLICATION_CREDENTIALS"}
