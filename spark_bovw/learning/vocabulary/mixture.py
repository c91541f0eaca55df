"""A Gaussian mixture with diagonal covariances, learned by stepwise EM in the manner of k-means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.kmeans import MEMORY, KMeans
from spark_bovw.native import vector
from spark_bovw.native.compiler import REGISTER_BYTES, aligned_zeros, compiled, inlined
from spark_bovw.native.products import STRIP, multiply, widened

_NEGLIGIBLE = np.float32(np.log(1e4))  # A log-density this far under the largest is skipped.
_VARIANCE_FLOOR = 0.01  # of the data's, so that no Gaussian collapses onto the zeroed patches
_LANES = REGISTER_BYTES // 4
# Nine registers of sums, which suits 64 components and a position. LLVM handles a vector well only
# if its length is a power of two, so they are held as two vectors.
_MOST = 8 * _LANES
_HELD = 9 * _LANES


def moments(
    points: Floats, mixture: Dictionary, groups: Integers, count: int
) -> tuple[Floats, float]:
    """Posterior-weighted sums of (x, x^2, 1), as (groups, Gaussians, 2 d + 1); the log-likelihood.

    A log-density is linear in those same powers, so one matrix product gives them all.
    """
    means = mixture["words"].astype(np.float64)
    variances = mixture["variances"]
    spread = (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1)
    constant = np.log(mixture["priors"]) - spread / 2
    linear = np.vstack([(means / variances).T, -0.5 / variances.T, constant])
    costs = np.ascontiguousarray(-linear, np.float32)
    sums = aligned_zeros(count, len(means) * (len(costs) + -len(costs) % _HELD), costs)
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
    """`costs` takes a point's powers to its negated log-densities. `sums` has a row for each group.

    A strip holds points of one group. Neighbouring patches favour the same few Gaussians, so each
    Gaussian's share of a strip is added up in registers, and reaches `sums` once.
    """
    (depth, gaussians), dimensions = costs.shape, np.uint64(points.shape[1])
    matrix = widened(costs)
    matrix[-1, gaussians:] = np.inf
    width, length, likelihood = matrix.shape[1], sums.shape[1] // gaussians, 0.0
    powers, shares = aligned_zeros(STRIP, length, costs), aligned_zeros(STRIP, width, costs)
    powers[:, depth - 1] = 1
    members, scales = np.empty(width, np.int64), np.empty(STRIP, np.float32)
    order, bounds = _by_group(groups, len(sums))
    for group in range(len(sums)):
        for start in range(bounds[group], bounds[group + 1], STRIP):
            rows = min(STRIP, bounds[group + 1] - start)
            for row in range(rows):
                point, later = order[start + row], order[min(start + row + STRIP, len(order) - 1)]
                for ahead in range(0, points.shape[1], 16):  # It loads during the product.
                    vector.prefetch(points, later * points.shape[1] + ahead)
                for axis in range(dimensions):
                    value = points[point, axis]
                    powers[row, axis], powers[row, dimensions + axis] = value, value * value
            multiply(powers[: rows + -rows % 6], matrix, shares)
            likelihood += _posteriors(shares, rows, members, scales)
            _add_shares(powers, shares, scales, members[:gaussians], sums[group])
    return likelihood


@compiled
def _add_shares(
    powers: Floats, shares: Floats, scales: Floats, members: Integers, sums: Floats
) -> None:
    """Add to each Gaussian's sums the powers of its members, weighted by their posteriors."""
    length = powers.shape[1]
    for gaussian, rows in enumerate(members):
        for at in range(0, length if rows else 0, _HELD):
            target, left = gaussian * length + at, rows
            most, rest = vector.load(sums, target, _MOST), vector.load(sums, target + _MOST, _LANES)
            while left:
                row, left = vector.lowest_bit(left), left & left - 1
                posterior = shares[np.uint64(row), gaussian] * scales[np.uint64(row)]
                most += vector.load(powers, row * length + at, _MOST) * posterior
                rest += vector.load(powers, row * length + at + _MOST, _LANES) * posterior
            vector.store(sums, target, most)
            vector.store(sums, target + _MOST, rest)


@compiled
def _by_group(groups: Integers, count: int) -> tuple[Integers, Integers]:
    """A counting sort: the points in the order of their groups, and where each group begins."""
    order, bounds = np.empty(len(groups), np.uint32), np.zeros(count + 2, np.int64)
    for group in groups:
        bounds[group + 2] += 1
    bounds = np.cumsum(bounds)
    for point, group in enumerate(groups):
        order[bounds[group + 1]] = point
        bounds[group + 1] += 1
    return order, bounds


@compiled
def _posteriors(costs: Floats, rows: int, members: Integers, scales: Floats) -> float:
    """Turn the first rows of `costs` into posteriors, each row still to be multiplied by its scale.

    `members` gets, for each Gaussian, a bit for each row that it has a share of. Returns the rows'
    log-likelihood.
    """
    width, zero = costs.shape[1], vector.zeros(costs, _LANES)
    members[:], likelihood, wholes = 0, 0.0, 1.0
    for row in range(rows):
        lowest = zero + np.inf
        for at in range(row * width, (row + 1) * width, _LANES):
            lowest = vector.minimum(lowest, vector.load(costs, at, _LANES))
        scales[row] = vector.least(lowest)
    for row in range(rows):
        least, whole = scales[row], zero
        for at in range(0, width, _LANES):
            gaps = vector.load(costs, row * width + at, _LANES) - least
            bits = vector.load(members, at, _LANES)
            vector.store(
                members, at, vector.where_less(gaps, zero + _NEGLIGIBLE, bits + (1 << row), bits)
            )
            shares = vector.where_less(gaps, zero + _NEGLIGIBLE, _decay(gaps), zero)
            vector.store(costs, row * width + at, shares)
            whole += shares
        total = vector.total(whole)
        scales[row], wholes, likelihood = 1 / total, wholes * total, likelihood - least
    return likelihood + float(np.log(wholes))


@inlined
def _decay(values: Any) -> Any:
    """exp(-values) for values up to `_NEGLIGIBLE`, from the Taylor series of its 16th root."""
    x = values * (-1 / 16)
    root = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(4):
        root = root * root
    return root
