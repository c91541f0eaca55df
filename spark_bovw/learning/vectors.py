"""One short vector an image: all channels side by side, through a PCA, at unit length.

Very long encodings are first folded, with a random sign on each value. That keeps dot products
but for a little noise, and bounds the PCA's matrix.
"""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.encoding import as_vectors, select
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.unit_length import at_unit_length
from spark_bovw.learning.vocabulary.projection import principal_directions

DIMENSIONS, SAMPLE_IMAGES = 256, 1024
_FOLDED = 1 << 15
_BATCH_VALUES = 1 << 22


def draw_signs(recipe: Recipe) -> Array:
    """A sign for each value; or none, where the encodings need no folding."""
    length = sum(recipe.lengths.values())
    return generator(0, "signs").choice(np.array([-1, 1], np.int8), length * (length > _FOLDED))


def folded(recipe: Recipe, signs: Array, encodings: Encodings) -> Floats:
    if not len(signs):
        return as_vectors(recipe, encodings)
    count, step = len(next(iter(encodings.values()))), max(1, _BATCH_VALUES // len(signs))
    rows = np.zeros((count, _FOLDED), np.float32)
    for some in (slice(start, start + step) for start in range(0, count, step)):
        signed = as_vectors(recipe, select(encodings, some)) * signs
        for start in range(0, len(signs), _FOLDED):
            part = signed[:, start : start + _FOLDED]
            rows[some, : part.shape[1]] += part
    return rows


@dataclass(frozen=True)
class Shortener:
    signs: Array
    mean: Floats
    directions: Floats

    @classmethod
    def fit(cls, signs: Array, sample: Floats) -> "Shortener":
        """From `folded` rows, which are centred in place."""
        mean = sample.mean(axis=0)
        sample -= mean
        count = max(1, min(DIMENSIONS, len(sample) - 1, sample.shape[1]))
        return cls(signs, mean, principal_directions(sample, count)[0][::-1].copy())

    def __call__(self, recipe: Recipe, encodings: Encodings) -> Floats:
        return at_unit_length(
            (folded(recipe, self.signs, encodings) - self.mean) @ self.directions.T
        )
