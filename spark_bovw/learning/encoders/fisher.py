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


class Fisher(Encoder):
    """First and second moments about a Gaussian mixture, with a signed square root."""

    kind: Literal["fisher"] = "fisher"
    learns = "mixture"
    is_histogram = False
    is_signed = True

    def cell_length(self, words: int, dimensions: int) -> int:
        return 2 * words * dimensions

    def pool(self, bag: Bag, dictionary: Dictionary, pyramid: Pyramid) -> Floats:
        sums = pyramid.sum(moments(bag.points, dictionary, bag.tiles, pyramid.tiles)[0])
        means, variances = dictionary["words"], dictionary["variances"]
        priors = dictionary["priors"][:, None]
        (first, second), mass = np.dsplit(sums[..., :-1], 2), sums[..., -1:]
        centred = first - means * mass
        spread = second - means * (first + centred) - variances * mass
        parts = [centred / np.sqrt(variances * priors), spread / (variances * np.sqrt(2 * priors))]
        return signed_root(np.concatenate(parts, axis=2).reshape(len(sums), -1))
