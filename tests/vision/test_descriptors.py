from typing import get_args

import numpy as np
import pytest
from skimage import feature

from spark_bovw.vision.colour import ColourHistogram, ColourStatistics
from spark_bovw.vision.descriptors import AnyDescriptor
from spark_bovw.vision.features import BYTE_NORM, Picture
from spark_bovw.vision.hog import Hog
from spark_bovw.vision.keypoints import Orb
from spark_bovw.vision.lbp import Lbp, patterns
from spark_bovw.vision.network import Network
from spark_bovw.vision.prepare import Preparation
from tests.support.images import stripes

RANDOM = np.random.default_rng(0)
WINDOW = RANDOM.random((128, 64)).astype(np.float32)
COLOUR = RANDOM.random((16, 16, 3)).astype(np.float32)


@pytest.mark.parametrize("kind", [each for each in get_args(AnyDescriptor) if each is not Network])
@pytest.mark.parametrize("size", [(1, 1), (300, 2), (17, 33), (120, 100)])
@pytest.mark.parametrize("colour", [False, True])
def test_every_descriptor_keeps_the_contract(kind, size, colour):
    descriptor = kind()
    picture = Preparation().picture(stripes(1, 0, size, colour))
    features = descriptor.describe(picture)
    assert features.values.shape == (len(features.frames), descriptor.dimensions)
    assert features.values.dtype == np.uint8
    assert np.all(np.linalg.norm(features.values.astype(float), axis=1) <= BYTE_NORM)
    assert np.all((features.frames[:, :2] >= 0) & (features.frames[:, :2] <= 1))
    assert len(features) or size != (120, 100)


@pytest.mark.parametrize(("stride", "length"), [(1, 3780), (2, 1152)])
def test_whole_window_hog_has_the_published_length(stride, length):
    hog = Hog(window=(64, 128), block_stride=stride)
    assert hog.describe(Picture(WINDOW[:50])).values.shape == (1, length) == (1, hog.dimensions)


@pytest.mark.parametrize("gamma", [False, True])
def test_hog_equals_scikit_image(gamma):
    expected = feature.hog(WINDOW, cells_per_block=(2, 2), transform_sqrt=gamma)
    whole = Hog(window=(64, 128), gamma=gamma).compute(Picture(WINDOW))[0]
    assert np.abs(whole[0] - expected).mean() < 1e-5
    local = Hog(gamma=gamma).compute(Picture(WINDOW))[0]
    assert np.abs(local.ravel() - 512 * expected).mean() < 0.6


def test_hog_caps_each_vote():
    cells = Hog(max_magnitude=0.001).measure(Picture(WINDOW))
    assert cells.sum(axis=2)[1:-1, 1:-1] == pytest.approx(0.001, rel=0.02)


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_lbp_equals_scikit_image(radius):
    pixels = RANDOM.integers(0, 256, (40, 50), np.uint8)
    inner = np.s_[radius:-radius, radius:-radius]
    expected = feature.local_binary_pattern(pixels, 8, radius)
    assert np.mean(patterns(pixels / np.float32(255), radius)[inner] == expected[inner]) > 0.999


def test_lbp_histograms_equal_scikit_images_but_for_the_order_of_bins():
    pixels = RANDOM.integers(0, 256, (48, 48), np.uint8)
    codes = feature.local_binary_pattern(pixels, 8, 1, "nri_uniform").astype(int)
    centre = Lbp(cell_size=16).measure(Picture(pixels / np.float32(255)))[1, 1]
    assert sorted(256 * centre) == sorted(np.bincount(codes[16:32, 16:32].ravel(), minlength=59))


def test_colour_histogram_equals_a_count():
    counts = np.histogramdd(COLOUR.reshape(-1, 3), 4, [(0, 1)] * 3)[0].ravel()
    found, _ = ColourHistogram(cell_size=16, block_cells=1).compute(Picture(COLOUR[..., 0], COLOUR))
    assert np.abs(found[0] - 255 * np.sqrt(counts / 256)).max() <= 1


def test_colour_statistics_equal_means_and_deviations():
    red, green, blue = np.moveaxis(COLOUR, 2, 0)
    planes = [red, (red - green) / 2 + 0.5, (red + green - 2 * blue) / 4 + 0.5]
    found = ColourStatistics(cell_size=16).measure(Picture(red.copy(), COLOUR))[0, 0]
    assert found == pytest.approx([v for p in planes for v in (p.mean(), 2 * p.std())], abs=1e-4)


@pytest.mark.parametrize("kind", [ColourHistogram, ColourStatistics])
def test_a_grey_image_is_described_as_its_colour_twin(kind):
    grey = stripes(1, 0)
    prepare = Preparation().picture
    twins = (kind().describe(prepare(image)).values for image in (grey, grey.convert("RGB")))
    assert np.array_equal(*twins)


def test_orb_distances_are_hamming_distances():
    bits = np.array([[0b1011] + [0] * 31, [0b0110] + [0] * 30 + [1]], np.uint8)
    first, second = Orb().pack(bits).astype(int)
    assert np.square(first - second).sum() == 4 * 32**2
