import numpy as np
import pytest

from spark_bovw.learning.blocks import split_in_blocks
from spark_bovw.learning.splitting import SplitOptions


@pytest.mark.parametrize("options", [SplitOptions(), SplitOptions(train_per_class=6)], ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_a_whole_part_fits_between_training_and_test(seed, options):
    random = np.random.default_rng(seed)
    points = np.argwhere(random.random((1, 14, 14)) < 0.7).astype(float)
    labels = (points[:, 1] // 5).astype(int)
    must_train = random.random(len(labels)) < 0.02
    trains, tests = split_in_blocks(labels, points, must_train, options, random)
    distances = np.abs(points[trains][:, None] - points[tests]).max(axis=2)
    assert distances.min() >= 2
    assert trains[must_train].all()
    assert set(labels[trains]) == set(labels[tests]) == {0, 1, 2}
