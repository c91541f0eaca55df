"""Small pictures of an archive's images, to embed in a page."""

from collections.abc import Callable

import pyarrow as pa

from spark_bovw.archive.placed import PlacedReader
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.report.figures import data_uri
from spark_bovw.vision.prepare import Preparation

SIDE = 200


def thumbnailer(settings: Settings, side: int = SIDE) -> Callable[[bytes], str]:
    small = Preparation(
        longest_side=side, enlarge_to=min(side, SIDE), **settings.image.levels._asdict()
    )
    limit = settings.ingest.max_pixels
    return lambda data: data_uri(small.pixels(data, colour=True, max_pixels=limit), quality=75)


def thumbnails(rows: pa.Table, settings: Settings, side: int = SIDE) -> list[str | None]:
    """For rows of `PLACED`; None where the image cannot be read now."""
    with PlacedReader(settings.ingest) as reader:
        found = reader.results(rows, thumbnailer(settings, side))
    if missing := found.count(None):
        example = rows["location"][found.index(None)]
        log.warning("images that are gone or have changed: %d, such as %s", missing, example)
    return found
