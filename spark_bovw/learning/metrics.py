"""Metrics from true and predicted classes."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask

_Z = 1.96  # Intervals are of 95%.
_EDGES = 1 / (1 + np.exp(-np.linspace(-4, 12, 161)))  # evenly spaced in log-odds
_BANDS = 10


def confusion_of(
    truth: Integers, predicted: Integers, classes: int, counts: Integers | int = 1
) -> Integers:
    """(true classes, predicted classes). Each pair stands for `counts` images."""
    confusion = np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (truth, predicted), counts)
    return confusion


def mean_class_accuracy(truth: Integers, predicted: Integers) -> float:
    """The mean recall of the classes that occur in `truth`."""
    return mean_share(np.bincount(truth, truth == predicted), np.bincount(truth))


def mean_share(right: Array, sizes: Array) -> float:
    return float(np.mean(right[sizes > 0] / sizes[sizes > 0]))


def interval_of(right: Array, sizes: Array) -> tuple[float, float]:
    """Return Agresti and Coull's interval for a mean of shares, which divide its pseudo-counts."""
    right = right[sizes > 0]
    sizes = sizes[sizes > 0]
    imagined = _Z**2 / len(sizes)
    shares = (right + imagined / 2) / (sizes + imagined)
    reach = _Z * np.sqrt(np.sum(shares * (1 - shares) / (sizes + imagined))) / len(sizes)
    return max(float(shares.mean() - reach), 0.0), min(float(shares.mean() + reach), 1.0)


def interval_text(low: float, high: float) -> str:
    return f"95% interval {100 * low:.1f} to {100 * high:.1f}"


@dataclass(frozen=True)
class Accuracy:
    """The share of a random sample that was right. `low` and `high` bound its 95% interval."""

    images: int
    share: float
    low: float
    high: float

    @classmethod
    def of(cls, is_right: Mask) -> "Accuracy":
        low, high = interval_of(np.array([is_right.sum()]), np.array([len(is_right)]))
        return cls(len(is_right), float(is_right.mean()), low, high)

    def __str__(self) -> str:
        return f"{self.share:.2%} ({interval_text(self.low, self.high)}), on {self.images:,} images"


def leads(margins: Floats, labels: Integers) -> tuple[Floats, Integers]:
    """How far each image's own class is ahead of its best rival, and that rival."""
    rows = np.arange(len(labels))
    others = margins.copy()
    others[rows, labels] = -np.inf
    return margins[rows, labels] - others.max(axis=1), others.argmax(axis=1)


@dataclass
class Trade:
    """Test counts, added batch by batch, for the curves of review against error and reliability."""

    steps: Array
    """(classes, steps of probability, 2): the images that were wrong, and right."""
    bands: Array
    """(3, bands): images, the right ones, and the sum of their probabilities."""

    @classmethod
    def of(cls, classes: int) -> "Trade":
        return cls(np.zeros((classes, len(_EDGES) + 1, 2)), np.zeros((3, _BANDS)))

    def add(self, truth: Integers, is_right: Mask, probability: Floats) -> None:
        step = np.searchsorted(_EDGES, probability)
        np.add.at(self.steps, (truth, step, is_right.astype(int)), 1)
        band = np.minimum(probability * _BANDS, _BANDS - 1).astype(int)
        self.bands += [np.bincount(band, each, _BANDS) for each in (None, is_right, probability)]

    def curves(self) -> tuple[Floats, Floats, Floats]:
        """For rising thresholds: the share reviewed, errors among the rest, each class's misses."""
        accepted = self.steps[:, ::-1].cumsum(axis=1)[:, ::-1]
        wrong = accepted[..., 0]
        counts = accepted.sum(axis=(0, 2))
        sizes = np.maximum(accepted[:, :1].sum(axis=2), 1)
        reviewed = 1 - counts / max(counts[0], 1)  # `forget` can leave a run with no test images.
        return reviewed, wrong.sum(axis=0) / np.maximum(counts, 1), wrong / sizes

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each band that has images: their mean probability, the share right, their number."""
        return [(total / n, right / n, int(n)) for n, right, total in self.bands.T if n]
