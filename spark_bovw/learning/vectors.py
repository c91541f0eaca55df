"""One short vector for each image: its channels joined, reduced by PCA and L2-normalised.

Very long encodings are first *folded* (feature hashing with random signs). That keeps dot products
but for a little noise, and bounds the PCA's matrix.

A PCA of a few images has only a few directions, along which unrelated images would coincide. So
the other values of the vector then hold what the PCA leaves out, folded in the same way.
"""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.encoding import as_vectors, select
from spark_bovw.learning.packing import Encodings, at_unit_length
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.projection import principal_directions

DIMENSIONS = 256
SAMPLE_IMAGES = 1024
FEWEST_DIMENSIONS = 16  # With fewer, unrelated images often have a high cosine.
_FOLDED = 1 << 15
_LEAST_REST = 64  # values for what the PCA of a small sample leaves out
_BATCH_VALUES = 1 << 22


def draw_signs(recipe: Recipe) -> Array:
    """A sign for each value; or none, where the encodings need no folding."""
    length = sum(recipe.searched.lengths.values())
    count = length if length > _FOLDED else 0
    return generator(0, "signs").choice(np.array([-1, 1], np.int8), count)


def folded(recipe: Recipe, signs: Array, encodings: Encodings) -> Floats:
    recipe = recipe.searched
    if not len(signs):
        return as_vectors(recipe, encodings)
    count = len(next(iter(encodings.values())))
    step = max(1, _BATCH_VALUES // len(signs))
    parts = (select(encodings, slice(start, start + step)) for start in range(0, count, step))
    rows = [fold(as_vectors(recipe, part) * signs, _FOLDED) for part in parts]
    return np.vstack(rows) if rows else np.empty((0, _FOLDED), np.float32)


def fold(signed: Floats, length: int) -> Floats:
    rows = np.zeros((len(signed), length), np.float32)
    for start in range(0, signed.shape[1], length):
        part = signed[:, start : start + length]
        rows[:, : part.shape[1]] += part
    return rows


@dataclass(frozen=True)
class VectorProjection:
    signs: Array
    mean: Floats
    directions: Floats

    @classmethod
    def fit(cls, signs: Array, sample: Floats) -> "VectorProjection":
        """Fit the PCA to rows from `folded`. It may centre `sample` in place."""
        count, length = sample.shape
        mean = sample.mean(axis=0)
        if count > DIMENSIONS:
            sample -= mean
            return cls(signs, mean, _leading(sample, min(DIMENSIONS, length)))
        if length <= DIMENSIONS:
            return cls(signs, mean * count / (count + 1), np.eye(length, dtype=np.float32))
        # Centring two images on their exact mean would make them opposites, however alike they are.
        mean = mean * count / (count + 1)
        sample -= mean
        leading = _leading(sample, min(count, DIMENSIONS - _LEAST_REST))
        rest = np.zeros((DIMENSIONS - len(leading), length), np.float32)
        places = generator(0, "rest").permutation(length) % len(rest)
        rest[places, np.arange(length)] = generator(0, "rest signs").choice([-1, 1], length)
        return cls(signs, mean, np.vstack([leading, rest - rest @ leading.T @ leading]))

    def __call__(self, recipe: Recipe, encodings: Encodings) -> Floats:
        return at_unit_length(
            (folded(recipe, self.signs, encodings) - self.mean) @ self.directions.T
        )


def _leading(centred: Floats, count: int) -> Floats:
    directions, _ = principal_directions(centred, count)
    return directions[::-1].copy()
