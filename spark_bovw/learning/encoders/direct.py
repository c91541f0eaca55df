"""No dictionary: the descriptors themselves are the encoding."""

from typing import Literal

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary


class Direct(Encoder):
    """The sum of the descriptors in each cell; for a whole-window descriptor, the vector itself."""

    kind: Literal["direct"] = "direct"
    learns = "nothing"
    is_histogram = False
    keeps_signs = True

    def cell_length(self, words: int, dimensions: int) -> int:
        return dimensions

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        cells: Floats = pyramid.members[:, bag.tiles].astype(np.float32) @ bag.points
        return cells
