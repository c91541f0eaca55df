"""No dictionary: the descriptors themselves are the encoding."""

from typing import Literal

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary


class Direct(Encoder):
    """The descriptors in each cell, pooled; for a whole-window descriptor, the vector itself."""

    kind: Literal["direct"] = "direct"
    pooling: Literal["average", "max", "deviation"] = "average"
    """Add up the descriptors in a cell, or take each value's largest or its standard deviation."""
    learns = "nothing"
    is_histogram = False
    keeps_signs = True

    def cell_length(self, words: int, dimensions: int) -> int:
        return dimensions

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        if self.pooling == "max":
            insides = (bag.points[inside] for inside in pyramid.members[:, bag.tiles])
            return np.array([p.max(axis=0) if len(p) else p.sum(axis=0) for p in insides], "f")
        members = pyramid.members[:, bag.tiles].astype(np.float32)
        sums: Floats = members @ bag.points
        if self.pooling == "average":
            return sums
        counts = np.maximum(members.sum(axis=1, keepdims=True), 1)
        variances = members @ np.square(bag.points) / counts - np.square(sums / counts)
        deviations: Floats = np.sqrt(np.maximum(variances, 0))
        return deviations
