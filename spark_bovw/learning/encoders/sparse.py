"""Sparse codes with max pooling (Yang, Yu, Gong and Huang)."""

from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.sparse import sparse_codes


class Sparse(Encoder):
    """Each word's largest coefficient, in codes under an L1 penalty. It suits the linear kernel."""

    kind: Literal["sparse"] = "sparse"
    penalty: float = Field(0.15, ge=0.01, lt=1)
    """The L1 penalty: the larger, the fewer words in a code. Descriptors have about unit norm."""
    learns = "sparse"

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        numbers, values = sparse_codes(
            bag.points, dictionary["words"], dictionary.gram, self.penalty
        )
        tiles = np.zeros((pyramid.tiles, len(dictionary.gram)), np.float32)
        points, slots = values.nonzero()
        places = bag.tiles[points], numbers[points, slots]
        np.maximum.at(tiles, places, np.abs(values[points, slots]))
        return pyramid.max(tiles)
