"""Sparse coding: the codes a, and the words D of unit length, that minimise

    |x - a D|^2 / 2 + penalty |a|_1

Codes are exact, by an active set in the manner of Lee, Battle, Raina and Ng. Words are updated from
the sums of a'a and a'x alone (Mairal, Bach, Ponce and Sapiro), so executors return only those.
"""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.kmeans import MEMORY
from spark_bovw.native.compiler import compiled, inlined

MAX_SPARSE_WORDS = 4096  # The sums grow with its square.
_MOST_ACTIVE = 48  # words in one code
_TILE = 256  # points at a time, so that their products stay in the L2 cache
_SLACK = 1e-4
_RIDGE = 1e-6
_SWEEPS = 3


def sparse_codes(
    points: Floats, words: Floats, gram: Floats, penalty: float
) -> tuple[Integers, Floats]:
    """Each point's words and their coefficients, padded with zeros. `gram` is words by words."""
    numbers = np.zeros((len(points), _MOST_ACTIVE), np.int32)
    values = np.zeros(numbers.shape, np.float32)
    for start in range(0, len(points), _TILE):
        rows = slice(start, start + _TILE)
        _solve(points[rows] @ words.T, gram, penalty, numbers[rows], values[rows])
    return numbers, values


@dataclass(frozen=True)
class SparseCoder:
    """The state between rounds."""

    words: Floats
    penalty: float
    remembered: Floats | float = 0.0

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.words)

    def statistics(self, points: Array) -> Floats:
        """For each word: its rows of a'a and a'x. Last, the number of points and their loss."""
        gram = self.words @ self.words.T
        numbers, values = sparse_codes(points, self.words, gram, self.penalty)
        sums = np.zeros((len(gram), len(gram) + points.shape[1] + 2))
        _accumulate(points, numbers, values, sums)
        squares, products = np.hsplit(sums[:, :-2], [len(gram)])
        error = np.square(points).sum() - 2 * np.vdot(products, self.words) + np.vdot(squares, gram)
        sums[0, -2:] = len(points), error / 2 + self.penalty * np.abs(values).sum()
        return sums

    @staticmethod
    def loss(statistics: Floats) -> float:
        """Return the logarithm of the mean loss, so that its changes are relative."""
        return float(np.log(max(statistics[0, -1], 1e-12) / max(statistics[0, -2], 1)))

    def step(self, statistics: Floats, spare: Array) -> "SparseCoder":
        """Update the words by block coordinate descent. Unused words restart at `spare` points."""
        sums = MEMORY * self.remembered + statistics[:, :-2]
        squares, products = np.hsplit(sums, [len(sums)])
        words = self.words.astype(float)
        is_used = squares.diagonal() > 1e-6
        for word in np.tile(np.flatnonzero(is_used), _SWEEPS):
            words[word] += (products[word] - squares[word] @ words) / squares[word, word]
            words[word] /= max(np.linalg.norm(words[word]), 1e-12)
        words[~is_used] = spare[np.linspace(0, len(spare) - 1, (~is_used).sum(), dtype=int)]
        return SparseCoder(at_unit_length(words).astype(np.float32), self.penalty, sums)


@compiled
def _solve(products: Floats, gram: Floats, penalty: float, numbers: Array, values: Floats) -> None:
    code, signs, goal = np.empty(_MOST_ACTIVE), np.empty(_MOST_ACTIVE), np.empty(_MOST_ACTIVE)
    factor, pull = np.empty((_MOST_ACTIVE, _MOST_ACTIVE)), np.empty(len(gram), np.float32)
    for row in range(len(products)):
        active, size = numbers[row], 0
        for _ in range(4 * _MOST_ACTIVE):
            word = _strongest(products[row], gram, active, code, size, pull)
            if abs(pull[word]) <= penalty + _SLACK or size == _MOST_ACTIVE:
                break
            active[size], code[size], signs[size] = word, 0.0, np.sign(pull[word])
            size += 1
            while size:
                for i in range(size):
                    goal[i] = products[row, active[i]] - penalty * signs[i]
                _solve_in_place(gram, active, size, factor, goal)
                # Towards the goal, but only until a coefficient would change its sign.
                share, leaving = 1.0, -1
                for i in range(size):
                    if goal[i] * signs[i] < 0 and code[i] / (code[i] - goal[i]) < share:
                        share, leaving = code[i] / (code[i] - goal[i]), i
                for i in range(size):
                    code[i] += share * (goal[i] - code[i])
                if leaving < 0:
                    break
                size -= 1
                active[leaving], code[leaving] = active[size], code[size]
                signs[leaving] = signs[size]
        for i in range(size):
            values[row, i] = code[i]


@inlined
def _strongest(
    products: Floats, gram: Floats, active: Array, code: Floats, size: int, pull: Floats
) -> int:
    """Fill `pull` with each inactive word's product with the residual. Return argmax |pull|."""
    for word in range(len(pull)):
        pull[word] = products[word]
    for i in range(size):
        weight, overlaps = np.float32(code[i]), gram[active[i]]
        for word in range(len(pull)):
            pull[word] -= weight * overlaps[word]
    for i in range(size):
        pull[active[i]] = 0
    # A float's bits order as its size does. With the place in their last twelve, one maximum of
    # integers finds both, and that vectorises.
    bits, best = pull.view(np.int32), np.int32(0)
    for word in range(len(pull)):
        best = max(best, np.int32((bits[word] & 0x7FFFF000) | word))
    return int(best & 0xFFF)


@inlined
def _solve_in_place(gram: Floats, active: Array, size: int, factor: Floats, side: Floats) -> None:
    """Solve the active words' part of `gram` for `side` in place, by Cholesky's method."""
    for i in range(size):
        for j in range(i + 1):
            rest = np.float64(gram[active[i], active[j]])
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(max(rest, _RIDGE)) if i == j else rest / factor[j, j]
        for k in range(i):
            side[i] -= factor[i, k] * side[k]
        side[i] /= factor[i, i]
    for i in range(size - 1, -1, -1):
        for k in range(i + 1, size):
            side[i] -= factor[k, i] * side[k]
        side[i] /= factor[i, i]


@compiled
def _accumulate(points: Floats, numbers: Array, values: Floats, sums: Floats) -> None:
    for row in range(len(points)):
        size = np.count_nonzero(values[row])
        for i in range(size):
            total, value = sums[numbers[row, i]], values[row, i]
            for j in range(size):
                total[numbers[row, j]] += value * values[row, j]
            for axis in range(points.shape[1]):
                total[len(sums) + axis] += value * points[row, axis]
