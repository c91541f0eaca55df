"""An object whose storage class changes is not fetched again, and one that is refused stays."""

import json
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.support.commands import TINY, cli, rows, summary
from tests.support.credentials import environment
from tests.support.images import collection, write_tar
from tests.support.web import web_server

JANUARY = "2024-01-01T00:00:00.000Z"
MARCH = "2024-03-01T00:00:00.000Z"


@pytest.fixture
def bucket(tmp_path):
    """Three loose images and a shard. All share the metadata in `facts`."""
    files = {path.replace("/", "-"): data for path, data in collection(1).items()}
    files["a.tar"] = write_tar(tmp_path / "a.tar", collection(1, seed=1)).read_bytes()
    facts = {"timeCreated": JANUARY, "updated": JANUARY, "generation": "1"}
    found = SimpleNamespace(files=files, facts=facts, fetched=[], refused=set())

    def item(name):
        return {"name": name, "size": len(files[name]), **facts}

    def answer(request):
        url = urlsplit(request.path)
        options = dict(parse_qsl(url.query))
        name = unquote(url.path.partition("/o/")[2])
        if not name:
            items = [item(each) for each in files if each.startswith(options.get("prefix", ""))]
            return 200, {}, json.dumps({"items": items}).encode()
        if name not in files or name in found.refused:
            return 403 if name in files else 404, {}, b""
        if "alt" not in options:
            return 200, {}, json.dumps(item(name)).encode()
        found.fetched.append(name)
        return 200, {}, files[name]

    with (
        web_server(answer) as (url, _),
        environment({"STORAGE_EMULATOR_HOST": url, "no_proxy": "127.0.0.1"}),
    ):
        yield found


@pytest.fixture(params=["index", "predict"])
def update(request, model, bucket, tmp_path):
    """Updates the output, and gives its rows. `fetched` is then of that update alone."""
    options = {"config": TINY} if request.param == "index" else {"model": model}
    out = tmp_path / "out"

    def run():
        bucket.fetched.clear()
        cli(request.param, images="gs://bucket", out=out, **options)
        return rows(out / ("images" if request.param == "index" else "predictions"))

    return run


def test_a_change_of_storage_class_fetches_nothing(bucket, update):
    before = update()
    bucket.facts["updated"] = MARCH
    assert update() == before
    assert bucket.fetched == []


@pytest.mark.every_engine
def test_rows_that_were_stored_with_the_metadata_s_time_fetch_nothing(bucket, update):
    bucket.facts["timeCreated"] = MARCH
    before = update()
    bucket.facts["timeCreated"] = JANUARY
    assert update() == before
    assert bucket.fetched == []
    assert update() == before
    assert bucket.fetched == []


def test_a_new_generation_is_fetched(bucket, update):
    update()
    bucket.facts["generation"] = "2"
    update()
    assert set(bucket.fetched) == bucket.files.keys()


@pytest.mark.every_engine
def test_a_shard_that_is_refused_keeps_its_rows(bucket, update, tmp_path):
    before = update()
    bucket.facts["generation"] = "2"
    bucket.refused.add("a.tar")
    assert update() == before
    assert summary(tmp_path / "out")["unread"] == 1


def test_a_refused_file_of_another_size_loses_the_row_of_the_old_picture(bucket, update):
    update()
    bucket.files["down-000.png"] += b"more"
    bucket.refused.add("down-000.png")
    assert update()["down-000.png"]["reason"] == "forbidden"
