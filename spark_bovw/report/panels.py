"""Pictures of an image with a tint laid over it, side by side under captions."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from spark_bovw.common.types import Floats

PANEL_SIDE = 480
BLUE = (0, 110, 255)
ORANGE = (255, 95, 0)  # Most eyes tell it from blue.
_GAP = 12
_CAPTION = 30


@dataclass(frozen=True)
class Explanation:
    png: bytes = field(repr=False)
    summary: str

    def _repr_png_(self) -> bytes:
        """A notebook draws the picture."""
        return self.png


def tinted(image: Image.Image, colour: ArrayLike, strength: Floats) -> Image.Image:
    grey = 70 + 0.7 * np.asarray(image.convert("L"))[..., None]
    mixed = grey + strength[..., None] * np.subtract(colour, grey)
    return Image.fromarray(mixed.astype(np.uint8))


def side_by_side(panels: Mapping[str, Image.Image]) -> bytes:
    """Return a PNG of panels of one size, which are keyed by their captions."""
    width, height = next(iter(panels.values())).size
    pitch = max(width, PANEL_SIDE * 3 // 5) + _GAP
    sheet = Image.new("RGB", (len(panels) * pitch + _GAP, height + _GAP + _CAPTION), "white")
    pen = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(15)
    for number, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (_GAP + number * pitch, _GAP))
        pen.text((_GAP + number * pitch, height + _GAP + 5), caption, "black", font)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
