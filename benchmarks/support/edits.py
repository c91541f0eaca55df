"""What happens to a photo as it is passed around."""

import io
from collections.abc import Callable

from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

from benchmarks.support.data import as_jpeg


def _recompressed(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=25)
    return Image.open(file)


def _cropped(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((0.1 * width, 0.05 * height, 0.95 * width, 0.9 * height))


def _captioned(image: Image.Image) -> Image.Image:
    width, height = image.size
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0.85 * height, width, height), "black")
    font = ImageFont.load_default(max(8, 0.1 * height))
    pen.text((0.03 * width, 0.87 * height), "Summer holidays, day 3", "white", font)
    return image


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": _recompressed,
    "resized": lambda image: image.reduce(2),
    "cropped": _cropped,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "captioned": _captioned,
    "framed": lambda image: ImageOps.expand(image, max(image.size) // 12, "white"),
}
REARRANGED: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90 * (1 + sum(image.size) % 3), expand=True),
    "thumbnail": lambda image: ImageOps.contain(image, (48, 48)),
}
"""Visual words do not survive these."""


def edited(data: bytes, edit: str) -> bytes:
    return as_jpeg((EDITS | REARRANGED)[edit](Image.open(io.BytesIO(data)).convert("RGB")))
