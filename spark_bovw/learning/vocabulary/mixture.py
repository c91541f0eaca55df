"""A Gaussian mixture with diagonal covariances, learned by stepwise EM in the manner of k-means."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.kmeans import MEMORY, KMeans
from spark_bovw.native.compiler import compiled

_NEGLIGIBLE = np.float32(np.log(1e-4))  # A posterior this far under the largest is skipped.
_VARIANCE_FLOOR = 0.01  # of the data's, so that no Gaussian collapses onto the zeroed patches
_TILE = 512  # points at a time, so that their powers and likelihoods stay in the L2 cache


def moments(
    points: Floats, mixture: Dictionary, groups: Integers, count: int
) -> tuple[Floats, float]:
    """Posterior-weighted sums of (x, x^2, 1), as (groups, Gaussians, 2 d + 1); the log-likelihood.

    A log-density is linear in those same powers, so one matrix product gives them all.
    """
    means, variances = mixture["words"].astype(np.float64), mixture["variances"]
    spread = (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1)
    constant = np.log(mixture["priors"]) - spread / 2
    linear = np.vstack([(means / variances).T, -0.5 / variances.T, constant]).astype(np.float32)
    sums = np.zeros((count, *linear.T.shape), np.float32)
    likelihood = 0.0
    for start in range(0, len(points), _TILE):
        powers = _powers(points[start : start + _TILE])
        densities = powers @ linear
        likelihood += _accumulate(powers, densities, densities.max(axis=1), groups[start:], sums)
    return sums, likelihood


@dataclass(frozen=True)
class Mixture:
    """The state between rounds."""

    dictionary: Dictionary
    remembered: Floats | float = 0.0

    @classmethod
    def around(cls, kmeans: KMeans, points: Floats) -> "Mixture":
        """Equal Gaussians on the words, as wide as the mean cluster."""
        count, dimensions = kmeans.words.shape
        variance = max(np.exp(kmeans.loss(kmeans.statistics(points))) / dimensions, 1e-6)
        variances = np.full(kmeans.words.shape, variance, np.float32)
        return cls(Dictionary(kmeans.words, variances, np.full(count, 1 / count, np.float32)))

    def statistics(self, points: Array) -> Floats:
        """The moments, and a last column that sums to the negated log-likelihood a dimension."""
        sums, likelihood = moments(points, self.dictionary, np.zeros(len(points), np.int32), 1)
        loss = np.zeros(sums.shape[1])
        loss[0] = -2 * likelihood / points.shape[1]  # This moves as the log of a variance does.
        return np.column_stack([sums[0], loss])

    @staticmethod
    def loss(statistics: Floats) -> float:
        return float(statistics[:, -1].sum() / max(statistics[:, -2].sum(), 1))

    def step(self, statistics: Floats, spare: Array) -> "Mixture":
        """Re-estimate each Gaussian. A dead one restarts, wide, at one of the `spare` points."""
        sums = MEMORY * self.remembered + statistics[:, :-1]
        overall = spare.var(axis=0, dtype=np.float64) + 1e-6
        dead = sums[:, -1] < 0.5
        restarts = spare[np.flatnonzero(dead) * len(spare) // len(dead)]
        sums[dead] = np.column_stack([restarts, restarts**2 + overall, np.ones(dead.sum())])
        means, squares = np.hsplit(sums[:, :-1] / sums[:, -1:], 2)
        variances = np.maximum(squares - means**2, _VARIANCE_FLOOR * overall)
        parts = (means, variances, sums[:, -1] / sums[:, -1].sum())
        return Mixture(Dictionary(*(part.astype(np.float32) for part in parts)), sums)


@compiled
def _powers(points: Floats) -> Floats:
    count, dimensions = points.shape
    powers = np.empty((count, 2 * dimensions + 1), np.float32)
    for row in range(count):
        point, first, second = points[row], powers[row], powers[row, dimensions:]
        for axis in range(dimensions):
            first[axis], second[axis] = point[axis], point[axis] * point[axis]
        first[-1] = 1
    return powers


@compiled
def _accumulate(
    powers: Floats, densities: Floats, peaks: Floats, groups: Integers, sums: Floats
) -> float:
    kept, shares = np.empty(densities.shape[1] + 1, np.uint32), np.empty(sums.shape[1], np.float32)
    likelihood = 0.0
    for row in range(len(powers)):
        density, power, group = densities[row], powers[row], sums[groups[row]]
        count, least = np.uint64(0), peaks[row] + _NEGLIGIBLE
        for gaussian in range(len(density)):  # without a branch, which would be unpredictable
            kept[count] = gaussian
            count += np.uint64(density[gaussian] >= least)
        whole = np.float32(0)
        for slot in range(count):
            shares[slot] = np.exp(density[kept[slot]] - peaks[row])
            whole += shares[slot]
        likelihood += peaks[row] + np.log(whole)
        for slot in range(count):
            posterior, gaussian = shares[slot] / whole, kept[slot]
            for axis in range(len(power)):
                group[gaussian, axis] += posterior * power[axis]
    return likelihood
