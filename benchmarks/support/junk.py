"""Ways to spoil a photo, each under the flag that `audit` should give it."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Spoiler = Callable[[Image.Image, np.random.Generator], Image.Image]


def _as_image(pixels: object) -> Image.Image:
    return Image.fromarray(np.clip(np.asarray(pixels), 0, 255).astype(np.uint8))


def _blurry(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Out of focus, or shaken."""
    if random.random() < 0.7:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 6)))
    return _as_image(cv2.blur(np.asarray(image), (int(random.integers(12, 30)), 1)))


def _dark(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return _as_image(np.asarray(image) * random.uniform(0.05, 0.3))


def _bright(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Washed out, or overexposed until most of it clips."""
    if random.random() < 0.5:
        return _as_image(255 - (255 - np.asarray(image)) * random.uniform(0.1, 0.35))
    return _as_image((np.asarray(image) + 15.0) * random.uniform(4, 8))


def _flat(image: Image.Image, random: np.random.Generator) -> Image.Image:
    grain = random.normal(0, random.uniform(0, 2), (image.height, image.width, 1))
    return _as_image(random.uniform(0, 255, 3) + grain)


def _tiny(image: Image.Image, random: np.random.Generator) -> Image.Image:
    image.thumbnail((int(random.integers(12, 65)),) * 2)
    return image


def _odd_shape(image: Image.Image, random: np.random.Generator) -> Image.Image:
    side = round(120 * random.uniform(5, 12))
    return image.resize((side, 120) if random.random() < 0.5 else (120, side))


def _noise(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Heavy grain over the photo, or nothing but noise."""
    shape = image.height, image.width, 3
    if random.random() < 0.5:
        return _as_image(np.asarray(image) + random.normal(0, random.uniform(30, 70), shape))
    return _as_image(random.integers(0, 256, shape))


def _outlier(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """A page of text."""
    page = Image.new("RGB", (400, 500), "white")
    lines = (
        "".join(random.choice(list("etaoin shrdlu "), 60)) for _ in range(random.integers(8, 28))
    )
    font = ImageFont.load_default(int(random.integers(11, 18)))
    ImageDraw.Draw(page).text((20, 20), "\n".join(lines), "black", font)
    return page


SPOILERS: dict[str, Spoiler] = {
    each.__name__.removeprefix("_"): each
    for each in (_blurry, _dark, _bright, _flat, _tiny, _odd_shape, _noise, _outlier)
}
