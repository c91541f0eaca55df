"""Histograms of words: each descriptor votes for one word, or shares its vote among a few."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.encoders.base import Bag, Encoder
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import nearest_few
from spark_bovw.native.compiler import compiled

_SYSTEMS = 64  # linear systems that LLC solves at once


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
        """Return (neighbours, points) shares of the vote. Each point's shares sum to 1."""

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        words = dictionary["words"]
        near, distances = nearest_few(bag.points, words, min(self.neighbours, len(words)))
        shares = self.shares(bag.points, words, near, distances)
        tiles = _vote(bag.tiles, near, shares, pyramid.tiles, len(words), self.pooling == "max")
        # LLC's shares can be negative; a histogram's bins cannot.
        return pyramid.max(tiles) if self.pooling == "max" else np.maximum(pyramid.sum(tiles), 0)


class Soft(SharedVote):
    """Share each vote in proportion to exp(-beta * squared distance)."""

    kind: Literal["soft"] = "soft"
    beta: float = Field(10.0, gt=0)
    """Larger values favour the nearest word more. Descriptors have about unit norm."""

    def shares(self, points: Floats, words: Floats, near: Integers, distances: Floats) -> Floats:
        weights = np.exp(-self.beta * (distances - distances[0]))
        shares: Floats = weights / weights.sum(axis=0)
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
def _vote(
    tiles: Integers, near: Integers, shares: Floats, tile_count: int, words: int, largest: bool
) -> Floats:
    votes = np.zeros((tile_count, words), np.float32)
    for point in range(len(tiles)):
        for slot in range(len(near)):
            at, share = (np.uint32(tiles[point]), np.uint32(near[slot, point])), shares[slot, point]
            votes[at] = max(votes[at], share) if largest else votes[at] + share
    return votes


@compiled
def _reconstruct(points: Floats, words: Floats, near: Integers, ridge: float) -> Floats:
    """Solve (Z Z' + ridge * trace) w = 1, where Z is the near words less the point."""
    count, shares = len(near), np.empty(near.shape, np.float32)
    offsets = np.empty((count, points.shape[1]), np.float32)
    systems = np.ones((count, count + 1, _SYSTEMS))
    for start in range(0, len(points), _SYSTEMS):
        some = min(_SYSTEMS, len(points) - start)
        for n in range(some):
            point, trace = points[start + n], 1e-12
            for i in range(count):
                word, offset = words[near[i, start + n]], offsets[i]
                for axis in range(len(point)):
                    offset[axis] = word[axis] - point[axis]
                for j in range(i + 1):
                    other, product = offsets[j], np.float32(0)
                    for axis in range(len(point)):
                        product += offset[axis] * other[axis]
                    systems[i, j, n] = systems[j, i, n] = product
                trace += systems[i, i, n]
            for i in range(count):
                systems[i, i, n], systems[i, count, n] = systems[i, i, n] + ridge * trace, 1
        solutions = _solve(systems)[:, :some]
        shares[:, start : start + some] = solutions / solutions.sum(axis=0)
    return shares


@compiled
def _solve(systems: Array) -> Array:
    """Solve positive definite (rows, rows + 1, systems) by Gauss-Jordan, one in each SIMD lane."""
    count, factors = len(systems), np.empty(systems.shape[2])
    for pivot in range(count):
        for i in range(count):
            if i != pivot:
                np.divide(systems[i, pivot], systems[pivot, pivot], factors)
                for j in range(pivot + 1, count + 1):
                    row, above = systems[i, j], systems[pivot, j]
                    for n in range(len(factors)):
                        row[n] -= factors[n] * above[n]
    solutions = np.empty((count, len(factors)))
    for i in range(count):
        np.divide(systems[i, count], systems[i, i], solutions[i])
    return solutions
