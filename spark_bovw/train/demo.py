"""The demo's archive: scikit-learn's handwritten digits (Alpaydin and Kaynak), as image files."""

import io

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from spark_bovw.storage.location import Location


def write_digits(folder: Location) -> None:
    """A folder for each digit. Files that are there stay, so that a second demo skips its work."""
    digits = load_digits()
    for number, (pixels, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        file = folder / f"{digit}/{number:04}.png"
        if not file.stat():
            image = Image.fromarray((255 - pixels * 255 / 16).astype(np.uint8))
            data = io.BytesIO()
            image.save(data, "PNG")
            file.write(data.getvalue())
