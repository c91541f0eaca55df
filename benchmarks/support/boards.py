"""Drawn circuit boards, on which a sound part can be missing or in the wrong place."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

FAULTS = ("missing", "swapped", "scratched")
_SIZE = (600, 340)
_LAYOUT = ("coil", "chip", "chip", "coil", "chip", "coil", "coil", "chip")
_COLUMNS = 4


def board(seed: int, fault: str | None = None, shift: int = 0) -> Image.Image:
    """`shift` is how many pixels the camera may have moved along each axis."""
    random = np.random.default_rng(seed)
    parts = dict(enumerate(_LAYOUT))
    faulty = int(random.integers(len(parts)))
    if fault == "missing":
        del parts[faulty]
    if fault == "swapped":
        parts[faulty] = "chip" if parts[faulty] == "coil" else "coil"
    image = Image.new("RGB", _SIZE, (25, 70, 110))
    pen = ImageDraw.Draw(image)
    camera = random.uniform(-shift, shift, 2)
    for place, part in parts.items():
        row, column = divmod(place, _COLUMNS)
        x, y = 105 + 130 * np.array([column, row]) + camera + random.uniform(-4, 4, 2)
        if part == "coil":
            pen.circle((x, y), 27, (200, 150, 80), (60, 40, 20), 5)
        else:
            pen.rectangle((x - 32, y - 20, x + 32, y + 20), (20, 20, 20), (200, 200, 200), 3)
    if fault == "scratched":
        start = random.uniform((20, 150), (550, 170))
        pen.line([*start, *(start + np.array([32, 24]))], (215, 215, 190), 4)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8))) * random.uniform(0.94, 1.06)
    noisy = pixels + random.normal(0, 2, pixels.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
