"""Comparing recipes on a sample of training images, quickly enough to try many.

Kernel ridge regression stands in for the SVM. It ranks recipes much as that does, and one inverse
of the kernel matrix gives every fold's held-out margins, for all classes at once.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.classifiers.targets import as_mask
from spark_bovw.learning.fusion.opa import (
    WeightOptions,
    choose_weights,
    draw_triplets,
    triplet_pairs,
)
from spark_bovw.learning.kernels.base import fuse
from spark_bovw.learning.metrics import mean_class_accuracy

FOLDS = 20
_RIDGE = 0.1  # as a share of the centred kernel's mean diagonal
_SOFTNESS = 0.5  # in deviations of the leads
_TRIPLETS = 20_000
_LEAST_GAIN = 0.003
_STANDARD_ERRORS = 1.0


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    """The mean class accuracy of the held-out images."""
    credits: Floats
    """For each held-out image, from 0 if it was clearly wrong to 1 if it was clearly right.

    They count all classes alike, and vary much less between samples than right and wrong do.
    """
    weights: dict[str, float]

    def beats(self, other: "Outcome") -> bool:
        """Whether it is better by more than the sample's chance, and by enough to matter."""
        gains = self.credits - other.credits
        chance = _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
        return bool(gains.mean() > max(chance, _LEAST_GAIN))


def cross_validate(
    matrices: Mapping[str, Floats], labels: Integers, folds: Integers, seed: int
) -> Outcome:
    """Learn the channels' weights, and hold out each fold. The fold -1 is never held out."""
    weights = _weights(matrices, labels, seed)
    fused = fuse(matrices.items(), weights, (len(labels), len(labels)))
    truth = labels[folds >= 0]
    margins = held_out_margins(fused, labels, folds)[folds >= 0]
    is_own = as_mask(truth, margins.shape[1])
    leads = margins[is_own] - np.where(is_own, -np.inf, margins).max(axis=1)
    sizes = np.bincount(truth)
    balance = len(truth) / np.count_nonzero(sizes) / sizes[truth]
    credits = balance * ndtr(leads / (_SOFTNESS * leads.std() + 1e-12))
    return Outcome(mean_class_accuracy(truth, margins.argmax(axis=1)), credits, weights)


def held_out_margins(kernel: Floats, labels: Integers, folds: Integers) -> Floats:
    """(images, classes): what a fit to all the other folds gives each image."""
    targets = as_mask(labels, int(labels.max()) + 1).astype(float)
    spread = max(kernel.diagonal().mean() - kernel.mean(), 1e-6)
    with_bias = kernel + 1
    inverse = np.linalg.inv(with_bias + _RIDGE * spread * np.eye(len(kernel)))
    coefficients = inverse @ targets
    margins = targets.copy()
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        margins[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], coefficients[rows])
    return margins


def _weights(matrices: Mapping[str, Floats], labels: Integers, seed: int) -> dict[str, float]:
    triplets = draw_triplets(labels, _TRIPLETS, seed, 0)
    left, right = triplet_pairs(triplets).T
    similarities = np.column_stack([matrix[left, right] for matrix in matrices.values()])
    options = WeightOptions(triplets=_TRIPLETS)
    learned = choose_weights(similarities, triplets, np.zeros_like(labels), options)
    return dict(zip(matrices, learned.values.tolist(), strict=True))
