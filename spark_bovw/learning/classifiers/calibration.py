"""Probabilities from margins: a softmax whose one parameter is fitted on held-out margins."""

import numpy as np

from spark_bovw.common.types import Floats, Integers

_CANDIDATES = np.geomspace(0.05, 200, 161)
_UNFITTED = 3.0  # about what real data gives; used when no class has an image to spare


def probabilities(margins: Floats, sharpness: float) -> Floats:
    powers = np.exp(sharpness * (margins - margins.max(axis=1, keepdims=True)), dtype=np.float64)
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares


def fit_sharpness(margins: Floats, labels: Integers) -> float:
    """The most likely sharpness, given one imagined mistake so that it stays finite."""
    if not len(labels):
        return _UNFITTED
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * margins[np.arange(len(labels)), labels] + doubt * margins.mean(axis=1)
    # The loss is convex, and its slope is the expected margin less the target's.
    low, high = 0, len(_CANDIDATES) - 1
    while low < high:
        middle = (low + high) // 2
        expected = (probabilities(margins, _CANDIDATES[middle]) * margins).sum()
        low, high = (middle + 1, high) if expected < target.sum() else (low, middle)
    return float(_CANDIDATES[low])
