"""Three plug-ins for spark-bovw: a descriptor, an encoder and a kernel."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.vision.features import Descriptor, Picture

Array = NDArray[Any]


class Brightness(Descriptor):
    """The share of each grey level, in square patches."""

    kind: Literal["brightness"] = "brightness"
    levels: int = Field(8, ge=2, le=64)
    side: int = Field(8, ge=2)

    @property
    def dimensions(self) -> int:
        return self.levels

    @property
    def value_type(self) -> Literal["positive"]:
        return "positive"

    def compute(self, picture: Picture) -> tuple[Array, Array]:
        side = self.side
        rows, columns = (length // side for length in picture.grey.shape)
        patches = picture.grey[: rows * side, : columns * side].reshape(rows, side, columns, side)
        levels = np.clip(patches * self.levels, 0, self.levels - 1).astype(int)
        shares = (levels[..., None] == np.arange(self.levels)).mean(axis=(1, 3), dtype=np.float32)
        y, x = np.indices((rows, columns)).reshape(2, -1) * side + (side - 1) / 2
        return shares.reshape(-1, self.levels), np.column_stack([x, y, np.full(len(x), side)])


class Peak(Encoder):
    """For each word, the nearness of the cell's nearest patch."""

    kind: Literal["peak"] = "peak"

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Array:
        nearness = np.exp(-10 * np.square(bag.points[:, None] - dictionary["words"]).sum(axis=2))
        tiles = np.zeros((pyramid.tiles, nearness.shape[1]), np.float32)
        np.maximum.at(tiles, bag.tiles, nearness)
        return pyramid.max(tiles)


class Overlap(Kernel):
    """The intersection of two histograms over their union."""

    kind: Literal["overlap"] = "overlap"

    def block(self, rows: Array, columns: Array) -> Array:
        shared = np.array([np.minimum(row, columns).sum(axis=1) for row in rows], np.float32)
        return (shared / (2 - shared)).reshape(len(rows), len(columns))
