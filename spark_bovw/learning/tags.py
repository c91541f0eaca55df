"""Multi-label classification: each tag's threshold, and its average precision."""

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask

_STEPS = 2048  # Scores are ranked in so many steps,
_REACH = 16.0  # from minus this to plus this.


def best_thresholds(margins: Floats, truth: Mask) -> Floats:
    """Return each tag's threshold of best F1, halfway between two held-out margins.

    It is 0 for a tag that all the images have, or none.
    """
    thresholds = np.zeros(truth.shape[1], np.float32)
    for tag in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
        order = np.argsort(-margins[:, tag], kind="stable")
        found = np.cumsum(truth[order, tag])
        half_f1 = found / (found[-1] + np.arange(1, len(order) + 1))
        last = half_f1[:-1].argmax()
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
