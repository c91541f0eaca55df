"""One scene's classes as a GeoTIFF with a palette, which lies exactly over the scene."""

import io
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
from tifffile import imwrite

from spark_bovw.archive.locating import opened_source
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.archive.parts.places import Place
from spark_bovw.common.types import Array
from spark_bovw.predict.maps.cells import Cells
from spark_bovw.predict.maps.sources import LabelledSource
from spark_bovw.report.colours import class_colours
from spark_bovw.vision.tiff import NO_DATA

_BLOCK = 512
_GDAL_METADATA = 42112


def as_geotiff(scene: LabelledSource, classes: Sequence[str]) -> bytes:
    """A pixel's value is its class's place in `classes`, counted from 1, and 0 is no data."""
    with opened_source(scene.location, USUAL_LIMITS) as source:
        width, height = source.size_at(Place())
        georeference = source.georeference()
    cells = Cells.of(scene, (width, height), classes)
    xs = np.arange(0, width, cells.columns.step)
    ys = np.arange(0, height, cells.rows.step)
    palette = np.zeros((3, 1 + np.iinfo(cells.classes.dtype).max), np.uint16)
    palette[:, 1 : len(classes) + 1] = 257 * class_colours(len(classes)).T.astype(np.uint16)
    tags = georeference.tags_for((cells.columns.step, cells.rows.step)) if georeference else []
    tags += [(NO_DATA, "s", 0, "0", True), (_GDAL_METADATA, "s", 0, _legend(classes), True)]
    file = io.BytesIO()
    imwrite(
        file,
        _blocks(cells, xs, ys),
        shape=(len(ys), len(xs)),
        dtype=cells.classes.dtype,
        tile=(_BLOCK, _BLOCK),
        compression="zlib",
        photometric="palette",
        colormap=palette,
        metadata=None,
        software="spark-bovw",
        extratags=tags,
    )
    return file.getvalue()


def _blocks(cells: Cells, xs: Array, ys: Array) -> Iterator[Array]:
    for top in range(0, len(ys), _BLOCK):
        for left in range(0, len(xs), _BLOCK):
            yield cells.at(xs[left : left + _BLOCK], ys[top : top + _BLOCK])


def _legend(classes: Sequence[str]) -> bytes:
    """GDAL's metadata, with `CLASS_1` and so on. GDAL escapes each value twice."""
    items = (
        f'<Item name="CLASS_{number}">{escape(escape(name, False), False)}</Item>'
        for number, name in enumerate(classes, 1)
    )
    return f"<GDALMetadata>{''.join(items)}</GDALMetadata>".encode()
