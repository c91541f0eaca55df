"""`predict` on a scene of a gigapixel."""

import os
import socket
import socketserver
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from threading import Thread

import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

from benchmarks.support.commands import command_line, fresh, spark_bovw
from benchmarks.support.data import OBJECTS, write_files
from benchmarks.support.memory import Usage, watch
from benchmarks.support.minio import BUCKET, HOST, minio
from benchmarks.support.tables import publish
from spark_bovw.common.types import Array
from spark_bovw.storage.location import Location

_SIDE = 400
_ACROSS = 79  # tiles, which make a gigapixel
_ACROSS_A_TENTH = 25
_QUALITY = 85
_PHOTOS = 211
_TIMED_BY_PEER = 192  # tiles for each core
_BATCH = 8


def _photos() -> list[Array]:
    files = OBJECTS.files[:: len(OBJECTS.files) // _PHOTOS][:_PHOTOS]
    return [np.asarray(Image.open(file).convert("RGB").resize((_SIDE, _SIDE))) for file in files]


def _write_scene(file: Path, across: int, photos: list[Array]) -> None:
    """GDAL writes JPEG tiles of 512 pixels, which do not line up with ours."""
    side = across * _SIDE
    place = rasterio.transform.from_origin(500_000, 5_300_000, 1, 1)
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "photometric": "ycbcr"}
    packing = {"compress": "jpeg", "jpeg_quality": _QUALITY}
    with rasterio.open(
        file, "w", "GTiff", side, side, 3, "EPSG:32633", place, "uint8", **layout, **packing
    ) as written:
        for row in range(across):
            strip = np.hstack([photos[(row * across + n) % len(photos)] for n in range(across)])
            written.write(np.moveaxis(strip, 2, 0), window=Window(0, row * _SIDE, side, _SIDE))


def _write_chips(folder: Path, photos: list[Array]) -> None:
    folder.mkdir()
    for number in range(_ACROSS**2):
        chip = Image.fromarray(photos[number % len(photos)])
        chip.save(folder / f"{number}.jpg", quality=_QUALITY)


def _peer_seconds(file: Path, side: int, first: int) -> float:
    """One core's time for some tiles, from rasterio's windows to ResNet-18's scores."""
    import torch
    from torchvision.models import resnet18

    torch.set_num_threads(1)
    network = resnet18().eval().to(memory_format=torch.channels_last)
    with rasterio.open(file) as opened, torch.inference_mode():
        network(torch.zeros(_BATCH, 3, side, side))
        started = time.perf_counter()
        for start in range(first, first + _TIMED_BY_PEER, _BATCH):
            corners = (divmod(number, _ACROSS) for number in range(start, start + _BATCH))
            windows = (Window(x * _SIDE, y * _SIDE, _SIDE, _SIDE) for y, x in corners)
            batch = torch.from_numpy(np.array([opened.read(window=w) for w in windows])) / 255
            if side != _SIDE:
                batch = torch.nn.functional.interpolate(batch, side, mode="bilinear")
            network(batch.contiguous(memory_format=torch.channels_last))
        return time.perf_counter() - started


def _peer_rate(file: Path, side: int) -> float:
    cores = os.cpu_count() or 1
    starts = range(0, cores * _TIMED_BY_PEER, _TIMED_BY_PEER)
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        return sum(
            _TIMED_BY_PEER / each for each in pool.map(partial(_peer_seconds, file, side), starts)
        )


@contextmanager
def _counting_relay(port: int) -> Iterator[list[int]]:
    """Put a relay before the store, and give the sizes of all that the store sends."""
    sent: list[int] = []

    def pump(source: socket.socket, target: socket.socket, sizes: list[int]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                sizes.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, port)) as store:
                Thread(target=pump, args=(self.request, store, []), daemon=True).start()
                pump(store, self.request, sent)

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever, daemon=True).start()
        os.environ["AWS_ENDPOINT_URL_S3"] = f"http://{HOST}:{server.server_address[1]}"
        yield sent
        server.shutdown()


def _predicted(folder: Path, images: object, *settings: str) -> Usage:
    out = fresh("scene/scored")
    return watch(command_line("predict", *settings, model=folder / "run", images=images, out=out))


def scene() -> None:
    folder = fresh("scene")
    labelled = (file for file in OBJECTS.files[:900:3])
    write_files(
        folder, "labelled", ((f"{f.parent.name}/{f.name}", f.read_bytes()) for f in labelled)
    )
    spark_bovw("run", images=folder / "labelled", out=folder / "run")
    photos = _photos()
    file = folder / "scene.tif"
    _write_scene(file, _ACROSS, photos)
    _write_scene(folder / "tenth.tif", _ACROSS_A_TENTH, photos)
    _write_chips(folder / "chips", photos)

    tiles = f"ingest.tile={_SIDE}"
    tenth = _predicted(folder, folder / "tenth.tif", tiles)
    chips = _predicted(folder, folder / "chips")
    whole = _predicted(folder, file, tiles)
    rate = _ACROSS**2 / whole.seconds
    peers = {side: _peer_rate(file, side) for side in (_SIDE, 224)}
    with minio(folder / "minio") as port:
        Location.parse(f"s3://{BUCKET}/scene.tif").write(file.read_bytes())
        with _counting_relay(port) as sent:
            _predicted(folder, f"s3://{BUCKET}/scene.tif", tiles)
    rows = [
        ("Tiles a second", f"{rate:.0f}"),
        ("That rate over the rate on loose chips", f"{chips.seconds / whole.seconds:.2f}"),
        *(
            (f"That rate over ResNet-18's at {side} pixels", f"{rate / theirs:.1f}")
            for side, theirs in peers.items()
        ),
        ("Peak memory over that for a tenth", f"{whole.peaks['all'] / tenth.peaks['all']:.2f}"),
        ("Bytes fetched from MinIO over the file's", f"{sum(sent) / file.stat().st_size:.2f}"),
    ]
    publish("benchmarks.md", "scene", ("Measure", "Result"), rows)
    fresh("scene")
