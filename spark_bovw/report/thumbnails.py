"""Thumbnails, as data URIs."""

import base64
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa
from PIL import Image

from spark_bovw.archive.items import ItemReader, items_of, reading_order
from spark_bovw.common.console import log
from spark_bovw.common.machine import cores
from spark_bovw.common.types import Integers
from spark_bovw.config.settings import Settings
from spark_bovw.vision.prepare import Preparation

SIDE = 200
_MOST_THREADS = 4  # Each may hold one whole image.


def as_file(image: Image.Image, kind: str = "JPEG", quality: int = 85) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=quality)
    return file.getvalue()


def data_uri(image: Image.Image, kind: str = "JPEG", quality: int = 85) -> str:
    encoded = base64.b64encode(as_file(image, kind, quality)).decode()
    return f"data:image/{kind.lower()};base64,{encoded}"


def shrinker(settings: Settings, side: int) -> Callable[[bytes], Image.Image]:
    small = Preparation(
        longest_side=side, enlarge_to=min(side, SIDE), **settings.image.levels._asdict()
    )
    limit = settings.ingest.max_pixels
    return lambda data: small.shown(data, limit)


def thumbnailer(settings: Settings, side: int = SIDE) -> Callable[[bytes], str]:
    shrink = shrinker(settings, side)
    return lambda data: data_uri(shrink(data), quality=75)


def thumbnails(rows: pa.Table, settings: Settings, side: int = SIDE) -> list[str | None]:
    """Return a thumbnail's data URI for each row of `ITEM`, or None if it cannot be read now."""
    thumbnail = thumbnailer(settings, side)
    items = items_of(rows)
    order = reading_order(items)

    def of_some(numbers: Integers) -> list[str | None]:
        with ItemReader(settings.ingest) as reader:
            return reader.results([items[number] for number in numbers], thumbnail)

    threads = min(cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:  # Pillow releases the GIL.
        parts = pool.map(of_some, np.array_split(order, threads))
        by_number = dict(zip(order, chain.from_iterable(parts), strict=True))
    found = [by_number[number] for number in range(len(items))]
    if missing := found.count(None):
        example = rows["location"][found.index(None)]
        log.warning("images that are gone or have changed: %d, such as %s", missing, example)
    return found
