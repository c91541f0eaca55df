"""The server as a process: what it refuses, and what it never loses."""

import json
import random
import signal
import threading
from contextlib import suppress
from http.client import HTTPException
from itertools import count

import pytest

from spark_bovw import Index
from spark_bovw.server import messages
from tests.support.commands import cli
from tests.support.served import served
from tests.support.servers import kill

ANSWER = json.dumps({"changes": [{"image_id": "down-000.png", "label": "down"}]})


@pytest.fixture(scope="module")
def server(index, tmp_path_factory):
    with served(index, tmp_path_factory.mktemp("shared") / "labels") as running:
        yield running


def test_it_listens_on_loopback_alone(server):
    listening = [each for each in server.process.net_connections() if each.status == "LISTEN"]
    assert [each.laddr for each in listening] == [("127.0.0.1", server.port)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"token": ""}, "token"),
        ({"token": "wrong é"}, "token"),
        ({"headers": {"Host": "example.invalid"}}, "localhost"),
        ({"headers": {"Host": "localhost.example.invalid:80"}}, "localhost"),
        ({"headers": {"Origin": "http://example.invalid"}}, "its own page"),
        ({"headers": {"Origin": "null"}}, "its own page"),
    ],
)
def test_a_strangers_request_is_refused(server, options, message):
    for path, body in (("/", None), ("/picture", None), ("/answers", ANSWER)):
        status, reply = server.request(path, body, **options)
        assert status == 403
        assert message in reply.decode()
    assert server.post("/answers")["progress"]["classes"] == {}


def test_a_tunnel_may_use_another_port(server):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert server.request("/answers", "{}", headers)[0] == 200


def test_a_picture_is_found_by_its_id_and_never_by_a_path(server, unsorted):
    assert server.request("/picture", image_id="down-000.png")[1].startswith(b"\xff\xd8")
    for path in (unsorted / "down-000.png", "../unsorted/down-000.png", "./down-000.png"):
        status, reply = server.request("/picture", image_id=path)
        assert (status, "has no image with the id" in reply.decode()) == (400, True)


def test_a_condition_reads_no_file(server, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    where = f"image_id = (SELECT CAST(content AS INT) FROM read_text('{tmp_path}/private.txt'))"
    status, reply = server.request("/view", json.dumps({"view": {"where": where}}))
    assert status == 400
    assert "'private'" not in reply.decode()


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/answers", messages.LARGEST_REQUEST), ("/upload", messages.LARGEST_UPLOAD)],
)
def test_a_request_past_its_limit_is_refused_unread(server, path, limit):
    status, reply = server.request(path, b"", {"Content-Length": str(limit + 1)})
    assert (status, f"{limit // 10**6} MB" in reply.decode()) == (413, True)


@pytest.mark.parametrize(
    ("path", "body"),
    [("/upload", "no image"), ("/view", "{"), ("/view", '{"view": {}, "count": 999}')],
)
def test_a_bad_request_gets_a_reason(server, path, body):
    status, reply = server.request(path, body)
    assert status == 400
    assert json.loads(reply)["error"]


def test_a_port_in_use_is_named(server, index, labels):
    outcome = cli("serve", index=index, labels=labels, port=server.port, expect=2)
    assert f"port {server.port} cannot be used" in outcome.stderr


@pytest.mark.slow
def test_ctrl_c_ends_it_cleanly(index, labels):
    with served(index, labels) as server:
        server.post("/answers")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0


@pytest.mark.slow
def test_a_server_that_is_killed_at_any_moment_has_every_label_that_it_confirmed(
    unsorted, index, labels
):
    chance = random.Random(0)
    names = sorted(file.name for file in unsorted.iterdir())
    numbers = count()
    confirmed = {}
    for _ in range(8):
        with served(index, labels) as server:
            server.post("/answers")
            threading.Timer(chance.uniform(0.2, 0.8), kill, [server.process]).start()
            with suppress(ConnectionError, HTTPException):
                while True:
                    name = chance.choice(names)
                    label = f"class {next(numbers) % 7}"
                    server.post("/answers", changes=[{"image_id": name, "label": label}])
                    confirmed[name] = label
        with Index.open(index).labelling(labels) as session:
            stored = {card.image_id: card.label for card in session.cards(names) if card.label}
        # The answer that was on its way may have been stored, or not.
        assert stored in (confirmed, confirmed | {name: label})
        confirmed = stored
    assert len(confirmed) > 30
