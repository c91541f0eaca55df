"""What a solver learns: a class for each image, or for tags a mask of (images, tags)."""

from typing import NamedTuple

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.tags import average_precisions, score_counts


class HeldOut(NamedTuple):
    rows: Integers
    """The row numbers of the training images that were held out."""
    margins: Floats
    """Those images' margins, from a model that was trained without them."""
    gains: Floats | None = None
    """How much higher each top margin is expected to be under the model of all the images."""


def as_mask(targets: Array, classes: int) -> Mask:
    mask: Mask = targets if targets.ndim == 2 else targets[:, None] == np.arange(classes)
    return mask


def class_count(targets: Array) -> int:
    return targets.shape[1] if targets.ndim == 2 else int(targets.max()) + 1


def merit(targets: Array, margins: Floats) -> float:
    """Score a choice of C: mean class accuracy, or for tags the sum of average precisions."""
    if not len(targets):
        return 0.0
    if targets.ndim == 1:
        return mean_class_accuracy(targets, margins.argmax(axis=1))
    return float(np.nansum(average_precisions(score_counts(targets, 4 * margins))))
