"""Tables of URLs, on hosts that misbehave."""

import gzip
import socket
import threading
import time
from ipaddress import ip_address
from itertools import repeat

import pytest

from spark_bovw import InputError
from spark_bovw.storage import connect, web
from tests.support.archives import PNG, counts, reasons
from tests.support.commands import TINY, cli, metrics, rows, summary, train
from tests.support.images import label_of
from tests.support.web import web_server


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setattr(web, "SILENT_SECONDS", 1)
    monkeypatch.setattr(web, "RETRY_SECONDS", 0.01)
    connect.cache_clear()


def table(folder, urls, labels=None):
    lines = (f'"{url}",{label}\n' for url, label in zip(urls, labels or repeat("a"), strict=False))
    (folder / "urls.csv").write_text("url,label\n" + "".join(lines))
    return folder / "urls.csv"


def test_a_table_of_urls_is_trained_on_and_a_dead_link_is_one_row(files, tmp_path):
    served = {f"/photo?id={number}&size=full": data for number, data in enumerate(files.values())}

    def answer(request):
        return (200, {}, served[request.path]) if request.path in served else (404, {}, b"")

    with web_server(answer) as (host, asked):
        urls = [host + path for path in (*served, "/gone.png")]
        file = table(tmp_path, urls, [*map(label_of, files), "down"])
        train(file, tmp_path / "run")
        assert metrics(tmp_path / "run")["accuracy"] == 1
        cli("index", images=file, out=tmp_path / "index", config=TINY)
        found = {row["location"]: row["reason"] for row in rows(tmp_path / "index/images").values()}
        assert found == dict.fromkeys(urls[:-1]) | {urls[-1]: "missing"}
        asked.clear()
        cli("index", images=file, out=tmp_path / "index")
    assert summary(tmp_path / "index")["described"] == 0
    assert {request.headers["Range"] for request in asked} == {"bytes=0-0"}


def test_each_way_of_failing_is_a_rejected_row(tmp_path):
    def drip():
        for byte in PNG:
            time.sleep(0.1)
            yield bytes([byte])

    def late():
        time.sleep(2)
        return 200, {}, PNG

    answers = {
        "/a//b%20c.png": lambda: (200, {}, PNG),
        "/moved": lambda: (302, {"Location": "/a//b%20c.png"}, b""),
        "/packed": lambda: (200, {"Content-Encoding": "gzip"}, gzip.compress(PNG)),
        "/page": lambda: (200, {}, b"<html>Not here any more</html>"),
        "/private": lambda: (403, {}, b""),
        "/broken": lambda: (500, {}, b""),
        "/cut": lambda: (200, {"Content-Length": len(PNG)}, PNG[:99]),
        "/loop": lambda: (302, {"Location": "/loop"}, b""),
        "/file": lambda: (302, {"Location": "file:///etc/passwd"}, b""),
        "/silent": late,
        "/slow": lambda: (200, {}, drip()),
        "/endless": lambda: (200, {}, repeat(PNG)),
    }
    with web_server(lambda r: answers[r.path]()) as (host, _), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = [*(host + path for path in answers), f"http://127.0.0.1:{closed.getsockname()[1]}/a"]
        found = reasons(table(tmp_path, urls), max_bytes=1_000_000)
    expected = [None] * 3 + ["unsupported", "forbidden", *["unreachable"] * 6]
    assert [found[url] for url in urls] == [*expected, "oversized", "unreachable"]


def test_a_public_url_does_not_lead_to_a_private_address(tmp_path, monkeypatch):
    with web_server(lambda _: (200, {}, PNG)) as (inside, asked):
        redirect = 302, {"Location": f"{inside}/a.png"}, b""
        with web_server(lambda _: redirect) as (outside, _):
            url = outside.replace("127.0.0.1", "localhost") + "/a.png"
            file = table(tmp_path, [url])
            assert reasons(file) == {url: None}  # Both are private.
            asked.clear()
            looked_up = {
                "localhost": [ip_address("8.8.8.8")],
                "127.0.0.1": [ip_address("127.0.0.1")],
            }
            monkeypatch.setattr(web, "_addresses", lambda url: looked_up[url.host])
            assert reasons(file) == {url: "forbidden"}
            assert asked == []


def test_a_host_gets_few_requests_at_once_and_no_credential(tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("default login me password hush")
    for name, value in (("HOME", tmp_path), ("AWS_ACCESS_KEY_ID", "hush")):
        monkeypatch.setenv(name, str(value))
    turns = threading.Semaphore(web.REQUESTS_AT_ONCE)
    crowded = []

    def answer(_):
        if turns.acquire(blocking=False):
            time.sleep(0.01)
            turns.release()
        else:
            crowded.append(True)
        return 200, {"Set-Cookie": "a=b"}, PNG

    with web_server(answer) as (host, asked):
        assert counts(table(tmp_path, [f"{host}/{n}.png" for n in range(60)])) == {"/a": 60}
    assert not crowded
    sent = {name for request in asked for name in request.headers}
    assert sent == {"Host", "Range", "User-Agent", "Accept-Encoding"}


def test_a_host_that_keeps_failing_is_left_alone(tmp_path):
    with web_server(lambda _: (503, {}, b"")) as (host, asked):
        found = reasons(table(tmp_path, [f"{host}/{n}.png" for n in range(200)]))
    assert set(found.values()) == {"unreachable"}
    assert len(asked) <= web.FAILURES_IN_A_ROW + web.REQUESTS_AT_ONCE


@pytest.mark.parametrize(
    "url", ["me:hush@127.0.0.1:9/a.png", "127.0.0.1:9/a?w=1&X-Amz-Signature=hush"]
)
def test_a_url_with_a_secret_is_refused_since_it_would_be_stored(tmp_path, url):
    with pytest.raises(InputError, match=r"line 2: the URL of .* holds a password") as raised:
        counts(table(tmp_path, [f"http://{url}"]))
    assert "hush" not in str(raised.value)
