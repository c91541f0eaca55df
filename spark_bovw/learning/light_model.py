"""A model that is fitted in milliseconds on an index's vectors, and the images to label next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_bovw.common.types import Floats, Integers, Mask
from spark_bovw.learning.decisions.rule import lead_of

_RIDGE = 1.0
_TEMPERATURE = 0.2  # of a lead, at which an image's doubt falls to about a third
_WIDTH = 1.0  # of the kernel, in cosine distance
_RETRIED = 32  # candidates whose gains are computed afresh in one step


@dataclass(frozen=True)
class LightModel:
    """Ridge regression on one-hot labels. A large class, such as `other`, is weighted down."""

    planes: Floats
    """(values, classes)"""
    bias: Floats

    @classmethod
    def fit(cls, vectors: Floats, labels: Integers) -> "LightModel":
        """`labels` count from 0, and leave out no number."""
        sizes = np.bincount(labels)
        weights = np.sqrt(sizes.mean() / sizes)[labels]
        targets = np.eye(len(sizes))[labels]
        centre = np.average(vectors, axis=0, weights=weights)
        usual = np.average(targets, axis=0, weights=weights)
        centred = vectors - centre
        weighted = centred.T * weights
        penalty = _RIDGE * np.eye(vectors.shape[1])
        planes = np.linalg.solve(weighted @ centred + penalty, weighted @ (targets - usual))
        return cls(planes.astype(np.float32), (usual - centre @ planes).astype(np.float32))

    def margins(self, vectors: Floats) -> Floats:
        margins: Floats = vectors @ self.planes + self.bias
        return margins

    def doubts(self, vectors: Floats) -> Floats:
        """From 1, for an image between two classes, down to 0."""
        doubts: Floats = np.exp(-lead_of(self.margins(vectors)) / _TEMPERATURE)
        return doubts


@dataclass(frozen=True)
class Pool:
    """The images from which the next ones are picked, by uncertainty herding (Bae et al., 2025).

    A label *covers* the images near its own. Each pick adds the most cover to images in doubt.
    """

    vectors: Floats

    def picks(self, taken: Floats, doubts: Floats, is_free: Mask, count: int) -> Integers:
        """`taken` has the vectors of the images that are labelled, or on show already."""
        cover = self._kernel(taken @ self.vectors.T).max(axis=0, initial=0)
        among = self._among
        gains = np.where(is_free, np.maximum(among - cover, 0) @ doubts, -np.inf)
        picked: list[int] = []
        is_fresh = np.ones(len(gains), bool)
        while len(picked) < min(count, int(is_free.sum())):
            best = int(gains.argmax())
            if is_fresh[best]:
                picked.append(best)
                cover = np.maximum(cover, among[best])
                gains[best] = -np.inf
                is_fresh = np.isinf(gains)
                continue
            # A gain only falls as the cover grows, so only the leading ones need computing again.
            leading = np.argsort(np.where(is_fresh, np.inf, -gains))[:_RETRIED]
            leading = leading[~is_fresh[leading]]
            gains[leading] = np.maximum(among[leading] - cover, 0) @ doubts
            is_fresh[leading] = True
        return np.array(picked, np.int64)

    @cached_property
    def _among(self) -> Floats:
        return self._kernel(self.vectors @ self.vectors.T)

    def _kernel(self, cosines: Floats) -> Floats:
        closeness: Floats = np.exp((cosines - 1) / np.float32(_WIDTH))
        return closeness
