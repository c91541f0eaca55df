"""Mini-batch k-means, split so that whoever holds the data returns only sums."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import WordSearch
from spark_bovw.native.compiler import compiled

# The share of earlier batches' sums that is kept. Batches are large, and the assignments behind
# old sums go stale, so forgetting converges in far fewer rounds than a running mean.
MEMORY = 0.3
_POINTS_PER_WORD = 20  # for k-means++


@dataclass(frozen=True)
class KMeans:
    """The state between rounds."""

    words: Floats
    remembered: Floats | float = 0.0

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.words)

    def statistics(self, points: Array) -> Floats:
        """For each word: the sum of its points, their number, and their squared distances."""
        sums = np.zeros((len(self.words), points.shape[1] + 2))
        _accumulate(points, self._assign(points), self.words, sums)
        return sums

    @staticmethod
    def loss(statistics: Floats) -> float:
        """The logarithm of the mean squared distance, so that its changes are relative."""
        return float(np.log(statistics[:, -1].sum() / max(statistics[:, -2].sum(), 1) + 1e-12))

    def step(self, statistics: Floats, spare: Array) -> "KMeans":
        """Move each word to its mean. Unused words restart at the worst-fitted `spare` points."""
        sums = MEMORY * self.remembered + statistics[:, :-1]
        alive = sums[:, -1] >= 0.5
        words = self.words.copy()
        words[alive] = sums[alive, :-1] / sums[alive, -1:]
        if not alive.all():
            errors = np.square(spare - self.words[self._assign(spare)]).sum(axis=1)
            worst = np.argsort(-errors, kind="stable")
            words[~alive] = spare[np.resize(worst, (~alive).sum())]
            sums[~alive] = 0
        return KMeans(words, sums)

    def _assign(self, points: Array) -> Integers:
        nearest: Integers = WordSearch([self.words], on_bytes=points.dtype == np.uint8)(points)[0]
        return nearest


def kmeans_plus_plus(points: Array, count: int, random: np.random.Generator) -> KMeans:
    """Draw each word with probability proportional to its squared distance from those so far."""
    chosen = random.permutation(len(points))[: max(2000, _POINTS_PER_WORD * count)]
    candidates = points[chosen].astype(np.float32)
    squares = np.einsum("ij,ij->i", candidates, candidates)
    words = np.empty((count, points.shape[1]), np.float32)
    distances = np.full(len(candidates), np.inf)
    pick = 0
    for word in words:
        word[:] = candidates[pick]
        distances = np.clip(squares - 2 * (candidates @ word) + squares[pick], 0, distances)
        cumulated = np.cumsum(distances)
        pick = int(np.searchsorted(cumulated, random.random() * cumulated[-1]))
    return KMeans(words)


@compiled
def _accumulate(points: Array, nearest: Integers, words: Floats, sums: Floats) -> None:
    for row in range(len(points)):
        point, word, total = points[row], words[nearest[row]], sums[nearest[row]]
        distance = np.float32(0)
        for axis in range(len(point)):
            total[axis] += point[axis]
            distance += (np.float32(point[axis]) - word[axis]) ** 2
        total[-2] += 1
        total[-1] += distance
