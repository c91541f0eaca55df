"""For finding flaws: how far an image's oddest patches are from every patch of the good images."""

from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.examples import fold_distances

# The places of an encoding's two values.
AS_NEW = 0
HELD_OUT = 1


class Distances(Encoder):
    """The distance of the oddest patches from all words, which makes a [flaw model](flaws.md).

    The second value leaves out the fold whose words are nearest to the most patches. For a
    training image that is its own fold, so this is its score had it been held out.
    """

    kind: Literal["distances"] = "distances"
    patches: int = Field(3, ge=1)
    """How many of an image's farthest patches are averaged to give its score."""
    learns = "examples"
    is_histogram = False

    def cell_length(self, words: int, dimensions: int) -> int:
        return 2

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        if not len(bag.points):
            return np.zeros((1, 2), np.float32)
        distances = fold_distances(bag.points, dictionary["examples"])
        own = np.bincount(distances.argmin(axis=0)).argmax()
        both = distances.min(axis=0), np.delete(distances, own, axis=0).min(axis=0)
        scores: Floats = np.sort(both, axis=1)[:, -self.patches :].mean(axis=1)
        return scores[None]
