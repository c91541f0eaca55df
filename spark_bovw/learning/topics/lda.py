"""Latent Dirichlet allocation, by variational inference (Hoffman, Blei and Bach)."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats
from spark_bovw.learning.partitions import Sums
from spark_bovw.learning.search.centres import find_centres
from spark_bovw.learning.topics.models import as_shares

_STEPS = 100
_SETTLED = 1e-2
_START_ROUNDS = 40
_BATCH_IMAGES = 256
_FORGETTING = 0.51


@dataclass(frozen=True)
class Mixtures:
    concentrations: Floats
    """(topics, words): each topic's Dirichlet distribution over the words."""

    @classmethod
    def start(cls, sample: Floats, count: int, seed: int) -> "Mixtures":
        """Initialise from k-means centres, and then take online steps on small batches."""
        centres = np.square(find_centres(np.sqrt(sample), count, seed))
        model = cls(1 + centres * len(sample) / count)
        draws = generator(seed, "lda")
        for number in range(_START_ROUNDS):
            batch = sample[draws.permutation(len(sample))[:_BATCH_IMAGES]]
            counts = model.statistics(batch)["counts"] * len(sample) / len(batch)
            rate = (2 + number) ** -_FORGETTING
            aim = model.step({"counts": counts})
            model = cls((1 - rate) * model.concentrations + rate * aim.concentrations)
        return model

    def statistics(self, rows: Floats) -> Sums:
        """How often each topic is expected to have given each word."""
        words = self._words
        expected = _expected(self._amounts(rows, words))
        chances = expected @ words + 1e-30
        loss = -(rows * np.log(chances)).sum(dtype=np.float64)
        return {"counts": expected.T @ (rows / chances) * words, "loss": loss}

    def step(self, sums: Sums) -> "Mixtures":
        return Mixtures(self._prior + sums["counts"])

    def shares(self, rows: Floats) -> tuple[Floats, Floats]:
        shares = as_shares(self._amounts(rows, self._words))
        return shares, shares.max(axis=1)

    @property
    def _prior(self) -> np.float32:
        return np.float32(1 / len(self.concentrations))

    @property
    def _words(self) -> Floats:
        return _expected(self.concentrations).astype(np.float32)

    def _amounts(self, rows: Floats, words: Floats) -> Floats:
        """(images, topics): each image's Dirichlet distribution over the topics."""
        amounts: Floats = np.ones((len(rows), len(words)), np.float32)
        for _ in range(_STEPS):
            earlier = amounts
            expected = _expected(amounts)
            amounts = self._prior + expected * ((rows / (expected @ words + 1e-30)) @ words.T)
            if np.abs(amounts - earlier).mean() < _SETTLED:
                break
        return amounts


def _expected(concentrations: Floats) -> Floats:
    """exp E[log p], under each row's Dirichlet distribution."""
    from scipy.special import digamma  # It takes a moment, and no other method needs it.

    logs = digamma(concentrations) - digamma(concentrations.sum(axis=1, keepdims=True))
    expected: Floats = np.exp(logs)
    return expected
