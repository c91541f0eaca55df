"""Loose files on MinIO, behind a proxy that holds each request back. All share the same cores."""

import asyncio
import multiprocessing
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.speed.jobs import predictions
from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly
from benchmarks.support.data import ROOT, SCENES
from spark_bovw.storage.location import Location

_DELAY = 0.03
_HOST = "127.0.0.1"
_KEY = "benchmarks"


class _Relay(asyncio.Protocol):
    def __init__(self, delay: float, other: asyncio.Transport | None = None) -> None:
        self.delay = delay
        self.other = other

    def data_received(self, data: bytes) -> None:
        assert self.other
        asyncio.get_running_loop().call_later(self.delay, self.other.write, data)

    def connection_lost(self, _: Exception | None) -> None:
        if self.other:
            self.other.close()


class _Accepted(_Relay):
    def __init__(self, port: int) -> None:
        super().__init__(_DELAY)
        self._port = port

    def connection_made(self, client: asyncio.Transport) -> None:  # type: ignore[override]
        async def connect() -> None:
            loop = asyncio.get_running_loop()
            answers = partial(_Relay, 0, client)
            self.other, _ = await loop.create_connection(answers, _HOST, self._port)
            client.resume_reading()

        client.pause_reading()
        self._connecting = asyncio.create_task(connect())


def _serve(listening: socket.socket, port: int) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(partial(_Accepted, port), sock=listening))
    loop.run_forever()


@contextmanager
def _servers(folder: Path) -> Iterator[tuple[int, int]]:
    """The ports of MinIO and of the proxy."""
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "images").mkdir(parents=True)  # a bucket
    settings = dict.fromkeys(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), _KEY)
    settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder / ".home")}
    command = [f"{ROOT}/build/servers/bin/minio", "server", "--quiet", f"--address={_HOST}:{port}"]
    with ExitStack() as stack:
        minio = subprocess.Popen([*command, str(folder)], env=settings)
        stack.enter_context(minio)
        stack.callback(minio.kill)
        listening = stack.enter_context(socket.create_server((_HOST, 0)))
        proxy = multiprocessing.Process(target=_serve, args=(listening, port))
        proxy.start()
        stack.callback(proxy.kill)
        time.sleep(3)
        yield port, listening.getsockname()[1]


def far_prediction(model: Path) -> Race:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

    def bucket(port: int) -> str:
        options = f"scheme=http&region=us-east-1&endpoint_override={_HOST}:{port}"
        return f"s3://{_KEY}:{_KEY}@images/scenes?{options}"

    def upload(near: Location, file: Path) -> None:
        (near / f"{file.parent.name}/{file.name}").write(file.read_bytes())

    def job(images: object, out: Path) -> None:
        quietly(command_line("predict", model=model, images=images, out=out))

    with _servers(fresh("minio")) as (near, far), ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(upload, Location.parse(bucket(near))), SCENES.files))
        measure = f"`predict`, `default`, {len(SCENES.files):,} loose files 30 ms away"
        sides = partial(job, bucket(far)), partial(job, SCENES.folder)
        race = predictions(measure, "the same on local disk", *sides, rounds=2)
    fresh("minio")
    return race
