"""A Gaussian mixture with diagonal covariances, learned by stepwise EM in the manner of k-means."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.kmeans import MEMORY, KMeans
from spark_bovw.native import vector
from spark_bovw.native.compiler import REGISTER_BYTES, TILE_LANES, aligned_zeros, compiled, inlined
from spark_bovw.native.products import STRIP, multiply, widened

_NEGLIGIBLE = np.float32(np.log(1e-4))  # A posterior this far under the largest is skipped.
_VARIANCE_FLOOR = 0.01  # of the data's, so that no Gaussian collapses onto the zeroed patches
_LANES = REGISTER_BYTES // 4


def moments(
    points: Floats, mixture: Dictionary, groups: Integers, count: int
) -> tuple[Floats, float]:
    """Posterior-weighted sums of (x, x^2, 1), as (groups, Gaussians, 2 d + 1); the log-likelihood.

    A log-density is linear in those same powers, so one matrix product gives them all.
    """
    means, variances = mixture["words"].astype(np.float64), mixture["variances"]
    spread = (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1)
    constant = np.log(mixture["priors"]) - spread / 2
    linear = np.vstack([(means / variances).T, -0.5 / variances.T, constant])
    costs = np.ascontiguousarray(-linear, np.float32)
    sums = aligned_zeros(count * len(means), len(costs) + -len(costs) % _LANES, costs)
    likelihood = _accumulate(np.ascontiguousarray(points), costs, groups, sums)
    return sums.reshape(count, len(means), -1)[..., : len(costs)], likelihood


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
def _accumulate(points: Floats, costs: Floats, groups: Integers, sums: Floats) -> float:
    """`costs` takes a point's powers to its negated log-densities."""
    (depth, gaussians), dimensions, length = costs.shape, points.shape[1], sums.shape[1]
    matrix = widened(costs)
    matrix[-1, gaussians:] = np.inf
    width, likelihood = matrix.shape[1], 0.0
    powers, found = aligned_zeros(STRIP, length, costs), aligned_zeros(STRIP, width, costs)
    powers[:, depth - 1] = 1
    kept, shares = np.empty(width, np.int64), np.empty(width, np.float32)
    for start in range(0, len(points), STRIP):
        rows = min(STRIP, len(points) - start)
        for row in range(rows):
            point, first, second = points[start + row], powers[row], powers[row, dimensions:]
            for axis in range(dimensions):
                first[axis], second[axis] = point[axis], point[axis] * point[axis]
        multiply(powers, matrix, found)
        wholes = 1.0
        for row in range(rows):
            least, count = _likely(found[row], kept)
            whole = np.float32(0)
            for slot in range(count):
                shares[slot] = np.exp(least - found[row, kept[slot]])
                whole += shares[slot]
            wholes, likelihood = wholes * float(whole), likelihood - float(least)
            for slot in range(count):
                posterior = shares[slot] / whole
                target = (groups[start + row] * gaussians + kept[slot]) * length
                for at in range(0, length, _LANES):
                    added = vector.load(powers, row * length + at, _LANES) * posterior
                    vector.store(sums, target + at, vector.load(sums, target + at, _LANES) + added)
        likelihood += np.log(wholes)
    return likelihood


@inlined
def _likely(costs: Floats, kept: Integers) -> tuple[np.float32, int]:
    """The least cost, and how many Gaussians are near enough to it to be `kept`."""
    lowest = vector.load(costs, 0, TILE_LANES)
    for at in range(TILE_LANES, len(costs), TILE_LANES):
        lowest = vector.minimum(lowest, vector.load(costs, at, TILE_LANES))
    least, count = vector.least(lowest), 0
    for at in range(0, len(costs), TILE_LANES):
        lanes = vector.lanes_at_most(vector.load(costs, at, TILE_LANES), least - _NEGLIGIBLE)
        while lanes:
            kept[count], count = at + vector.first_lane(lanes), count + 1
            lanes &= lanes - 1
    return least, count
