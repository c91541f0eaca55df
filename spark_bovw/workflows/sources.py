"""Images as Python callers hand them over."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from PIL import Image

from spark_bovw.common.arrays import Array
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.channel import Recipe
from spark_bovw.learning.encoding import ImageFeatures, describe

ImageSource = str | os.PathLike[str] | bytes | bytearray | Image.Image | Array

_BATCH = 64


def as_list(images: Iterable[ImageSource]) -> list[ImageSource]:
    is_one_array = isinstance(images, np.ndarray) and _is_picture(images)
    if is_one_array or isinstance(images, str | os.PathLike | bytes | bytearray | Image.Image):
        raise InputError("expected a list of images; put a single image in a list")
    return list(images)


def describe_source(recipe: Recipe, source: ImageSource, number: int) -> ImageFeatures:
    """Describe one image. An error names it by its path, or by its place in the list."""
    is_path = isinstance(source, str | os.PathLike)
    name = source if is_path else f"image {number}"
    try:
        return describe(recipe, _load(source))
    except UnreadableImageError as error:
        raise UnreadableImageError(error.reason, f"{name!s}: {error.detail}") from error


def described_batches(
    recipe: Recipe, images: Iterable[ImageSource]
) -> Iterator[Iterator[ImageFeatures]]:
    """At least one batch. Each describes its images only as it is read."""
    numbered = enumerate(as_list(images))
    while True:
        batch = list(islice(numbered, _BATCH))
        yield (describe_source(recipe, source, number) for number, source in batch)
        if len(batch) < _BATCH:
            return


def _load(source: ImageSource) -> bytes | Image.Image:
    if isinstance(source, str | os.PathLike):
        file = Location.parse(source)
        if (found := file.stat()) is None or found.is_folder:
            raise UnreadableImageError("missing", "there is no such file")
        return file.read()
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if not isinstance(source, Image.Image):
        return _from_array(np.asarray(source))
    try:
        source.load()
    except (OSError, SyntaxError) as error:
        raise UnreadableImageError("corrupt", str(error)) from error
    return source


def _is_picture(pixels: Array) -> bool:
    shaped = pixels.ndim >= 2 and pixels.shape[2:] in ((), (1,), (3,), (4,))
    return shaped and pixels.size > 0 and pixels.dtype.kind in "buif"


def _from_array(pixels: Array) -> Image.Image:
    """Grey, RGB or RGBA. Floats within 0..1 are scaled; other numbers run from 0 to 255."""
    if not _is_picture(pixels):
        detail = f"expected (height, width) or (height, width, 3 or 4) numbers, not {pixels.shape}"
        raise UnreadableImageError("unsupported", detail)
    if pixels.shape[2:] == (1,):
        pixels = pixels[:, :, 0]
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels)
    if pixels.ndim == 2:  # Depth is then handled as it is for files.
        return Image.fromarray(pixels.astype(np.float32 if pixels.dtype.kind in "bf" else np.int32))
    if not (pixels.min() >= 0 and pixels.max() <= 255):
        raise UnreadableImageError("unsupported", "colour values must lie within 0..1 or 0..255")
    scale = 255 if pixels.dtype.kind in "bf" and pixels.max() <= 1 else 1
    return Image.fromarray(np.rint(pixels * scale).astype(np.uint8))
