"""An image's mirrored and turned forms."""

import numpy as np
import pytest
from PIL import Image

from spark_bovw.vision.colour import ColourHistogram, ColourStatistics
from spark_bovw.vision.forms import FORMS
from spark_bovw.vision.hog import Hog
from spark_bovw.vision.keypoints import Orb
from spark_bovw.vision.lbp import Lbp
from spark_bovw.vision.prepare import Preparation
from spark_bovw.vision.sift import DenseSift
from spark_bovw.vision.symmetry import describe_forms
from tests.support.pictures import image_of, photos

# Their grids fit an image of 64 by 40 pixels exactly, so that each form has the same patches.
DENSE = {
    "sift": DenseSift(bin_sizes=(3,), step=3),
    "opponent": DenseSift(bin_sizes=(5,), step=4, opponent=True),
    "hog": Hog(),
    "even hog": Hog(orientations=8),
    "lbp": Lbp(),
    "histogram": ColourHistogram(),
    "statistics": ColourStatistics(cell_size=4, block_cells=3),
}


def noisy(size):
    """Noise leaves few gradients on the edge between two bins."""
    pixels = np.asarray(image_of(photos()[1]).resize(size))
    return (0.6 * pixels + np.random.default_rng(0).uniform(0, 100, pixels.shape)).astype(np.uint8)


def in_form(pixels, form):
    return Image.fromarray(np.ascontiguousarray(form.of_grid(pixels)))


def by_place(values, frames):
    order = np.lexsort(frames[:, :2].round(4).T)
    return values[order].astype(float), frames[order]


@pytest.mark.parametrize("name", DENSE)
def test_the_pooled_descriptors_are_those_of_each_forms_own_pixels(name):
    pixels = noisy((64, 40))
    preparation = Preparation(symmetry="all")
    pooled = describe_forms(preparation, {name: DENSE[name]}, Image.fromarray(pixels))[name]
    parts = [DENSE[name].describe(preparation.picture(in_form(pixels, f))) for f in FORMS["all"]]
    assert len(pooled) == sum(map(len, parts))
    values = pooled.values / np.linalg.norm(pooled.values, axis=1, keepdims=True)
    for part in parts:
        literal = part.values / np.linalg.norm(part.values, axis=1, keepdims=True)
        is_there = np.abs(part.frames[:, None] - pooled.frames).max(axis=2) < 1e-5
        cosines = np.where(is_there, literal @ values.T, 0).max(axis=1)
        # HOG has no gradient across the border, which puts those pixels on a bin's edge.
        assert np.median(cosines) > (0.97 if "hog" in name else 0.999)


@pytest.mark.parametrize("symmetry", ["mirror", "all"])
def test_every_form_of_an_image_gets_the_same_descriptors(symmetry):
    pixels = noisy((211, 150))
    descriptors = DENSE | {"orb": Orb(), "window": Hog(window=(32, 32))}
    preparation = Preparation(symmetry=symmetry)
    first, *others = (
        describe_forms(preparation, descriptors, in_form(pixels, form)) for form in FORMS[symmetry]
    )
    for other in others:
        for name, features in first.items():
            assert len(features)
            assert np.array_equal(other[name].values, features.values)
            assert np.array_equal(other[name].frames, features.frames)


def test_dense_patches_stay_as_many_and_keep_their_places_in_the_image():
    image = Image.fromarray(noisy((301, 250)))
    sift = DENSE["sift"]
    plain = sift.describe(Preparation().picture(image))
    pooled = describe_forms(Preparation(symmetry="all"), {"sift": sift}, image)["sift"]
    assert len(pooled) == len(plain)
    _, places = by_place(pooled.values, pooled.places)
    _, expected = by_place(plain.values, plain.frames)
    assert places == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("form", FORMS["all"])
def test_a_patch_is_traced_back_to_where_the_image_shows_it(form):
    pixels = np.zeros((40, 64, 3), np.uint8)
    pixels[8:16, 40:48] = 255
    image = in_form(pixels, form)
    cells = {"cells": ColourStatistics(block_cells=1)}
    pooled = describe_forms(Preparation(symmetry="all"), cells, image)["cells"]
    bright = pooled.places[pooled.values[:, 0] > 0]
    assert len(bright) == 8
    for x, y, side in bright:
        assert image.getpixel((int(x * image.width), int(y * image.height))) == (255, 255, 255)
        assert side * image.width == pytest.approx(8)
