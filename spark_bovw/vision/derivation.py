"""Whether one file can be made from another by resizing or recompressing, and so is spare.

The test is literal. The source is resized to the copy's size and compressed as the copy was. That
shows how much error compression explains in each block of 8 x 8 pixels, and in no block may the
copy differ from the source by much more. A mean over the image would miss a crack or a digit.
"""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin
from PIL.ImageFilter import BoxBlur, GaussianBlur

from spark_bovw.common.types import Floats
from spark_bovw.vision.decode import Decoded, Size, decode, opened, upright_turn
from spark_bovw.vision.formats import image_format
from spark_bovw.vision.metadata import WALKED, Fact, facts_in, facts_known_of

MOST_PIXELS = 1 << 26
"""A larger picture is reduced to this size before it is compared, and so is never a mere copy."""

_BLOCK = 8  # pixels
_STRIP = 256  # rows that are held as floats at a time
# A block's error may have three independent parts, which add as squares.
_NOISE_GAIN = 1.05  # times the error of our own compression, as encoders differ
_ROUNDING = 0.8  # grey levels
_FILTER_GAINS = 0.08, 0.6  # of its finest detail, at least and at most, as resizing filters differ
# In that range, gain^2 is `_FILTER_SPREAD` times the blocks' quantile `_USUAL_BLOCKS`.
_FILTER_SPREAD = 8
_USUAL_BLOCKS = 0.8
# Ratios of two JPEG files' steps.
_COARSER = 1.25
_FAR_COARSER = 2.0
_FINE_STEP = 8.0  # A JPEG file with smaller steps, from about quality 93, loses next to nothing.
_ENLARGED = 1.7  # times the noise of compression, up to which a larger file adds no detail
_DROPPED = 0.5  # the least share of a JPEG file's error that is in the frequencies that it dropped
_FITTED_PIXELS = 1 << 19  # to which filters are fitted
_MIDDLE = 1024  # the side of the DCT test's crop
_USUAL_JPEG = {"quality": 75}
_POOR_JPEG = {"quality": 30}
_RIDGE = 0.01  # Keeps the mix from amplifying the filters' rounding.
_LONGEST_JPEG_SIDE = 65_500
_SCREEN_DPI = 96  # Programs write this resolution, or less, where they know of none.
_FILTERS = ("LANCZOS", "BICUBIC", "BOX", "BILINEAR", "HAMMING", "NEAREST")
_UNDO = {
    Image.Transpose.ROTATE_90: Image.Transpose.ROTATE_270,
    Image.Transpose.ROTATE_270: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Version:
    """One file's picture, upright, with the values that it stores; and all else that it holds."""

    pixels: Image.Image
    alpha: Image.Image | None = None
    is_whole: bool = False
    """Whether these pixels are all that the file shows: no more frames, bands or bits."""
    compression: dict[str, Any] | None = None
    """The options with which Pillow's JPEG encoder loses as much as this file has."""
    turn: Image.Transpose | None = None
    """The turn from the stored pixels, on which the compression's blocks lie, to upright."""
    facts: frozenset[Fact] = frozenset()
    """All of the file's metadata if it `is_whole`, and otherwise some of it."""
    dpi: int | None = None
    """The resolution, if it is a scan's or a print's."""

    @classmethod
    def of(cls, data: bytes, max_pixels: int) -> "Version":
        found = decode(data, colour=True, needed=_compared_size, max_pixels=max_pixels)
        kind = image_format(data)
        facts = facts_in(kind, data) if kind in WALKED else facts_known_of(found.stored)
        size = _compared_size(found.size)
        if size != found.size:
            reduced = found.image.resize(size, Image.Resampling.LANCZOS, reducing_gap=1)
            return cls(reduced, facts=facts)
        version = cls(found.image)
        if kind in WALKED:
            # Such as a damaged later frame, or a lossless JPEG, which has no tables.
            with suppress(OSError, ValueError, EOFError, SyntaxError, KeyError):
                version = cls._with_header(found.image, kind, data)
        return replace(version, facts=facts, dpi=_dpi(found))

    @classmethod
    def _with_header(cls, pixels: Image.Image, kind: str, data: bytes) -> "Version":
        stored = opened(kind, data)
        alpha = None
        compression: dict[str, Any] | None = None
        is_deep = stored.mode == "CMYK" or (kind == "PNG" and data[24] == 16)
        is_whole = not is_deep and not getattr(stored, "is_animated", False)
        turn = upright_turn(stored)
        if stored.has_transparency_data:
            alpha = stored.convert("RGBA").getchannel("A")
            alpha = None if np.min(alpha.getextrema()) == 255 else _turned(alpha, turn)
        if isinstance(stored, JpegImagePlugin.JpegImageFile):
            tables = [stored.quantization[table] for _, _, _, table in stored.layer]
            compression = {"qtables": tables, "subsampling": JpegImagePlugin.get_sampling(stored)}
        elif kind == "WEBP" and b"VP8L" not in data[:4096]:
            compression = _USUAL_JPEG  # A lossy WebP file does not state its quality.
        return cls(pixels, alpha, is_whole, compression, turn)

    @property
    def step(self) -> float:
        """A JPEG file's mean quantisation step for brightness; 0 for any other file."""
        tables = self.compression.get("qtables") if self.compression else None
        return float(np.mean(tables[0])) if tables else 0.0


def _compared_size(size: Size) -> Size:
    factor = math.ceil(math.sqrt(math.prod(size) / MOST_PIXELS))
    return max(1, size[0] // factor), max(1, size[1] // factor)


def _dpi(found: Decoded) -> int | None:
    dpi = float(found.stored.info.get("dpi", (0, 0))[0])
    return round(dpi) if _SCREEN_DPI + 1 < dpi < math.inf else None


def held_only_by(copy: Version, source: Version) -> str | None:
    """Name something besides the picture that `copy` holds and `source` lacks, if there is any."""
    if extra := copy.facts - source.facts:
        return min(extra).kind
    is_resized = copy.pixels.size != source.pixels.size
    if copy.dpi and copy.dpi != source.dpi and not (is_resized and source.dpi):
        return "a resolution"
    return None


def gives(source: Version, copy: Version) -> bool:
    """Whether `copy` shows nothing that `source` lacks, and was made from it, not the reverse."""
    if not copy.is_whole or np.greater(copy.pixels.size, source.pixels.size).any():
        return False
    if not _gives_transparency(source, copy):
        return False
    if source.pixels.size != copy.pixels.size:
        return _reproduces(source, copy) and not is_enlargement(source, copy)
    if not _errors(source.pixels, copy.pixels).any():
        return source.step >= copy.step  # A JPEG file came before its lossless twin.
    return _is_saved_more_finely(copy, source) or _is_saved_more_coarsely(copy, source)


def _gives_transparency(source: Version, copy: Version) -> bool:
    if copy.alpha is None:
        return True
    return source.alpha is not None and _reproduces(Version(source.alpha), Version(copy.alpha))


def _is_saved_more_finely(copy: Version, source: Version) -> bool:
    """Whether `copy` is a much coarser JPEG, `source`, saved again at a higher quality.

    A true original would have far more detail than the coarse file can account for.
    """
    is_finer = copy.step > 0 and source.step >= max(_FAR_COARSER * copy.step, _FINE_STEP)
    return is_finer and _reproduces(source, copy)


def _is_saved_more_coarsely(copy: Version, source: Version) -> bool:
    """Whether `copy` is `source` saved at a lower quality, and `source` was not made from it."""
    has_unknown_loss = source.compression and not source.step
    if has_unknown_loss or copy.step <= _COARSER * source.step or not _reproduces(source, copy):
        return False
    if source.step and _reproduces(copy, source):
        return False
    return source.step >= _FINE_STEP or _has_what_was_dropped(source, copy)


def is_enlargement(large: Version, small: Version) -> bool:
    """Whether `large` is `small` enlarged by some filter, apart from compression noise."""
    target = large.pixels.convert("L")
    enlarged = _resized_like(small.pixels.convert("L"), target)
    usual = _POOR_JPEG if large.compression and not large.step else _USUAL_JPEG
    noise = max(
        _errors(enlarged, _compressed(enlarged, each)).mean()
        for each in (large, Version(enlarged, compression=usual))
    )
    return bool(_errors(enlarged, target).mean() <= _ENLARGED**2 * noise)


def _has_what_was_dropped(source: Version, copy: Version) -> bool:
    """Whether much of their difference lies in the frequencies that the JPEG copy set to zero.

    A file that was made from the JPEG one lacks those too.
    """
    from scipy.fft import dctn  # Many commands import this module, and few come here.

    width, height = (min(side, _MIDDLE) // _BLOCK * _BLOCK for side in _stored(copy, copy).size)
    spectra = []
    for each in (_stored(source, copy), _stored(copy, copy)):
        left, top = (np.subtract(each.size, (width, height)) // (2 * _BLOCK) * _BLOCK).tolist()
        grey = np.asarray(each.crop((left, top, left + width, top + height)).convert("L"), "f")
        blocks = grey.reshape(height // _BLOCK, _BLOCK, width // _BLOCK, _BLOCK)
        spectra.append(dctn(blocks, axes=(1, 3), norm="ortho"))
    of_source, of_copy = spectra
    errors = np.square(of_source - of_copy)
    return bool(errors[np.abs(of_copy) < 1].sum() > _DROPPED * errors.sum())


def _stored(version: Version, like: Version) -> Image.Image:
    return _turned(version.pixels, like.turn and _UNDO.get(like.turn, like.turn))


def _reproduces(source: Version, copy: Version) -> bool:
    """Whether resizing, and then the copy's compression, accounts for each block."""
    is_resized = source.pixels.size != copy.pixels.size
    tried = _resized(source.pixels, copy.pixels.size) if is_resized else [source.pixels]
    excess, resized = min(((_unexplained(each, copy), each) for each in tried), key=_total)
    allowed: Floats | float = _ROUNDING**2
    if is_resized:
        # The copy's own filter may be none of ours. That shows in most blocks, and a flaw in few.
        detail = _errors(resized, resized.filter(BoxBlur(1)))
        usual = np.quantile(excess / (detail + _ROUNDING**2), _USUAL_BLOCKS)
        allowed += np.clip(_FILTER_SPREAD * usual, *np.square(_FILTER_GAINS)) * detail
    return bool((excess <= allowed).all())


def _unexplained(resized: Image.Image, copy: Version) -> Floats:
    """Each block's error, less that of compressing as the copy was."""
    plain = resized
    if resized.mode != copy.pixels.mode:  # Compressing does not account for lost colour.
        plain = resized.convert(copy.pixels.mode)
    noise = _errors(plain, _compressed(plain, copy))
    excess: Floats = np.maximum(_errors(resized, copy.pixels) - _NOISE_GAIN**2 * noise, 0)
    return excess


def _total(tried: tuple[Floats, Image.Image]) -> float:
    excess, _ = tried
    return float(excess.sum())


def _resized_like(image: Image.Image, target: Image.Image) -> Image.Image:
    """Resize by the mix of usual filters that best matches `target`. It may sharpen or blur."""
    first, *others = _resized(image, target.size)
    others += [first.filter(GaussianBlur(radius)) for radius in (1, 2)]
    stride = 1 + 2 * (target.width * target.height // _FITTED_PIXELS)

    def sampled(each: Image.Image) -> Floats:
        return np.asarray(each.convert("L")).ravel()[::stride].astype(np.float64)

    # As steps from the first, the weights sum to 1, so that no mix changes the brightness.
    origin = sampled(first)
    steps = np.column_stack([sampled(each) - origin for each in others])
    ridge = _RIDGE * len(steps) * np.eye(len(others))
    weights = np.linalg.solve(steps.T @ steps + ridge, steps.T @ (sampled(target) - origin))
    result = Image.new(first.mode, first.size)
    for top in range(0, first.height, _STRIP):
        box = 0, top, first.width, min(top + _STRIP, first.height)
        mixed = np.asarray(first.crop(box)) * np.float32(1 - weights.sum())
        for weight, each in zip(weights, others, strict=True):
            mixed += np.asarray(each.crop(box)) * np.float32(weight)
        result.paste(Image.fromarray(np.rint(mixed.clip(0, 255)).astype(np.uint8)), box)
    return result


def _resized(image: Image.Image, size: Size) -> Iterator[Image.Image]:
    """Yield the image resized in each of the ways that common programs use."""
    yield from (image.resize(size, Image.Resampling[name]) for name in _FILTERS)
    yield image.resize(size, reducing_gap=2)  # as Pillow makes thumbnails
    for method in (cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC):
        yield Image.fromarray(cv2.resize(np.asarray(image), size, interpolation=method))
    # Reducing by a whole factor rounds the size, so the last pixels stand for more or for less.
    if (factor := round(max(image.size) / max(size))) > 1:
        reduced = image.reduce(factor)
        if all(0 <= have - want <= 1 for have, want in zip(reduced.size, size, strict=True)):
            yield reduced.crop((0, 0, *size))


def _compressed(image: Image.Image, like: Version) -> Image.Image:
    if not like.compression or max(image.size) > _LONGEST_JPEG_SIDE:
        return image
    file = io.BytesIO()
    _stored(Version(image), like).save(file, "JPEG", **like.compression)
    return _turned(opened("JPEG", file.getvalue()), like.turn)


def _turned(image: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return image if turn is None else image.transpose(turn)


def _errors(one: Image.Image, other: Image.Image) -> Floats:
    """The mean square difference in each block. A grey image stands for its three colours."""
    rows = []
    for top in range(0, one.height, _STRIP):
        box = 0, top, one.width, min(top + _STRIP, one.height)
        a, b = (np.atleast_3d(np.asarray(each.crop(box))) for each in (one, other))
        squares = np.square(a.astype(np.float32) - b)
        means = squares.sum(axis=2) / squares.shape[2]
        rows.append(np.asarray(Image.fromarray(means).reduce(_BLOCK)))
    errors: Floats = np.vstack(rows)
    return errors
