"""One picture: the image, the regions for and against its label, and perhaps its HOG cells."""

import numpy as np
from PIL import Image, ImageDraw

from spark_bovw.common.types import Floats
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError
from spark_bovw.learning.attribution import attribute, heat_map
from spark_bovw.learning.encoding import describe
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.report.flaws import explain_flaws
from spark_bovw.report.panels import BLUE, ORANGE, PANEL_SIDE, Explanation, side_by_side, tinted
from spark_bovw.vision.features import Picture
from spark_bovw.vision.hog import Hog


def explain(predictor: Predictor, data: bytes, label: str | None, *, hog: bool) -> Explanation:
    if isinstance(predictor, FlawPredictor):
        return explain_flaws(predictor, data, label, hog=hog)
    return _explain_label(predictor, data, label, hog=hog)


def _explain_label(
    predictor: Predictor, data: bytes, label: str | None, *, hog: bool
) -> Explanation:
    recipe = predictor.codebooks.recipe
    classes = predictor.classes
    if label is not None and label not in classes:
        hint = suggestion(label, classes) or f"; it has such as {list(classes[:10])}"
        raise InputError(f"the model has no class {label!r}{hint}")
    described = describe(recipe, data)
    margins = predictor.margins([described])
    chosen = int(margins.argmax()) if label is None else classes.index(label)
    verdict = f"probability {predictor.probabilities(margins)[0, chosen]:.2f}"
    summary = f"{classes[chosen]}: {verdict}, margin {margins[0, chosen]:.2f}"

    pixels = recipe.image.pixels(data, colour=True)
    width, height = (max(1, side * PANEL_SIDE // max(pixels.size)) for side in pixels.size)
    shown = recipe.image.shown(data).convert("RGB")
    shown = shown.resize((width, height), Image.Resampling.BICUBIC)
    # Pillow's own font has ASCII alone.
    name = classes[chosen] if classes[chosen].isascii() else "the label"
    panels = {f"{name:.22}: {verdict}": shown}
    if not (hog and recipe.not_additive):  # Such a model still has cells to draw.
        found = attribute(predictor, described, chosen)
        heat = heat_map(found, shown.size)
        panels["blue: for the label; orange: against"] = _overlay(shown, heat)
        summary += f" (the regions {found.shares.sum():+.2f}, the bias {found.bias:+.2f})"
    if hog:
        panels["HOG cells"] = _hog_cells(recipe, recipe.image.picture(pixels), shown.size)
    return Explanation(side_by_side(panels), summary)


def _overlay(image: Image.Image, heat: Floats) -> Image.Image:
    full = max(np.quantile(np.abs(heat), 0.99), 1e-12)
    strength = 0.75 * np.minimum(np.abs(heat) / full, 1)
    return tinted(image, np.where(heat[..., None] > 0, BLUE, ORANGE), strength)


def _hog_cells(recipe: Recipe, picture: Picture, size: tuple[int, int]) -> Image.Image:
    """A stroke along the edge for each orientation, as bright as its vote."""
    hog = next((d for d in recipe.used_descriptors.values() if isinstance(d, Hog)), Hog())
    picture = hog.windowed(picture)
    cells = hog.measure(picture)
    pitch = hog.cell_size * np.divide(size, picture.grey.shape[::-1])
    brightness = 255 * np.sqrt(cells / cells.max(initial=1e-9))
    canvas = Image.new("L", (2 * size[0], 2 * size[1]))  # Halving it later smooths the strokes.
    pen = ImageDraw.Draw(canvas)
    faintest_first = np.unravel_index(np.argsort(cells, None), cells.shape)
    for row, column, bin_ in zip(*faintest_first, strict=True):
        angle = np.pi * (bin_ + 0.5) / hog.orientations
        centre = pitch * (2 * column + 1, 2 * row + 1)
        arm = 0.9 * pitch * (-np.sin(angle), np.cos(angle))
        pen.line([*(centre - arm), *(centre + arm)], int(brightness[row, column, bin_]), 2)
    return canvas.reduce(2)
