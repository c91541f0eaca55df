"""What fusion is worth: each channel's accuracy alone, and with equal and learned weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.classifiers.classifier import ClassifierOptions
from spark_bovw.learning.classifiers.exact_svm import fit
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.metrics import mean_class_accuracy


def compare_channels(
    similarities: Mapping[str, Floats],
    labels: Integers,
    weights: Mapping[str, float],
    c: float,
    options: ClassifierOptions,
) -> dict[str, Any]:
    """Each channel is (training and then test images, training images), as are the labels."""
    labels = np.unique(labels, return_inverse=True)[1]

    def accuracy(kernel: Floats) -> float:
        count = kernel.shape[1]
        dual = fit(kernel[:count].astype(float), labels[:count], c, options)
        return mean_class_accuracy(labels[count:], dual.margins(kernel[count:]).argmax(axis=1))

    shape = next(iter(similarities.values())).shape
    equal = dict.fromkeys(weights, 1 / len(weights))
    return {
        "alone": {name: accuracy(values) for name, values in similarities.items()},
        "equal": accuracy(fuse(similarities.items(), equal, shape)),
        "learned": accuracy(fuse(similarities.items(), weights, shape)),
    }
