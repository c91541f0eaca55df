"""The quick cross-validation by which `auto` compares recipes."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from spark_bovw.learning import trials
from spark_bovw.learning.packing import at_unit_length

LABELS = np.arange(120) % 4
FOLDS = np.arange(120) // 4 % 5


def kernel(signal, seed):
    points = np.random.default_rng(seed).normal(size=(len(LABELS), 30))
    points[np.arange(len(LABELS)), LABELS] += signal
    points = at_unit_length(points)
    return points @ points.T


def test_held_out_margins_equal_those_of_fitting_without_each_fold():
    matrix = kernel(2, 0)
    margins = trials.held_out_margins(matrix, LABELS, FOLDS)
    ridge = trials._RIDGE * (matrix.diagonal().mean() - matrix.mean())
    for fold in range(5):
        seen = fold != FOLDS
        model = KernelRidge(alpha=ridge, kernel="precomputed")
        model.fit(1 + matrix[np.ix_(seen, seen)], np.eye(4)[LABELS[seen]])
        assert margins[~seen] == pytest.approx(model.predict(1 + matrix[np.ix_(~seen, seen)]))


def test_only_a_clearly_better_recipe_wins_and_noise_gets_no_weight():
    def outcome(**matrices):
        return trials.cross_validate(matrices, LABELS, FOLDS, seed=0)

    weak = outcome(only=kernel(1.5, 0))
    strong = outcome(good=kernel(4, 1), noise=np.eye(len(LABELS)))
    assert strong.beats(weak)
    assert not weak.beats(strong)
    assert not weak.beats(weak)
    assert strong.weights == {"good": 1, "noise": 0}
