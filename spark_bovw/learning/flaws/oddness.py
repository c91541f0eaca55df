"""A flaw model's map of where an image is odd."""

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.attribution import Attribution, heat_map
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.vocabulary.examples import fold_distances
from spark_bovw.vision.smoothing import blur

_CORE = 0.4  # the central share of a patch's side that is drawn, where neighbours overlap least


def oddness(predictor: FlawPredictor, described: ImageFeatures, size: tuple[int, int]) -> Floats:
    """A map of this width and height: the score that the patches at each place would give."""
    codebooks = predictor.codebooks
    scales = dict(zip(codebooks.recipe.channels, predictor.normality.scales, strict=True))
    width, height = size
    total = np.full((height, width), predictor.normality.shift)
    for name, bag in codebooks.bags(described):
        frames = described[codebooks.recipe.channels[name].descriptor].frames
        if not len(frames):
            continue
        distances = fold_distances(bag.points, codebooks.dictionaries[name]["examples"]).min(0)
        usual = np.median(distances)
        sums = _spread(frames, distances - usual, size)
        weights = _spread(frames, np.ones(len(frames)), size)
        total += scales[name] * (usual + sums / np.maximum(weights, weights.mean() / 2))
    return total


def _spread(frames: Floats, values: Floats, size: tuple[int, int]) -> Floats:
    """Spread each patch's value over its core, and smooth the map."""
    cores = frames * (1, 1, _CORE)
    core_pixels = cores[0, 2] * size[0]
    return blur(heat_map(Attribution(cores, values, 0), size), core_pixels / 3)
