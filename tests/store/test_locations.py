import pytest

from spark_bovw import InputError
from spark_bovw.archive.paths import tidy
from spark_bovw.common.storage import Location
from spark_bovw.common.stores.settings import DEFAULT_FS, variables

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
        ("ftp://host/a", "use s3, gs, abfss or hdfs"),
    ],
)
def test_no_uri_becomes_a_local_folder(typed, remedy):
    with pytest.raises(InputError, match=remedy):
        Location.parse(typed).stat()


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
            "fs.s3a.access.key": "given",
            "fs.s3a.endpoint": "host:9000",
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.azure.account.key.mine.dfs.core.windows.net": "key",
            "fs.defaultFS": "file:///",
        }
    )
    expected = {"AWS_REGION": "own", "AWS_ACCESS_KEY_ID": "given", "AZURE_STORAGE_KEY_MINE": "key"}
    assert found.items() >= (expected | {"AWS_ENDPOINT_URL": "http://host:9000"}).items()
    assert not found.keys() & {DEFAULT_FS, "GOOGLE_APPLICATION_CREDENTIALS"}
