"""Metrics from true and predicted classes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Json, Mask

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
    return _mean_share(np.bincount(truth, truth == predicted), np.bincount(truth))


def accuracies(confusions: Sequence[Integers]) -> Json:
    """Return both accuracies, with deviations and intervals, from the repeats' confusions."""
    strata = {
        "accuracy": [(c.trace()[None], c.sum()[None]) for c in confusions],
        "mean_class_accuracy": [(c.diagonal(), c.sum(axis=1)) for c in confusions],
    }
    figures = {name: [_mean_share(*each) for each in counts] for name, counts in strata.items()}
    summary: Json = {}
    for name, values in figures.items():
        summary[name] = float(np.mean(values)) if values else None
        summary[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        # Repeats test the same images again, so they count as one test set of their mean size.
        summary[f"{name}_interval"] = _interval(*np.mean(strata[name], axis=0)) if values else None
    summary["repeats"] = [
        dict(zip(figures, row, strict=True)) for row in zip(*figures.values(), strict=True)
    ]
    return summary


def summarise(classes: Sequence[str], confusions: Sequence[Integers]) -> Json:
    """`accuracies`, and the figures of each class, which pool all repeats."""
    summary = accuracies(confusions)
    confusion = sum(confusions, np.zeros((len(classes), len(classes)), np.int64))
    counts = zip(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
    summary["classes"] = list(classes)
    summary["per_class"] = {n: class_figures(*own) for n, own in zip(classes, counts, strict=True)}
    summary["confusion_matrix"] = confusion.tolist()
    return summary


def class_figures(right: int, actual: int, claimed: int) -> Json:
    return {
        "precision": _ratio(right, claimed),
        "recall": _ratio(right, actual),
        "f1": _ratio(2 * right, actual + claimed),
        "support": int(actual),
    }


def decision_figures(counts: Iterable[tuple[str, str, str | None, int]]) -> Json | None:
    """Count the decisions, from rows of (true label, predicted label, decision, count)."""
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    accepted_as: Counter[str] = Counter()
    for truth, label, decision, count in counts:
        if decision:
            classes[truth][decision] += count
        if decision == "accept":
            classes[truth]["wrong"] += count * (label != truth)
            accepted_as[label] += count

    def figures(counts: Counter[str]) -> Json:
        return {key: counts[key] for key in ("accept", "review", "unknown", "wrong")}

    if not classes:
        return None
    each = {name: figures(classes[name]) for name in sorted(classes)}
    return figures(sum(classes.values(), Counter())) | {
        "per_class": each,
        "accepted_as": dict(sorted(accepted_as.items())),
    }


def _mean_share(right: Array, sizes: Array) -> float:
    return float(np.mean(right[sizes > 0] / sizes[sizes > 0]))


def _interval(right: Array, sizes: Array) -> list[float]:
    """Return Agresti and Coull's interval for a mean of shares, which divide its pseudo-counts."""
    right, sizes = right[sizes > 0], sizes[sizes > 0]
    imagined = _Z**2 / len(sizes)
    shares = (right + imagined / 2) / (sizes + imagined)
    reach = _Z * np.sqrt(np.sum(shares * (1 - shares) / (sizes + imagined))) / len(sizes)
    return [max(float(shares.mean() - reach), 0.0), min(float(shares.mean() + reach), 1.0)]


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def leads(margins: Floats, labels: Integers) -> tuple[Floats, Integers]:
    """How far each image's own class is ahead of its best rival, and that rival."""
    rows, others = np.arange(len(labels)), margins.copy()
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
