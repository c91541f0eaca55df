"""Multi-label classification: each tag's threshold, and a tagger's metrics."""

from collections.abc import Sequence

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Json, Mask
from spark_bovw.learning.metrics import class_figures
from spark_bovw.learning.partitions import Sums

_STEPS, _REACH = 2048, 16.0  # Scores are ranked in so many steps, from minus this to plus this.


def best_thresholds(margins: Floats, truth: Mask) -> Floats:
    """Return each tag's threshold of best F1, halfway between two held-out margins.

    It is 0 for a tag that all the images have, or none.
    """
    thresholds = np.zeros(truth.shape[1], np.float32)
    for tag in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        order = np.argsort(-margins[:, tag], kind="stable")
        found = np.cumsum(truth[order, tag])
        last = (found / (found[-1] + np.arange(1, len(order) + 1)))[:-1].argmax()
        thresholds[tag] = margins[order[last : last + 2], tag].mean()
    return thresholds


def score_counts(truth: Mask, scores: Floats) -> Integers:
    """(tags, steps, 2): the images without and with the tag, from the highest score down."""
    steps = np.clip((_REACH - scores) * (_STEPS / 2 / _REACH), 0, _STEPS - 1).astype(int)
    cells = 2 * (np.arange(truth.shape[1]) * _STEPS + steps) + truth
    return np.bincount(cells.ravel(), minlength=truth.shape[1] * _STEPS * 2).reshape(-1, _STEPS, 2)


def average_precisions(counts: Array) -> Floats:
    """Return each tag's average precision, or NaN for a tag that no image has."""
    precisions = counts[..., 1].cumsum(axis=1) / np.maximum(counts.sum(axis=2).cumsum(axis=1), 1)
    sizes = counts[..., 1].sum(axis=1)
    means: Floats = (precisions * counts[..., 1]).sum(axis=1) / np.where(sizes, sizes, np.nan)
    return means


def tag_sums(truth: Mask, given: Mask, probabilities: Floats) -> Sums:
    """Return the counts for a batch of test images. Batches' counts can be added up."""
    odds = np.maximum(probabilities, 1e-12) / np.maximum(1 - probabilities, 1e-12)
    return {
        "scores": score_counts(truth, np.log(odds)),
        "tags": np.array([each.sum(axis=0) for each in (truth & given, truth, given)]),
        "images": np.array([(truth == given).all(axis=1).sum(), len(truth)]),
    }


def summarise_tags(tags: Sequence[str], repeats: Sequence[Sums]) -> Json:
    """Compute the metrics from each repeat's `tag_sums`. Those of each tag pool all repeats."""
    figures = [_headline(sums) for sums in repeats]
    summary: Json = {"repeats": figures, "classes": list(tags)}
    for name in ("mean_average_precision", "accuracy", "mean_class_accuracy"):
        values = [each[name] for each in figures]
        summary[name] = float(np.mean(values)) if values else None
        summary[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    counts = sum((sums["tags"] for sums in repeats), np.zeros((3, len(tags)), int))
    scores = sum((sums["scores"] for sums in repeats), np.zeros((len(tags), 1, 2), int))
    summary["per_class"] = {
        tag: {"average_precision": None if np.isnan(mean) else float(mean), **class_figures(*own)}
        for tag, mean, own in zip(tags, average_precisions(scores), counts.T, strict=True)
    }
    return summary


def _headline(sums: Sums) -> Json:
    right, actual, _ = sums["tags"]
    tested = max(1, int(np.count_nonzero(actual)))
    return {
        "mean_average_precision": float(np.nansum(average_precisions(sums["scores"])) / tested),
        "accuracy": float(sums["images"][0] / sums["images"][1]),
        "mean_class_accuracy": float((right / np.maximum(actual, 1)).sum() / tested),
    }
