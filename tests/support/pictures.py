"""Photos, documents, parts and drawings, for the tests of copies."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage import data

from tests.support.images import encoded


@cache
def photos():
    """36 colour JPEGs that share no pixel, cut from scikit-image's samples."""
    samples = [data.astronaut(), data.coffee(), data.chelsea(), data.immunohistochemistry()]
    samples += [data.stereo_motorcycle()[0], data.hubble_deep_field()[:500, :600]]
    parts = [
        part
        for sample in samples
        for half in np.array_split(sample, 2)
        for part in np.array_split(half, 3, axis=1)
    ]
    return [encoded(Image.fromarray(part), "JPEG", quality=80) for part in parts]


def image_of(file):
    return Image.open(io.BytesIO(file))


def jpeg(image, quality=90, **options):
    return encoded(image, "JPEG", quality=quality, **options)


def written_on(image, text, place=(8, 60), size=20, colour="white"):
    image = image.copy()
    ImageDraw.Draw(image).text(place, text, colour, ImageFont.load_default(size))
    return image


def document(seed, size=(620, 870), lines=30, banner=0):
    """A page; or with a banner and few lines, a slide or a chat. Only the text has the seed."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", size, "white")
    image.paste((30, 60, 120), (0, 0, size[0], banner))
    words = (("".join(random.choice(list("etaoin shrdlu "), 70))) for _ in range(lines))
    return written_on(image, "\n".join(words), (40, banner + 40), 16, "black")


def part(seed, has_crack):
    """A washer under a fixed camera, with the sensor's noise and faint marks of its own."""
    random = np.random.default_rng(seed)
    image = Image.new("L", (300, 300), 50)
    pen = ImageDraw.Draw(image)
    pen.circle((150, 150), 140, 180)
    pen.circle((150, 150), 45, 50)
    pen.circle(random.integers(50, 100, 2).tolist(), 4, 165)
    if has_crack:
        pen.line([200, 150, 280, int(random.integers(120, 180))], 140)
    grey = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8))) + random.normal(0, 2, (300, 300))
    return Image.fromarray(grey.round().astype(np.uint8))


def glyph(letter, colour):
    """It is all of one colour, and drawn in its alpha alone."""
    image = Image.new("RGBA", (200, 200), colour)
    image.putalpha(written_on(Image.new("L", image.size), letter, (30, 0), 170))
    return image


def faint():
    """Fine stripes of a few grey levels, which a reduced decode averages away."""
    return jpeg(Image.fromarray(np.tile(np.uint8([124, 132]), (400, 200))), 95)


def drawn_scenes(per_class=40, seed=0):
    """JPEG files by path. Each of five classes scatters its own kind of shape, and none repeats."""
    random = np.random.default_rng(seed)
    files = {}
    for kind in ("bars", "discs", "letters", "rays", "rings"):
        for number in range(per_class):
            shades = Image.fromarray(random.integers(40, 216, (4, 4), np.uint8))
            image = shades.resize((256, 256), Image.Resampling.BICUBIC)
            pen = ImageDraw.Draw(image)
            for x, y, width, height, shade in random.integers(0, 256, (60, 5)).tolist():
                box = (x - 20, y - 20, x - 10 + width // 5, y - 10 + height // 5)
                if kind == "bars":
                    pen.rectangle(box, shade)
                elif kind == "letters":
                    pen.text(box[:2], f"{width:x}{height}", shade, font_size=14 + width // 20)
                elif kind == "rays":
                    pen.line((x, y, width, height), shade, 2)
                else:
                    pen.ellipse(box, shade if kind == "discs" else None, shade, 2)
            files[f"{kind}/scene_{number:04}.jpg"] = encoded(
                image.filter(ImageFilter.GaussianBlur(0.6)), "JPEG", quality=90
            )
    return files
