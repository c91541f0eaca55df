"""Stores that throttle: three requests in ten are refused, and for a minute all of them."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from spark_bovw.storage.location import Location
from tests.support import stores
from tests.support.commands import TINY, arguments, cli, rows
from tests.support.credentials import environment
from tests.support.proxy import proxy
from tests.support.servers import free_port

pytestmark = pytest.mark.slow

_SERVERS = {
    stores.minio: "AWS_ENDPOINT_URL",
    stores.gcs: "STORAGE_EMULATOR_HOST",
    stores.azure: "AZURE_STORAGE_SERVICE_ENDPOINT",
}


def throttle(log):
    """The minute starts when the first image is asked for."""
    draw = random.Random(0)
    outage_end = None

    def refusal(_, path):
        nonlocal outage_end
        if ".png" in path and outage_end is None:
            outage_end = time.monotonic() + 60
        is_down = outage_end is not None and time.monotonic() < outage_end
        if is_down:
            with log.open("a") as file:
                file.write(".")
        if is_down or draw.random() < 0.3:
            return 503, {}, b"<Error><Code>SlowDown</Code></Error>"
        return None

    return refusal


def test_index_gives_the_same_rows_on_each_busy_store(archive, files, tmp_path):
    def seen(index):
        vectors = rows(index / "vectors")
        return {n: (r["hash"], vectors[n]["vector"]) for n, r in rows(index / "images").items()}

    cli("index", images=archive, out=tmp_path / "local", config=TINY)
    jobs = []
    with ExitStack() as held:
        for start, variable in _SERVERS.items():
            folder = tmp_path / start.__name__
            folder.mkdir()
            served = held.enter_context(start(folder))
            port = free_port()
            for path, data in files.items():
                served.put(f"images/{path}", data)
            url = urlsplit(served.environment[variable])
            held.enter_context(proxy(port, url.port, throttle(folder / "refused")))
            busy = served.environment | {variable: f"http://127.0.0.1:{port}{url.path}"}
            places = {name: f"{served.url}/{name}" for name in ("images", "out")}
            command = [
                sys.executable,
                "-m",
                "spark_bovw",
                *arguments("index", config=TINY, **places),
            ]
            job = held.enter_context(subprocess.Popen(command, env=os.environ | busy))
            held.callback(job.kill)
            jobs.append((job, served, folder))
        for job, served, folder in jobs:
            assert job.wait(600) == 0
            with environment(served.environment):
                index = Location.parse(f"{served.url}/out")
                assert seen(index) == seen(tmp_path / "local")
                assert json.loads((index / "summary.json").read())["reasons"] == {}
            assert 10 < (folder / "refused").stat().st_size < 20 * len(files)  # It backs off.
