"""Thumbnails, and the numbers behind figures. The browser draws those, so that labels stay text."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
from PIL import Image

from spark_bovw.archive.items import ItemReader, items_of
from spark_bovw.common.console import log
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.vision.prepare import Preparation

_MATRIX_CLASSES, _MATRIX_CELLS, _PAIRS, _TABLE_CLASSES = 120, 5000, 12, 300
SIDE = 200


def data_uri(image: Image.Image, kind: str = "JPEG", quality: int = 85) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=quality)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"


def confusion(classes: Sequence[str], counts: Integers) -> dict[str, Any]:
    """Return a chart's data: the classes with the most errors, and the most confused pairs."""
    mistakes, sizes = counts - np.diag(counts.diagonal()), np.maximum(counts.sum(axis=1), 1)
    kept = np.sort(
        np.argsort(-(mistakes + mistakes.T).sum(axis=1), kind="stable")[:_MATRIX_CLASSES]
    )
    part = counts[np.ix_(kept, kept)]
    return {
        "classes": [classes[label] for label in kept],
        "pitch": int(np.clip(700 // len(kept), 9, 44)),
        "cells": [
            (row, column, part[row, column], part[row, column] / sizes[kept[row]])
            for row, column in _largest(part, _MATRIX_CELLS)
        ],
        "pairs": [
            (classes[row], classes[column], counts[row, column], counts[row, column] / sizes[row])
            for row, column in _largest(mistakes, _PAIRS)
        ],
    }


def weakest_classes(per_class: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, Any]]:
    tested = [(name, figures) for name, figures in per_class.items() if figures["support"]]
    return sorted(tested, key=lambda pair: pair[1].get("average_precision", pair[1]["recall"]))[
        :_TABLE_CLASSES
    ]


def kernel_picture(kernel: Floats, labels: Integers) -> dict[str, Any]:
    """Draw a kernel matrix. The colour scale ignores the diagonal of self-similarities."""
    values = kernel.astype(np.float32)
    low, high = np.quantile(values[~np.eye(len(values), dtype=bool)], [0.02, 0.995])
    levels = np.clip((values - low) / max(high - low, 1e-6), 0, 1)
    colours = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
    runs = zip(*np.unique(labels, return_index=True, return_counts=True), strict=True)
    return {
        "uri": data_uri(Image.fromarray(colours), "PNG" if len(labels) < 250 else "JPEG"),
        "images": len(labels),
        "range": (low, high),
        "runs": list(runs),
    }


def _largest(counts: Integers, limit: int) -> list[tuple[int, int]]:
    order = np.argsort(-counts, axis=None, kind="stable")[:limit]
    return [divmod(int(place), len(counts)) for place in order if counts.flat[place]]


def thumbnailer(settings: Settings, side: int = SIDE) -> Callable[[bytes], str]:
    small = Preparation(
        longest_side=side, enlarge_to=min(side, SIDE), **settings.image.levels._asdict()
    )
    limit = settings.ingest.max_pixels
    return lambda data: data_uri(small.shown(data, limit), quality=75)


def thumbnails(rows: pa.Table, settings: Settings, side: int = SIDE) -> list[str | None]:
    """Return a thumbnail's data URI for each row of `ITEM`, or None if it cannot be read now."""
    with ItemReader(settings.ingest) as reader:
        found = reader.results(items_of(rows), thumbnailer(settings, side))
    if missing := found.count(None):
        example = rows["location"][found.index(None)]
        log.warning("images that are gone or have changed: %d, such as %s", missing, example)
    return found
