"""Whether one file gives another by resizing or recompressing, so that the other is spare.

The test is literal. The source is resized to the copy's size and compressed as the copy was. That
shows how much error compression explains in each block of 8 x 8 pixels, and in no block may the
copy differ from the source by much more. A mean over the image would miss a crack or a digit.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin
from PIL.ImageFilter import GaussianBlur
from scipy.fft import dctn

from spark_bovw.common.types import Bytes, Floats
from spark_bovw.vision.decode import Size, decode, opened, upright_turn
from spark_bovw.vision.formats import image_format

_BLOCK, _STRIP = 8, 256  # pixels; rows that are held as floats at a time
_NOISE_GAIN = 1.3  # times the error of our own compression, as encoders differ
_ROUNDING = 1.0  # grey levels
_FILTER_GAIN = 0.15  # of a block's finest detail, as resizing filters differ
_COARSER = 1.25  # the ratio of two JPEG files' steps that tells which was compressed more
_ENLARGED = 1.7  # times the noise of compression, up to which a larger file adds no detail
_DROPPED = 0.5  # the least share of a JPEG file's error that is in the frequencies that it dropped
_FITTED_PIXELS, _MIDDLE = 1 << 19, 1024  # Those two tests look at a sample, and at this square.
_USUAL_JPEG = {"quality": 75}
_LONGEST_JPEG_SIDE = 65_500
_FILTERS = ("LANCZOS", "BICUBIC", "BOX", "BILINEAR", "NEAREST")
_UNDO = {
    Image.Transpose.ROTATE_90: Image.Transpose.ROTATE_270,
    Image.Transpose.ROTATE_270: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Version:
    """One file's picture, upright and at its full size."""

    pixels: Image.Image
    alpha: Image.Image | None = None
    is_whole: bool = False
    """Whether these pixels are all that the file shows: no more frames, bands or bits."""
    compression: dict[str, Any] | None = None
    """The options with which Pillow's JPEG encoder loses as much as this file has."""
    turn: Image.Transpose | None = None
    """From the stored pixels, on which the compression's blocks lie, to the upright ones."""

    @classmethod
    def of(cls, data: bytes, max_pixels: int) -> "Version":
        pixels = decode(data, colour=True, needed=lambda size: size, max_pixels=max_pixels)
        if (kind := image_format(data)) not in ("JPEG", "PNG", "WEBP", "GIF", "BMP"):
            return cls(pixels)
        try:
            return cls._with_header(pixels, kind, data)
        except (OSError, ValueError, EOFError, SyntaxError):  # Such as a damaged later frame.
            return cls(pixels)

    @classmethod
    def _with_header(cls, pixels: Image.Image, kind: str, data: bytes) -> "Version":
        stored, alpha = opened(kind, data), None
        compression: dict[str, Any] | None = None
        is_deep = stored.mode == "CMYK" or (kind == "PNG" and data[24] == 16)
        is_whole = not is_deep and not getattr(stored, "is_animated", False)
        turn = upright_turn(stored)
        if stored.has_transparency_data:
            alpha = stored.convert("RGBA").getchannel("A")
            alpha = None if np.min(alpha.getextrema()) == 255 else _turned(alpha, turn)
        if isinstance(stored, JpegImagePlugin.JpegImageFile):
            tables = [stored.quantization[layer[3]] for layer in stored.layer]
            compression = {"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(stored)}
        elif kind == "WEBP" and b"VP8L" not in data[:4096]:
            compression = _USUAL_JPEG  # A lossy WebP file does not state its quality.
        return cls(pixels, alpha, is_whole, compression, turn)

    @property
    def step(self) -> float:
        """A JPEG file's mean quantisation step for brightness; 0 for any other file."""
        return float(np.mean((self.compression or {}).get("qtables", [0])[0]))


def gives(source: Version, copy: Version) -> bool:
    """Whether `copy` shows nothing that `source` lacks, and was made from it, not the reverse."""
    if not copy.is_whole or np.greater(copy.pixels.size, source.pixels.size).any():
        return False
    if copy.alpha and not (
        source.alpha and _reproduces(Version(source.alpha), Version(copy.alpha))
    ):
        return False
    if source.pixels.size != copy.pixels.size:
        return _reproduces(source, copy) and not is_enlargement(source, copy)
    if not _errors(np.asarray(source.pixels), np.asarray(copy.pixels)).any():
        return source.step >= copy.step  # A JPEG file came before its lossless twin.
    if source.step > _COARSER * copy.step:  # The copy may be the source, saved again more finely.
        return _reproduces(source, copy) and (bool(copy.step) or not copy.compression)
    if copy.step <= _COARSER * source.step or (source.compression and not source.step):
        return False  # Either may have come first.
    return _reproduces(source, copy) and (
        not _reproduces(copy, source) if source.step else _has_what_was_dropped(source, copy)
    )


def is_enlargement(large: Version, small: Version) -> bool:
    """Whether the large one is the small one through some filter, but for compression's noise.

    The filter is fitted as a mix of usual ones, so that it may also sharpen or blur.
    """
    target, grey = large.pixels.convert("L"), small.pixels.convert("L")
    smooth = grey.resize(target.size, Image.Resampling.LANCZOS)
    stride = 1 + 2 * (target.width * target.height // _FITTED_PIXELS)

    def sampled(image: Image.Image) -> Floats:
        return np.asarray(image).ravel()[::stride].astype(np.float64)

    others = chain(_resized(grey, target.size), map(smooth.filter, map(GaussianBlur, (1, 2))))
    filters = np.column_stack([*map(sampled, others)])
    mix = np.linalg.lstsq(filters.T @ filters, filters.T @ sampled(target), rcond=None)[0]
    noise = max(
        np.linalg.norm(sampled(smooth) - sampled(_compressed(smooth, each)))
        for each in (large, Version(smooth, compression=_USUAL_JPEG))
    )
    return bool(np.linalg.norm(sampled(target) - filters @ mix) <= _ENLARGED * noise)


def _has_what_was_dropped(source: Version, copy: Version) -> bool:
    """Whether much of their difference lies in the frequencies that the JPEG copy set to zero.

    A file that was made from the JPEG one lacks those too.
    """
    width, height = (min(side, _MIDDLE) // _BLOCK * _BLOCK for side in _stored(copy, copy).size)
    spectra = []
    for each in (_stored(source, copy), _stored(copy, copy)):
        left, top = (np.subtract(each.size, (width, height)) // (2 * _BLOCK) * _BLOCK).tolist()
        grey = np.asarray(each.crop((left, top, left + width, top + height)).convert("L"), "f")
        blocks = grey.reshape(height // _BLOCK, _BLOCK, width // _BLOCK, _BLOCK)
        spectra.append(dctn(blocks, axes=(1, 3), norm="ortho"))
    errors = np.square(spectra[0] - spectra[1])
    return bool(errors[np.abs(spectra[1]) < 1].sum() > _DROPPED * errors.sum())


def _stored(version: Version, like: Version) -> Image.Image:
    return _turned(version.pixels, like.turn and _UNDO.get(like.turn, like.turn))


def _reproduces(source: Version, copy: Version) -> bool:
    """Whether some usual filter, and then the copy's compression, accounts for each block."""
    target, is_resized = np.asarray(copy.pixels), source.pixels.size != copy.pixels.size
    for resized in _resized(source.pixels, copy.pixels.size):
        values = np.asarray(resized)
        allowed: Floats | float = _ROUNDING * (is_resized or bool(copy.step))
        if copy.compression:  # Compressing does not account for the loss of colour.
            plain = resized.convert(copy.pixels.mode)
            allowed += _NOISE_GAIN * _errors(
                np.asarray(plain), np.asarray(_compressed(plain, copy))
            )
        if is_resized:
            allowed += _FILTER_GAIN * _errors(values, cv2.blur(values, (3, 3)))
        if (_errors(values, target) <= allowed).all():
            return True
    return False


def _resized(image: Image.Image, size: Size) -> Iterator[Image.Image]:
    """As the usual programs would do it."""
    if size == image.size:
        yield image
        return
    yield from (image.resize(size, Image.Resampling[name]) for name in _FILTERS)
    for method in (cv2.INTER_LINEAR, cv2.INTER_CUBIC):  # These do not smooth as they reduce.
        yield Image.fromarray(cv2.resize(np.asarray(image), size, interpolation=method))
    # Reducing by a whole factor rounds the size, so the last pixels stand for more or for less.
    if (factor := round(max(image.size) / max(size))) > 1:
        reduced = image.reduce(factor)
        if all(0 <= have - want <= 1 for have, want in zip(reduced.size, size, strict=True)):
            yield reduced.crop((0, 0, *size))


def _compressed(image: Image.Image, like: Version) -> Image.Image:
    if not like.compression or max(image.size) > _LONGEST_JPEG_SIDE:
        return image
    _stored(Version(image), like).save(file := io.BytesIO(), "JPEG", **like.compression)
    return _turned(opened("JPEG", file.getvalue()), like.turn)


def _turned(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def _errors(first: Bytes, second: Bytes) -> Floats:
    """The root mean square difference in each block. A grey image stands for its three colours."""
    rows = []
    for top in range(0, len(first), _STRIP):
        a, b = (np.atleast_3d(each[top : top + _STRIP]) for each in (first, second))
        squares = np.square(a.astype(np.float32) - b)
        means = squares.sum(axis=2) / squares.shape[2]
        rows.append(np.asarray(Image.fromarray(means).reduce(_BLOCK)))
    errors: Floats = np.sqrt(np.vstack(rows))
    return errors
