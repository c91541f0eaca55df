"""`index` on videos, against the work that it cannot avoid."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
from PIL import Image

from benchmarks.support.commands import fresh, read_json, spark_bovw
from benchmarks.support.data import SCENES, write_files
from benchmarks.support.tables import publish
from benchmarks.support.timing import seconds, use_one_core
from spark_bovw.index.folder import IndexFolder
from spark_bovw.learning.encoding import Codebooks, describe
from spark_bovw.storage.location import Location

_COPIES = 40


def _write_copies(folder: Path, numbers: range) -> list[Path]:
    """Each copy ends in another empty box, and so counts as another video."""
    originals = sorted((SCENES.folder.parent / "videos").glob("*.mp4"))
    copies = {
        f"{number}-{file.name}": file.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4)
        for number in numbers
        for file in originals
    }
    write_files(folder, "", copies.items())
    return [folder / name for name in copies]


def _decode_and_describe(codebooks: Codebooks, file: Path) -> None:
    use_one_core()
    capture = cv2.VideoCapture(str(file), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    frames: list[Image.Image] = []
    while capture.grab():
        if capture.get(cv2.CAP_PROP_POS_MSEC) >= 1000 * len(frames):
            _, pixels = capture.retrieve()
            frames.append(Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)))
    codebooks.encode(describe(codebooks.recipe, frame) for frame in frames)


def video() -> None:
    folder = fresh("video")
    index = partial(
        spark_bovw, "index", "ingest.frame_every=1", images=folder / "videos", out=folder / "index"
    )
    _write_copies(folder / "videos", range(_COPIES))
    first = seconds(index)
    files = _write_copies(folder / "videos", range(_COPIES, 2 * _COPIES))
    later = seconds(index)
    frames = read_json(folder / "index/summary.json")["described"]

    snapshot = IndexFolder(Location.parse(folder / "index")).read()
    assert snapshot
    work = partial(_decode_and_describe, snapshot.codebooks)
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        list(pool.map(work, files[:4]))
        bare = seconds(lambda: list(pool.map(work, files)))
    rows = [
        (title, f"{frames:,}", f"{taken:.0f} s", f"{taken / bare:.2f}")
        for title, taken in (("A new index", first), ("An update", later))
    ]
    header = ("", "Frames", "Time", "Over decoding and describing alone")
    publish("benchmarks.md", "video", header, rows)
    fresh("video")
