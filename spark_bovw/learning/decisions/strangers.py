"""Estimating the share of an archive that fits no class, and the novelty limit for `unknown`.

Such images are called *strangers*. A few held-out images cannot locate the 99th percentile of
novelty, and that is the wrong limit anyway where most images are strangers. So the share and the
limit are estimated from the archive's unlabelled images: if there were no strangers, three in four
would score under the held-out images' upper quartile.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.decisions.novelty import Novelty

SAMPLE_IMAGES = 2048
FEWEST_IMAGES = 100
_LEAST_SHARE = 0.3  # A smaller one may be chance, or how picked images differ from usual ones.
_FEWEST_HELD_OUT = 6


@dataclass(frozen=True)
class Strangers:
    share: Floats
    limit: Floats
    """The novelty that best separates strangers from the rest. Both fields hold a single number."""

    @classmethod
    def among(cls, scores: Floats, novelty: Novelty) -> "Strangers | None":
        """Estimate from unlabelled images' `Novelty.scored`. Return None if strangers are few."""
        known = novelty.scores[1:-1]
        if len(known) < _FEWEST_HELD_OUT or len(scores) < FEWEST_IMAGES:
            return None
        usual = NormalDist(known.mean(), max(known.std(), 1e-3) * (1 + 1 / len(known)) ** 0.5)
        scores = np.sort(scores)
        quartile = usual.inv_cdf(0.75)
        share = 1 - (scores <= quartile).mean() / 0.75
        if share < _LEAST_SHARE:
            return None
        # The familiar images under each score, less the strangers under it.
        familiar = (1 - share) * np.array([usual.cdf(score) for score in scores])
        gains = 2 * familiar - np.arange(1, len(scores) + 1) / len(scores)
        limit = novelty.ranked(max(scores[gains.argmax()], quartile))
        return cls(np.array(share).round(4), np.array(limit).round(4))
