"""One picture: the image, the regions for and against its label, and perhaps its HOG cells."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from spark_bovw.common.types import Floats
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError
from spark_bovw.learning.attribution import attribute, heat_map
from spark_bovw.learning.encoding import describe, describe_pixels
from spark_bovw.learning.flaws import oddness
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.vision.features import Picture
from spark_bovw.vision.hog import Hog
from spark_bovw.vision.prepare import Preparation

_SIDE, _GAP, _CAPTION = 480, 12, 30
_FOR, _AGAINST = (0, 110, 255), (255, 95, 0)  # blue and orange, which most eyes tell apart


@dataclass(frozen=True)
class Explanation:
    png: bytes
    summary: str


def explain(predictor: Predictor, data: bytes, label: str | None, *, hog: bool) -> Explanation:
    recipe, classes = predictor.codebooks.recipe, predictor.classes
    if predictor.finds_flaws:
        if label is not None or hog:
            raise InputError(
                "a flaw model draws where an image is odd; leave out --label and --hog"
            )
        shown, marked, summary = flaw_map(predictor, data, _SIDE * (2 if recipe.image.tile else 1))
        panels = {"the image": shown, "orange: odd; the ring: oddest": marked}
        return Explanation(_side_by_side(panels), summary)
    if label is not None and label not in classes:
        hint = suggestion(label, classes) or f"; it has such as {list(classes[:10])}"
        raise InputError(f"the model has no class {label!r}{hint}")
    described, pixels = describe(recipe, data), recipe.image.pixels(data, colour=True)
    margins = predictor.margins([described])
    chosen = int(margins.argmax()) if label is None else classes.index(label)
    verdict = f"probability {predictor.probabilities(margins)[0, chosen]:.2f}"
    summary = f"{classes[chosen]}: {verdict}, margin {margins[0, chosen]:.2f}"
    # Pillow's own font has ASCII alone.
    name = classes[chosen] if classes[chosen].isascii() else "the label"
    size = tuple(max(1, side * _SIDE // max(pixels.size)) for side in pixels.size)
    shown = recipe.image.shown(data).convert("RGB")
    shown = shown.resize((size[0], size[1]), Image.Resampling.BICUBIC)
    panels = {f"{name:.22}: {verdict}": shown}
    if not (hog and recipe.not_additive):  # Such a model still has cells to draw.
        found = attribute(predictor, described, chosen)
        panels["blue: for the label; orange: against"] = _overlay(
            shown, heat_map(found, shown.size)
        )
        summary += f" (the regions {found.shares.sum():+.2f}, the bias {found.bias:+.2f})"
    if hog:
        panels["HOG cells"] = _hog_cells(recipe, recipe.image.picture(pixels), shown.size)
    return Explanation(_side_by_side(panels), summary)


def flaw_map(predictor: Predictor, data: bytes, side: int) -> tuple[Image.Image, Image.Image, str]:
    """Return the image with longer side `side`, a copy tinted where it is odd, and a summary."""
    recipe = predictor.codebooks.recipe
    pixels = recipe.image.pixels(data, colour=recipe.needs_colour)
    described = describe_pixels(recipe, pixels)
    margins, novelty, _ = predictor.judge(predictor.codebooks.encode([described]))
    own = Preparation(longest_side=side, enlarge_to=side, **recipe.image.levels._asdict())
    shown = own.shown(data).convert("RGB")
    heat = oddness(predictor, described, shown.size)
    # A good image is drawn faintly, since its oddest place is no flaw.
    strength = (
        np.clip((heat - np.median(heat)) / max(heat.max() - np.median(heat), 1e-6), 0, 1) ** 2
    )
    marked = _tinted(shown, _AGAINST, strength * (0.8 if margins[0].argmax() else 0.35))
    y, x = divmod(int(heat.argmax()), shown.width)
    reach = side / 25
    ImageDraw.Draw(marked).ellipse((x - reach, y - reach, x + reach, y + reach), None, _FOR, 2)
    assert novelty is not None
    place = f"{(x + 0.5) / shown.width:.1%} across and {(y + 0.5) / shown.height:.1%} down"
    return (
        shown,
        marked,
        f"{predictor.classes[margins[0].argmax()]}: novelty {novelty[0]:.4f}, oddest at {place}",
    )


def _overlay(image: Image.Image, heat: Floats) -> Image.Image:
    strength = 0.75 * np.minimum(np.abs(heat) / max(np.quantile(np.abs(heat), 0.99), 1e-12), 1)
    return _tinted(image, np.where(heat[..., None] > 0, _FOR, _AGAINST), strength)


def _tinted(image: Image.Image, colour: ArrayLike, strength: Floats) -> Image.Image:
    grey = 70 + 0.7 * np.asarray(image.convert("L"))[..., None]
    return Image.fromarray(
        (grey + strength[..., None] * np.subtract(colour, grey)).astype(np.uint8)
    )


def _hog_cells(recipe: Recipe, picture: Picture, size: tuple[int, int]) -> Image.Image:
    """A stroke along the edge for each orientation, as bright as its vote."""
    hog = next((d for d in recipe.used_descriptors.values() if isinstance(d, Hog)), Hog())
    picture = hog.windowed(picture)
    cells, pitch = hog.measure(picture), hog.cell_size * np.divide(size, picture.grey.shape[::-1])
    canvas = Image.new("L", (2 * size[0], 2 * size[1]))  # Halving it later smooths the strokes.
    pen, brightness = ImageDraw.Draw(canvas), 255 * np.sqrt(cells / cells.max(initial=1e-9))
    for row, column, bin_ in zip(
        *np.unravel_index(np.argsort(cells, None), cells.shape), strict=True
    ):
        angle = np.pi * (bin_ + 0.5) / hog.orientations
        centre = pitch * (2 * column + 1, 2 * row + 1)
        arm = 0.9 * pitch * (-np.sin(angle), np.cos(angle))
        pen.line([*(centre - arm), *(centre + arm)], int(brightness[row, column, bin_]), 2)
    return canvas.reduce(2)


def _side_by_side(panels: dict[str, Image.Image]) -> bytes:
    width, height = next(iter(panels.values())).size
    pitch = max(width, _SIDE * 3 // 5) + _GAP
    sheet = Image.new("RGB", (len(panels) * pitch + _GAP, height + _GAP + _CAPTION), "white")
    pen, font, file = ImageDraw.Draw(sheet), ImageFont.load_default(15), io.BytesIO()
    for number, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (_GAP + number * pitch, _GAP))
        pen.text((_GAP + number * pitch, height + _GAP + 5), caption, "black", font)
    sheet.save(file, "PNG")
    return file.getvalue()
