"""How much of an archive is like no class, and where `unknown` should then begin.

A few held-out images cannot place a limit that only 1% of their like exceed, and such a limit is
the wrong one where most images are strangers. The archive's unlabelled images show both: if they
were all of the classes, three in four would score under the held-out images' upper quartile.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.decisions.novelty import Novelty

SAMPLE_IMAGES, FEWEST_IMAGES = 2048, 100
_LEAST_SHARE = (
    0.3  # A smaller one may be chance, or the difference between picked and usual images.
)
_FEWEST_HELD_OUT = 6


@dataclass(frozen=True)
class Strangers:
    share: Floats
    limit: Floats
    """The novelty that best parts them from the classes. Both are arrays of one number."""

    @classmethod
    def among(cls, scores: Floats, novelty: Novelty) -> "Strangers | None":
        """From unlabelled images' `Novelty.scored`. None where strangers are few."""
        if len(known := novelty.scores[1:-1]) < _FEWEST_HELD_OUT or len(scores) < FEWEST_IMAGES:
            return None
        usual = NormalDist(known.mean(), max(known.std(), 1e-3) * (1 + 1 / len(known)) ** 0.5)
        scores, quartile = np.sort(scores), usual.inv_cdf(0.75)
        if (share := 1 - (scores <= quartile).mean() / 0.75) < _LEAST_SHARE:
            return None
        # The familiar images under each score, less the strangers under it.
        familiar = (1 - share) * np.array([*map(usual.cdf, scores)])
        gains = 2 * familiar - np.arange(1, len(scores) + 1) / len(scores)
        limit = novelty.ranked(max(scores[gains.argmax()], quartile))
        return cls(np.array(share).round(4), np.array(limit).round(4))
