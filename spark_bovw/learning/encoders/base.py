"""What every encoder takes and gives."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from spark_bovw.common.options import Options
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.native.compiler import compiled


@dataclass(frozen=True)
class Bag:
    """One image's descriptors, in the space of one channel's dictionary."""

    points: Array
    tiles: Integers
    """Each point's tile in the pyramid."""
    nearest: Integers
    """Each point's nearest word, for encoders that set `uses_nearest`; otherwise empty."""


class Encoder(Options):
    """A way to pool the descriptors in each cell. A subclass defines its settings and `pool`."""

    learns: ClassVar[Literal["kmeans", "mixture", "sparse", "examples", "nothing"]] = "kmeans"
    uses_nearest: ClassVar[bool] = False
    """If true, channels share one nearest-word search, and `pool` may get byte descriptors."""
    is_histogram: ClassVar[bool] = True
    """If true, each word has one non-negative value. Otherwise each cell is L2-normalised."""
    is_signed: ClassVar[bool] = False
    keeps_signs: ClassVar[bool] = False
    """If true, the encoding can be negative whenever the descriptors can."""

    def cell_length(self, words: int, dimensions: int) -> int:
        return words

    @abstractmethod
    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        """(cells, cell_length), in float32. The bag may be empty."""


@compiled
def signed_root(values: Floats) -> Floats:
    roots: Floats = np.copysign(np.sqrt(np.abs(values)), values)
    return roots
