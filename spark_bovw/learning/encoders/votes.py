"""Histograms of words: each descriptor votes for one word, or shares its vote among a few."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import nearest_few
from spark_bovw.native.compiler import compiled


class Hard(Encoder):
    """Count each descriptor's nearest word."""

    kind: Literal["hard"] = "hard"
    pooling: Literal["average", "max"] = "average"
    """Count the words in a cell, or only note which occur."""
    uses_nearest = True

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        counts = pyramid.sum(
            _count(bag.tiles, bag.nearest, pyramid.tiles, len(dictionary["words"]))
        )
        return counts if self.pooling == "average" else np.minimum(counts, 1)


class SharedVote(Encoder):
    neighbours: int = Field(5, ge=1, le=64)
    """How many of the nearest words share a descriptor's vote."""
    pooling: Literal["average", "max"] = "average"
    """Add up the votes for a word in a cell, or keep the largest."""

    @abstractmethod
    def shares(self, points: Floats, words: Floats, near: Integers, distances: Floats) -> Floats:
        """(points, neighbours); each row sums to 1."""

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        words = dictionary["words"]
        near, distances = nearest_few(bag.points, words, min(self.neighbours, len(words)))
        shares = self.shares(bag.points, words, near, distances)
        tiles = np.zeros((pyramid.tiles, len(words)), np.float32)
        combine = np.maximum if self.pooling == "max" else np.add
        combine.at(tiles.ravel(), (bag.tiles[:, None] * len(words) + near).ravel(), shares.ravel())
        # LLC's shares can be negative; a histogram's bins cannot.
        return pyramid.max(tiles) if self.pooling == "max" else np.maximum(pyramid.sum(tiles), 0)


class Soft(SharedVote):
    """Share each vote in proportion to exp(-beta * squared distance)."""

    kind: Literal["soft"] = "soft"
    beta: float = Field(10.0, gt=0)
    """How sharply the shares fall. Descriptors are about one unit long."""

    def shares(self, points: Floats, words: Floats, near: Integers, distances: Floats) -> Floats:
        weights = np.exp(-self.beta * (distances - distances[:, :1]))
        shares: Floats = weights / weights.sum(axis=1, keepdims=True)
        return shares


class Llc(SharedVote):
    """Locality-constrained linear coding: the shares that best rebuild the descriptor."""

    kind: Literal["llc"] = "llc"
    pooling: Literal["average", "max"] = "max"
    """Add up the votes for a word in a cell, or keep the largest."""
    ridge: float = Field(1e-4, ge=1e-6)
    """Regularisation, as a share of the local covariance's trace."""

    def shares(self, points: Floats, words: Floats, near: Integers, distances: Floats) -> Floats:
        return _reconstruct(points, words, near, self.ridge)


@compiled
def _count(tiles: Integers, nearest: Integers, tile_count: int, words: int) -> Floats:
    counts = np.zeros((tile_count, words), np.int32)
    for index in range(len(tiles)):
        counts[np.uint32(tiles[index]), np.uint32(nearest[index])] += 1
    return counts.astype(np.float32)


@compiled
def _reconstruct(points: Floats, words: Floats, near: Integers, ridge: float) -> Floats:
    """Solve (Z Z' + ridge * trace) w = 1, where Z is the near words less the point."""
    count = near.shape[1]
    shares = np.empty(near.shape, np.float32)
    offsets, system = np.empty((count, points.shape[1]), np.float32), np.empty((count, count + 1))
    for row in range(len(points)):
        trace = 1e-12
        for i in range(count):
            for axis in range(points.shape[1]):
                offsets[i, axis] = words[near[row, i], axis] - points[row, axis]
            for j in range(i + 1):
                product = np.float32(0)
                for axis in range(points.shape[1]):
                    product += offsets[i, axis] * offsets[j, axis]
                system[i, j] = system[j, i] = product
            trace += system[i, i]
        for i in range(count):
            system[i, i], system[i, count] = system[i, i] + ridge * trace, 1
        for pivot in range(count):  # Gauss-Jordan; the system is positive definite.
            for i in range(count):
                factor = 0.0 if i == pivot else system[i, pivot] / system[pivot, pivot]
                for j in range(pivot, count + 1):
                    system[i, j] -= factor * system[pivot, j]
        whole = 0.0
        for i in range(count):
            whole += system[i, count] / system[i, i]
        for i in range(count):
            shares[row, i] = system[i, count] / system[i, i] / whole
    return shares
