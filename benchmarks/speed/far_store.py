"""Loose files on MinIO, behind a proxy that holds each request back. All share the same cores."""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.speed.jobs import predictions
from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly
from benchmarks.support.data import SCENES
from benchmarks.support.minio import BUCKET, HOST, minio
from spark_bovw.storage.location import Location

_DELAY = 0.03
_SCENES = f"s3://{BUCKET}/scenes"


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
            self.other, _ = await loop.create_connection(answers, HOST, self._port)
            client.resume_reading()

        client.pause_reading()
        self._connecting = asyncio.create_task(connect())


def _serve(listening: socket.socket, port: int) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(partial(_Accepted, port), sock=listening))
    loop.run_forever()


@contextmanager
def _servers(folder: Path) -> Iterator[int]:
    """Start MinIO and the proxy, and give the proxy's port."""
    with ExitStack() as stack:
        port = stack.enter_context(minio(folder))
        listening = stack.enter_context(socket.create_server((HOST, 0)))
        proxy = multiprocessing.Process(target=_serve, args=(listening, port))
        proxy.start()
        stack.callback(proxy.kill)
        yield listening.getsockname()[1]


def far_prediction(model: Path) -> Race:
    def upload(near: Location, file: Path) -> None:
        (near / f"{file.parent.name}/{file.name}").write(file.read_bytes())

    def job(images: object, out: Path) -> None:
        quietly(command_line("predict", model=model, images=images, out=out))

    with _servers(fresh("minio")) as far, ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(upload, Location.parse(_SCENES)), SCENES.files))
        os.environ["AWS_ENDPOINT_URL_S3"] = f"http://{HOST}:{far}"
        measure = f"`predict`, `default`, {len(SCENES.files):,} loose files 30 ms away"
        sides = partial(job, _SCENES), partial(job, SCENES.folder)
        race = predictions(measure, "the same on local disk", *sides, rounds=2)
    fresh("minio")
    return race
