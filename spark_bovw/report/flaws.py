"""The picture of where a flaw model finds an image odd."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import describe_pixels
from spark_bovw.learning.flaws.normality import FLAWED
from spark_bovw.learning.flaws.oddness import oddness
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.report.panels import BLUE, ORANGE, PANEL_SIDE, Explanation, side_by_side, tinted
from spark_bovw.vision.prepare import Preparation


class FlawMap(NamedTuple):
    image: Image.Image
    marked: Image.Image
    """A copy that is tinted where it is odd, with a ring at the oddest place."""
    summary: str


def explain_flaws(
    predictor: FlawPredictor, data: bytes, label: str | None, *, hog: bool
) -> Explanation:
    if label is not None or hog:
        raise InputError("a flaw model draws where an image is odd; leave out --label and --hog")
    side = 2 * PANEL_SIDE if predictor.codebooks.recipe.image.tile else PANEL_SIDE
    found = flaw_map(predictor, data, side)
    panels = {"the image": found.image, "orange: odd; the ring: oddest": found.marked}
    return Explanation(side_by_side(panels), found.summary)


def flaw_map(predictor: FlawPredictor, data: bytes, side: int) -> FlawMap:
    """Draw the image with the longer side `side`."""
    recipe = predictor.codebooks.recipe
    described = describe_pixels(recipe, recipe.image.pixels(data, colour=recipe.needs_colour))
    judged = predictor.judge(predictor.codebooks.encode([described]))
    label = predictor.classes[judged.margins[0].argmax()]
    scaling = Preparation(longest_side=side, enlarge_to=side, **recipe.image.levels._asdict())
    image = scaling.shown(data).convert("RGB")

    heat = oddness(predictor, described, image.size)
    excess = heat - np.median(heat)
    strength = np.clip(excess / max(excess.max(), 1e-6), 0, 1) ** 2
    # A good image is drawn faintly, since its oddest place is no flaw.
    marked = tinted(image, ORANGE, strength * (0.8 if label == FLAWED else 0.35))
    y, x = divmod(int(heat.argmax()), image.width)
    reach = side / 25
    ImageDraw.Draw(marked).ellipse((x - reach, y - reach, x + reach, y + reach), None, BLUE, 2)

    assert judged.novelty is not None
    place = f"{(x + 0.5) / image.width:.1%} across and {(y + 0.5) / image.height:.1%} down"
    return FlawMap(image, marked, f"{label}: novelty {judged.novelty[0]:.4f}, oddest at {place}")
