"""Images as Python callers hand them over."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from spark_bovw.archive.options import USUAL_LIMITS, IngestOptions
from spark_bovw.common.types import Array
from spark_bovw.common.uris import without_secrets
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.storage.location import Location
from spark_bovw.vision.decode import standard_form, upright_turn
from spark_bovw.vision.levels import Levels

ImageSource = str | os.PathLike[str] | bytes | bytearray | Image.Image | Array


def as_list(images: Iterable[ImageSource]) -> list[ImageSource]:
    is_one_array = isinstance(images, np.ndarray) and _is_picture(images)
    if is_one_array or isinstance(images, str | os.PathLike | bytes | bytearray | Image.Image):
        raise InputError("expected a list of images; put a single image in a list")
    if len(getattr(images, "shape", ())) == 2:  # A table would give its columns' names.
        columns = np.asarray(images).T
        if len(columns) != 1:
            raise InputError(f"expected one column of images, and there are {len(columns)}")
        return list(columns[0])
    return list(images)


@contextmanager
def opened(
    source: ImageSource, number: int, options: IngestOptions
) -> Iterator[bytes | Image.Image]:
    """Load one image. Errors raised in the block name it by its path, or its place in the list."""
    try:
        yield _load(source, options)
    except UnreadableImageError as error:
        name = source if isinstance(source, str | os.PathLike) else f"image {number}"
        raise UnreadableImageError(
            error.reason, f"{without_secrets(str(name))}: {error.detail}"
        ) from error


def as_file(image: bytes | Image.Image, levels: Levels) -> bytes:
    """Bytes that decode, under these levels, to the same picture."""
    if isinstance(image, bytes):
        return image
    file = io.BytesIO()
    if image.mode.startswith(("I", "F")) or levels.bands:  # Decoding will apply the levels.
        turn = upright_turn(image)
        pixels = image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode))
        if turn is not None:
            pixels = pixels.transpose(turn)
        Image.fromarray(np.asarray(pixels)).save(file, "TIFF")
    else:
        standard_form(image, colour=True).save(file, "PNG", compress_level=0, exif=b"")
    return file.getvalue()


def _load(source: ImageSource, options: IngestOptions) -> bytes | Image.Image:
    if isinstance(source, str | os.PathLike):
        file = Location.parse(source)
        if (found := file.stat()) is None or found.is_folder:
            raise UnreadableImageError("missing", "there is no such file")
        options.check_bytes(found.size)
        return file.read()
    if isinstance(source, bytes | bytearray):
        options.check_bytes(len(source))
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


def checked_bytes(cell: bytes | None) -> bytes:
    """The image in a table's cell, which may be null. Text is never taken for a path."""
    if cell is None:
        raise UnreadableImageError("missing", "the row's image is null")
    if not isinstance(cell, bytes | bytearray):
        raise InputError(f"expected the bytes of an image file, not {type(cell).__name__}")
    USUAL_LIMITS.check_bytes(len(cell))
    return bytes(cell)
