"""Our k-means for vectors in memory, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from spark_bovw.learning.search.centres import distinct_rows, find_centres, nearest_centre


def blobs(seed):
    random = np.random.default_rng(seed)
    middles = 3 * random.standard_normal((20, 16))
    return (middles[random.integers(20, size=900)] + random.standard_normal((900, 16))).astype("f")


@pytest.mark.parametrize(("seed", "count"), [(0, 5), (1, 20), (2, 60)])
def test_the_centres_fit_about_as_well_as_scikit_learns(seed, count):
    points = blobs(seed)
    centres = find_centres(points, count, seed)
    error = np.square(points - centres[nearest_centre(points, centres)]).sum()
    assert error < 1.03 * KMeans(count, n_init=10, random_state=seed).fit(points).inertia_


def test_the_order_of_the_points_changes_nothing():
    points = blobs(3)
    assert (find_centres(points, 7, 0) == find_centres(points[::-1], 7, 0)).all()


def test_there_are_no_more_centres_than_different_points():
    points = np.array([[0, 1], [-0.0, 1], [2, 3], [2, 3]], np.float32)
    assert len(distinct_rows(points)) == 2
    assert sorted(find_centres(points, 3, 0).tolist()) == [[0, 1], [2, 3]]
