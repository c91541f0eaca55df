"""The public data sets, and larger archives made from them."""

import io
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "benchmarks"

_SHARD_IMAGES = 5000


@dataclass(frozen=True)
class DataSet:
    name: str
    title: str
    train_per_class: int

    @property
    def folder(self) -> Path:
        if "SPARK_BOVW_DATA" not in os.environ:
            sys.exit("set SPARK_BOVW_DATA to the folder that holds the data sets")
        return Path(os.environ["SPARK_BOVW_DATA"], self.name).resolve()

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("*/*"))

    def sample(self, count: int) -> list[bytes]:
        """Images spread evenly over the classes."""
        files = self.files
        return [files[len(files) * number // count].read_bytes() for number in range(count)]

    def repeated(self, count: int) -> Iterator[tuple[Path, int, bytes]]:
        """The files in turn, each with a number. Its bytes end in that, so no two are the same."""
        for number, file in enumerate(islice(cycle(self.files), count)):
            yield file, number, file.read_bytes() + b"%d" % number


SCENES = DataSet("scene15", "Scene-15", 100)
OBJECTS = DataSet("caltech101", "Caltech-101", 30)
TILES = DataSet("tiles", "Tiles", 20)
BOTH = (SCENES, OBJECTS)

NETWORKS = ("network", "network-fast")
HANDCRAFTED = ("paper", "default", "fast", "accurate")


def write_shards(folder: Path, prefix: str, members: Iterable[tuple[str, bytes]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    remaining = iter(members)
    number = 0
    while some := list(islice(remaining, _SHARD_IMAGES)):
        with tarfile.open(folder / f"{prefix}-{number:03}.tar", "w") as shard:
            for name, data in some:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
        number += 1


def write_files(folder: Path, prefix: str, members: Iterable[tuple[str, bytes]]) -> None:
    for name, data in members:
        (folder / prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / prefix / name).write_bytes(data)


def as_jpeg(image: Image.Image) -> bytes:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=90)
    return data.getvalue()


def camera_jpeg(data: bytes) -> bytes:
    """A photo enlarged to 12 megapixels, with a sensor's noise so that its size is realistic."""
    large = np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize((4000, 3000)))
    noise = np.random.default_rng(0).integers(-6, 7, (*large.shape[:2], 1), np.int16)
    return as_jpeg(Image.fromarray(np.clip(large + noise, 0, 255).astype(np.uint8)))
