"""VLAD: for each word, the sum of its descriptors' residuals."""

from typing import Literal

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.encoders.base import Bag, Encoder, signed_root
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.native.compiler import compiled


class Vlad(Encoder):
    """Sums of residuals from the nearest word, with a signed square root."""

    kind: Literal["vlad"] = "vlad"
    uses_nearest = True
    is_histogram = False
    is_signed = True

    def cell_length(self, words: int, dimensions: int) -> int:
        return words * dimensions

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        tiles = _residuals(bag.points, bag.tiles, bag.nearest, dictionary["words"], pyramid.tiles)
        return signed_root(pyramid.sum(tiles.reshape(pyramid.tiles, -1)))


@compiled
def _residuals(
    points: Array, tiles: Integers, nearest: Integers, words: Floats, count: int
) -> Floats:
    sums = np.zeros((count, *words.shape), np.float32)
    for row in range(len(points)):
        tile, word = np.uint32(tiles[row]), np.uint32(nearest[row])
        for axis in range(points.shape[1]):
            sums[tile, word, axis] += np.float32(points[row, axis]) - words[word, axis]
    return sums
