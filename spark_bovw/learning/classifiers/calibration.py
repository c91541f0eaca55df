"""Probabilities from margins, fitted on held-out ones: a softmax, or for tags a sigmoid."""

from typing import NamedTuple

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask
from spark_bovw.learning.classifiers.classifier import ClassifierOptions
from spark_bovw.learning.classifiers.targets import HeldOut

_CANDIDATES = np.geomspace(0.05, 200, 161)
_UNFITTED = 3.0  # about what real data gives; used when no class has an image to spare
_ROUNDS = 5
_STEPS = 30


class Calibration(NamedTuple):
    sharpness: float
    offsets: Floats | None = None
    """Added to each class's margin."""


def probabilities(margins: Floats, sharpness: float) -> Floats:
    powers = np.exp(sharpness * (margins - margins.max(axis=1, keepdims=True)), dtype=np.float64)
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares


def tag_probabilities(margins: Floats, sharpness: float) -> Floats:
    shares: Floats = (1 + np.tanh(sharpness / 2 * margins, dtype=np.float64)) / 2
    return shares


def calibrated(
    held_out: HeldOut, targets: Array, options: ClassifierOptions
) -> tuple[Calibration, HeldOut]:
    """Fit to the held-out images' `targets`. Also return their margins with the offsets added."""
    margins = held_out.margins
    if not len(margins):
        found = Calibration(_UNFITTED)
    elif targets.ndim == 2:
        found = _for_tags(margins, targets)
    elif options.class_weight == "balanced":
        found = _balanced(margins, targets)
    else:
        found = Calibration(fit_sharpness(margins, targets))
    if found.offsets is None:
        return found, held_out
    return found, held_out._replace(margins=margins + found.offsets)


def fit_sharpness(margins: Floats, labels: Integers, weights: Floats | float = 1.0) -> float:
    """Return the maximum-likelihood sharpness. One pseudo-error is added to keep it finite."""
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * margins[np.arange(len(labels)), labels] + doubt * margins.mean(axis=1)
    # The loss is convex, and its slope is the expected margin less the target's.
    low = 0
    high = len(_CANDIDATES) - 1
    while low < high:
        middle = (low + high) // 2
        expected = (probabilities(margins, _CANDIDATES[middle]) * margins).sum(axis=1)
        if np.sum(weights * (expected - target)) < 0:
            low = middle + 1
        else:
            high = middle
    return float(_CANDIDATES[low])


def _balanced(margins: Floats, labels: Integers) -> Calibration:
    """Fit offsets that give each class the same total probability, with classes weighted alike.

    Weights in the SVM's loss do next to nothing, as it can usually fit every training image.
    """
    sizes = np.bincount(labels, minlength=margins.shape[1])
    weights = 1 / sizes[labels]
    offsets = np.zeros(len(sizes), np.float32)
    for _ in range(_ROUNDS):
        sharpness = fit_sharpness(margins + offsets, labels, weights)
        for _ in range(_STEPS):
            claimed = weights @ probabilities(margins + offsets, sharpness)
            offsets -= np.where(sizes > 0, np.log(claimed + 1e-9) / sharpness, 0)
    return Calibration(sharpness, offsets - offsets.mean())


def _for_tags(margins: Floats, tags: Mask) -> Calibration:
    """Fit offsets so that each tag's mean probability matches how often it occurs."""
    offsets = np.zeros(tags.shape[1], np.float32)
    wanted = (tags.sum(axis=0) + 0.5) / (len(tags) + 1)
    for _ in range(_ROUNDS):
        duels = np.column_stack([np.zeros(tags.size, np.float32), (margins + offsets).ravel()])
        sharpness = fit_sharpness(duels, tags.ravel().astype(int))
        for _ in range(_STEPS):
            claimed = tag_probabilities(margins + offsets, sharpness).mean(axis=0)
            claimed = np.clip(claimed, 1e-9, 1 - 1e-9)
            offsets += np.log(wanted / (1 - wanted) * (1 - claimed) / claimed) / sharpness
    return Calibration(sharpness, offsets)
