import numpy as np
import pytest

from spark_bovw.config.loading import load_settings
from spark_bovw.vision.features import BYTE_NORM, Picture
from spark_bovw.vision.sift import DenseSift
from spark_bovw.vision.smoothing import blur
from tests.references.sift import dense_sift


def fading_noise(random, shape):
    """Strong at the right and faint at the left, so that the contrast floor matters."""
    return (0.5 + random.uniform(-0.5, 0.5, shape) * np.linspace(0, 1, shape[1]) ** 3).astype("f")


@pytest.mark.parametrize("seed", range(10))
def test_equals_the_literal_reference(seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(1, 7))
    step = int(random.integers(2, 8))
    root = bool(seed % 2)
    damp = bool(seed // 2 % 2)
    plane = fading_noise(random, 3 * size + random.integers(1, (16, 120)))
    sift = DenseSift(bin_sizes=[size], step=step, root=root, faint="damp" if damp else "zero")
    expected = dense_sift(plane, size, step, root=root, floor=0.02, damp=damp)
    found = sift.compute(Picture(plane))[0]
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).max() <= 2


def test_scales_are_blurred_and_share_their_centres():
    plane = fading_noise(np.random.default_rng(0), (40, 46))
    values, frames = DenseSift(bin_sizes=[4, 8], step=5, blur=0.25).compute(Picture(plane))
    expected = [
        dense_sift(blur(plane, size / 4), size, 5, margin, root=True, floor=0.02, damp=True)
        for size, margin in ((4, 6), (8, 0))
    ]
    assert np.abs(values.astype(int) - np.vstack(expected)).max() <= 2
    small, large = ({tuple(f[:2]) for f in frames if f[2] == side} for side in (16, 32))
    assert large
    assert large <= small


def test_opponent_colour_sees_an_edge_that_grey_cannot():
    colour = np.zeros((20, 20, 3), np.float32)
    colour[:, :10, 0] = colour[:, 10:, 1] = 1
    values, _ = DenseSift(opponent=True).compute(Picture(np.full((20, 20), 0.5, "f"), colour))
    intensity, red_green, yellow_blue = np.hsplit(values, 3)
    assert red_green.any(axis=1).all()
    assert not intensity.any()
    assert not yellow_blue.any()
    assert np.linalg.norm(values.astype(float), axis=1).max() <= BYTE_NORM


def test_background_patches_can_be_dropped():
    plane = np.zeros((30, 90), np.float32)
    plane[:, 60:] = np.random.default_rng(0).random((30, 30))
    kept = DenseSift(drop_below=0.005).describe(Picture(plane))
    assert 0 < len(kept) < len(DenseSift().describe(Picture(plane))) / 2
    assert kept.frames[:, 0].min() > 0.5


@pytest.mark.parametrize("preset", ["default", "accurate"])
def test_a_preset_has_a_scale_that_sees_a_faint_image_as_it_sees_a_strong_one(preset):
    strong = np.random.default_rng(0).random((64, 64), np.float32)
    gaps = [
        np.abs(each.compute(Picture(strong))[0] - 1.0 * each.compute(Picture(strong / 10))[0]).max()
        for each in load_settings(preset).descriptors.values()
        if each.kind == "sift"
    ]
    assert min(gaps) <= 1 < max(gaps)
