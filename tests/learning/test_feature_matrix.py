"""The matrix's two products, against those of the features written out."""

import numpy as np
import pytest

from spark_bovw.learning.classifiers.feature_map import fit_feature_map
from spark_bovw.learning.classifiers.feature_matrix import LANES, feature_matrix
from spark_bovw.learning.kernels.chi_squared import ChiSquared
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.kernels.products import Hellinger
from spark_bovw.learning.packing import pack


class Raised(Intersection):
    """Unlike ours, this kernel gives features to an empty bin."""

    def term(self, x, y):
        return np.minimum(x, y) + 1


@pytest.mark.parametrize("kernel", [Intersection(), ChiSquared(), Hellinger(), Raised()])
@pytest.mark.parametrize("seed", range(3))
def test_its_products_are_those_of_the_features(kernel, seed):
    random = np.random.default_rng(seed)
    count, length = random.integers(1, 90, 2)
    counts = random.poisson(random.choice([0.1, 3]), (count, length))
    encodings = pack(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    feature_map = fit_feature_map(kernel, encodings)
    features = feature_map(encodings)
    width = LANES * (1 + seed)
    planes = random.standard_normal((features.shape[1], width), np.float32)
    pulls = random.standard_normal((count, width), np.float32)
    margins = np.ones_like(pulls)
    gradient = np.ones_like(planes)

    matrix = feature_matrix(feature_map, encodings)
    matrix.add_margins(planes, margins)
    matrix.add_gradient(pulls, gradient)

    np.testing.assert_allclose(margins, 1 + features @ planes, atol=1e-3)
    np.testing.assert_allclose(gradient, 1 + features.T @ pulls, atol=1e-3)
