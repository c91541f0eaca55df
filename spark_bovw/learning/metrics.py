"""Figures from true and predicted class numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spark_bovw.common.arrays import Integers


def mean_class_accuracy(truth: Integers, predicted: Integers) -> float:
    """The mean recall of the classes that occur in `truth`."""
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, truth == predicted)[sizes > 0] / sizes[sizes > 0]))


def summarise(
    classes: Sequence[str], repeats: Sequence[tuple[Integers, Integers]]
) -> dict[str, Any]:
    """Means and deviations over the repeats. Per-class figures and confusion pool all repeats."""
    figures = {
        "accuracy": [float(np.mean(truth == predicted)) for truth, predicted in repeats],
        "mean_class_accuracy": [mean_class_accuracy(*repeat) for repeat in repeats],
    }
    summary: dict[str, Any] = {}
    for name, values in figures.items():
        summary[name] = float(np.mean(values)) if values else None
        summary[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    summary["repeats"] = [
        dict(zip(figures, row, strict=True)) for row in zip(*figures.values(), strict=True)
    ]
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    for repeat in repeats:
        np.add.at(confusion, repeat, 1)
    counts = zip(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0), strict=True)
    summary["classes"] = list(classes)
    summary["per_class"] = {
        name: {
            "precision": _ratio(right, claimed),
            "recall": _ratio(right, actual),
            "f1": _ratio(2 * right, actual + claimed),
            "support": int(actual),
        }
        for name, (right, actual, claimed) in zip(classes, counts, strict=True)
    }
    summary["confusion_matrix"] = confusion.tolist()
    return summary


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
