"""What a threshold on `probability` would trade, and how far probabilities can be believed."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask

_EDGES = 1 / (1 + np.exp(-np.linspace(-4, 12, 161)))  # even in the odds
_BANDS = 10


@dataclass
class Trade:
    """Counts of test images, to which any number of batches is added."""

    steps: Array
    """(classes, steps of probability, 2): the images that were wrong, and right."""
    bands: Array
    """(3, bands): images, the right ones, and the sum of their probabilities."""

    @classmethod
    def of(cls, classes: int) -> "Trade":
        return cls(np.zeros((classes, len(_EDGES) + 1, 2)), np.zeros((3, _BANDS)))

    def add(self, truth: Integers, is_right: Mask, probability: Floats) -> None:
        np.add.at(
            self.steps, (truth, np.searchsorted(_EDGES, probability), is_right.astype(int)), 1
        )
        band = np.minimum(probability * _BANDS, _BANDS - 1).astype(int)
        self.bands += [np.bincount(band, each, _BANDS) for each in (None, is_right, probability)]

    def curves(self) -> tuple[Floats, Floats, Floats]:
        """For rising thresholds: the share reviewed, errors among the rest, each class's misses."""
        accepted = self.steps[:, ::-1].cumsum(axis=1)[:, ::-1]
        wrong, counts = accepted[..., 0], accepted.sum(axis=(0, 2))
        sizes = np.maximum(accepted[:, :1].sum(axis=2), 1)
        return 1 - counts / counts[0], wrong.sum(axis=0) / np.maximum(counts, 1), wrong / sizes

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each band that has images: their mean probability, the share right, their number."""
        return [(total / n, right / n, int(n)) for n, right, total in self.bands.T if n]
