import numpy as np
import pytest
from sklearn.linear_model import Ridge

from spark_bovw.learning.light_model import LightModel, Pool
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search.byte_vectors import ByteVectors

seeds = pytest.mark.parametrize("seed", range(3))


def vectors(random, count):
    return at_unit_length(random.normal(size=(count, 16)).astype(np.float32))


@seeds
def test_the_model_is_ridge_regression_with_large_classes_weighted_down(seed):
    random = np.random.default_rng(seed)
    points = vectors(random, 60)
    labels = np.repeat([0, 1, 2], [40, 15, 5])
    weights = np.sqrt(20 / np.bincount(labels))[labels]
    theirs = Ridge(alpha=1).fit(points, np.eye(3)[labels], weights).predict(points)
    assert LightModel.fit(points, labels).margins(points) == pytest.approx(theirs, abs=1e-4)


@seeds
def test_the_picks_are_those_of_the_literal_greedy_search(seed):
    random = np.random.default_rng(seed)
    points = vectors(random, 150)
    taken = vectors(random, 4)
    doubts = random.random(150, np.float32)
    is_free = random.random(150) < 0.8

    def coverage(rows):
        labelled = np.vstack([taken, points[rows]])
        return doubts @ np.exp(points @ labelled.T - 1).max(axis=1)

    literal = []
    for _ in range(10):
        free = [row for row in np.flatnonzero(is_free) if row not in literal]
        literal.append(max(free, key=lambda row: coverage([*literal, row])))
    assert Pool(points).picks(taken, doubts, is_free, 10).tolist() == literal


@seeds
def test_byte_vectors_give_nearly_the_exact_similarities(seed):
    points = vectors(np.random.default_rng(seed), 50)
    points[7] = 0
    stored = ByteVectors.empty(50, 16)
    stored.put(0, points[:20])
    stored.put(20, points[20:])
    assert stored[:] == pytest.approx(points, abs=0.004)
    assert stored.similarities(points[0]) == pytest.approx(points @ points[0], abs=0.01)
