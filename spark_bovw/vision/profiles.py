"""From the colours of an embedded ICC profile to sRGB, as a viewer shows them."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_SAME = 2  # levels, by which the many profiles that are called sRGB differ


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an 8-bit image. It is returned itself if its profile is sRGB, absent or unusable."""
    mode = _profile_mode(image)
    transform = _transform(profile, mode) if profile else None
    if transform is None:
        return image
    converted = transform.apply(image if image.mode == mode else image.convert(mode))
    converted.info.clear()
    if mode == "L":
        converted = converted.convert("L")
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


def _profile_mode(image: Image.Image) -> str:
    if image.mode in ("CMYK", "LAB"):
        return image.mode
    return "L" if Image.getmodebase(image.mode) == "L" else "RGB"


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    if mode == "LAB":  # Its values are colours already.
        return None
    srgb = ImageCms.createProfile("sRGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:  # It is damaged, or for another kind of image. Viewers ignore it.
        return None
    samples = _samples(mode)
    change = np.asarray(transform.apply(samples), int) - np.asarray(samples.convert("RGB"))
    return transform if np.abs(change).max() > _SAME else None


def _samples(mode: str) -> Image.Image:
    """A row of colours from all over the mode's range."""
    colours = np.array([*product(range(0, 256, 51), repeat=len(mode))], np.uint8)
    return Image.frombytes(mode, (len(colours), 1), colours.tobytes())
