"""An image's shares of LDA's topics, by variational inference (Hoffman, Blei and Bach)."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.topics.models import as_shares

_STEPS, _SETTLED = 100, 1e-2


@dataclass(frozen=True)
class Mixtures:
    words: Floats
    """(topics, words): exp E[log p]."""

    @classmethod
    def of(cls, concentrations: Floats) -> "Mixtures":
        return cls(_expected(concentrations).astype(np.float32))

    def shares(self, rows: Floats) -> tuple[Floats, Floats]:
        prior = np.float32(1 / len(self.words))
        amounts: Floats = np.ones((len(rows), len(self.words)), np.float32)
        for _ in range(_STEPS):
            earlier, expected = amounts, _expected(amounts)
            amounts = prior + expected * ((rows / (expected @ self.words + 1e-30)) @ self.words.T)
            if np.abs(amounts - earlier).mean() < _SETTLED:
                break
        shares = as_shares(amounts)
        return shares, shares.max(axis=1)


def _expected(concentrations: Floats) -> Floats:
    """exp E[log p], under each row's Dirichlet distribution."""
    from scipy.special import digamma  # It takes a moment, and no other method needs it.

    logs = digamma(concentrations) - digamma(concentrations.sum(axis=1, keepdims=True))
    expected: Floats = np.exp(logs)
    return expected
