import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from spark_bovw.vision.smoothing import blur


@pytest.mark.parametrize("seed", range(12))
def test_equals_scipys(seed):
    random = np.random.default_rng(seed)
    side_limit = 4 if seed == 0 else 150
    sigma_limit = 20 if seed % 2 else 2
    plane = random.random(random.integers(1, side_limit, 2), np.float32)
    sigma = random.uniform(0.1, sigma_limit)
    expected = gaussian_filter(plane, sigma, mode="nearest", radius=int(np.ceil(4 * sigma)))
    assert np.allclose(blur(plane, sigma), expected, atol=1e-5)


def test_a_flat_plane_stays_exactly_flat():
    assert np.ptp(blur(np.full((40, 131), 0.37, np.float32), 1.5)) == 0
