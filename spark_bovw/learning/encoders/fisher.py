"""Improved Fisher vectors (Perronnin, Sanchez and Mensink).

For a Gaussian of weight w, with z = (x - mean) / sigma: the posterior-weighted sums of z / sqrt(w)
and of (z^2 - 1) / sqrt(2 w). Both follow from the sums of 1, x and x^2.
"""

from typing import Literal

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.base import Bag, Encoder, signed_root
from spark_bovw.learning.encoders.pyramid import Pyramid
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.mixture import moments
from spark_bovw.native.compiler import compiled


class Fisher(Encoder):
    """First and second moments about a Gaussian mixture, with a signed square root."""

    kind: Literal["fisher"] = "fisher"
    learns = "mixture"
    is_histogram = False
    is_signed = True

    def cell_length(self, words: int, dimensions: int) -> int:
        return 2 * words * dimensions

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        by_tile, _ = moments(bag.points, dictionary, bag.tiles, pyramid.tiles)
        sums = pyramid.sum(by_tile)
        gradients = _gradients(
            sums, dictionary["words"], dictionary["variances"], dictionary["priors"]
        )
        return signed_root(gradients.reshape(len(sums), -1))


@compiled
def _gradients(sums: Floats, means: Floats, variances: Floats, priors: Floats) -> Floats:
    dimensions = means.shape[1]
    gradients = np.empty((len(sums), len(means), 2 * dimensions), np.float32)
    for gaussian, prior in enumerate(priors):
        mean, variance = means[gaussian], variances[gaussian]
        by_mean, by_spread = 1 / np.sqrt(variance * prior), 1 / (variance * np.sqrt(prior + prior))
        for cell in range(len(sums)):
            first, second = sums[cell, gaussian], sums[cell, gaussian, dimensions:]
            out = gradients[cell, gaussian]
            more = gradients[cell, gaussian, dimensions:]
            mass = first[-1]
            for axis in range(dimensions):
                centred = first[axis] - mean[axis] * mass
                spread = second[axis] - mean[axis] * (first[axis] + centred) - variance[axis] * mass
                out[axis], more[axis] = centred * by_mean[axis], spread * by_spread[axis]
    return gradients
