"""The images to label next: those that would teach the model most, and a random sample."""

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Integers, Mask
from spark_bovw.learning.light_model import Pool
from spark_bovw.learning.search.byte_vectors import ByteVectors
from spark_bovw.queries.labelling.label_set import NO_LABEL
from spark_bovw.queries.labelling.suggestions import Suggester

_POOL = 3000
_OFFERS_FROM_A_POOL = 240
_SAMPLE_SHARE = 0.1
_FIRST_LABELS = 20  # Before so many there is no model worth measuring.


class Offers:
    def __init__(self, vectors: ByteVectors, seed: int) -> None:
        self.sample: set[int] = set()
        """The rows that were offered as part of the random sample."""
        self._vectors = vectors
        self._random = generator(seed, "offers")
        self._pool_rows: Integers = np.empty(0, np.int64)
        self._pool = Pool(vectors[self._pool_rows])
        self._offered = 0
        self._offered_at_renewal = 0

    def next(
        self, suggester: Suggester, shown: Integers, among: Mask | None, count: int
    ) -> list[int]:
        """Only images `among` those of a filter are offered, and they are no random sample."""
        is_free = suggester.labels.numbers == NO_LABEL
        waiting = shown[is_free[shown]]
        is_free[waiting] = False
        sample = [] if among is not None else self._sampled(suggester, waiting, is_free, count)
        is_free[list(self.sample)] = False
        if among is not None:
            is_free &= among
        self._renew_pool(is_free, count)
        taken = self._vectors[np.concatenate([suggester.fitted_rows, waiting])]
        doubts = suggester.doubts(self._pool.vectors)
        picks = self._pool.picks(taken, doubts, is_free[self._pool_rows], count - len(sample))
        self._offered += len(picks)
        return [*sample, *self._pool_rows[picks].tolist()]

    def _sampled(
        self, suggester: Suggester, waiting: Integers, is_free: Mask, count: int
    ) -> list[int]:
        """Those that got no answer come again first, so that easy ones cannot replace them."""
        labels = suggester.labels
        unanswered = [row for row in sorted(self.sample) if is_free[row]]
        if len(labels.training) < _FIRST_LABELS or suggester.source is None:
            return unanswered[:count]
        # Labels that the archive came with call for no sample.
        own = min(len(labels.training), self._offered + len(labels.sample) / _SAMPLE_SHARE)
        due = int(_SAMPLE_SHARE * (own + len(labels.sample) + count))
        held = len(labels.sample) + len(unanswered) + len(self.sample.intersection(waiting))
        free = np.setdiff1d(np.flatnonzero(is_free), unanswered, assume_unique=True)
        wanted = np.clip(due - held, 0, min(len(free), -(-count // 4)))
        drawn = self._random.choice(free, wanted, replace=False).tolist()
        self.sample.update(drawn)
        return [*unanswered, *drawn][:count]

    def _renew_pool(self, is_free: Mask, count: int) -> None:
        """A pool is a random part of the free images, and gives way to another when it is worn."""
        left = int(is_free[self._pool_rows].sum())
        possible = min(int(is_free.sum()), _POOL)
        is_worn = self._offered >= self._offered_at_renewal + _OFFERS_FROM_A_POOL
        if left >= max(min(count, possible), possible // 2) and not is_worn:
            return
        drawn = self._random.choice(np.flatnonzero(is_free), possible, replace=False)
        self._offered_at_renewal = self._offered
        self._pool_rows = np.sort(drawn)
        self._pool = Pool(self._vectors[self._pool_rows])
