import numpy as np
import pytest

from spark_bovw.config.loading import load_settings
from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import at_unit_length, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.whole_images import with_image_statistics
from spark_bovw.vision.features import Features
from tests.support.partitions import LocalPartitions


def encodings(images, pooling):
    channel = {"descriptor": "d", "pyramid": ["1x1"], "kernel": "linear", "standardise": True}
    channel["encoder"] = {"kind": "direct", "pooling": pooling}
    descriptors = {"d": {"kind": "colour_statistics", "block_cells": 1}}
    recipe = Recipe.model_validate({"descriptors": descriptors, "channels": {"c": channel}})
    described = [{"d": Features(each, np.zeros((len(each), 3), "f"))} for each in images]
    partitions = LocalPartitions([described[::2], described[1::2]])
    codebooks = with_image_statistics(Codebooks(recipe, {"c": Dictionary()}), partitions)
    return unpack(codebooks.encode(described)["c"])


@pytest.mark.parametrize(("pooling", "literal"), [("average", np.mean), ("deviation", np.std)])
def test_each_value_is_standardised_over_the_images(pooling, literal):
    images = np.random.default_rng(0).normal(1, np.arange(4, 10) / 10, (200, 9, 6)).astype("f")
    pooled = at_unit_length(literal(images, axis=1))
    expected = at_unit_length((pooled - pooled.mean(axis=0)) / pooled.std(axis=0))
    assert encodings(images, pooling) == pytest.approx(expected, abs=0.02)


def test_a_single_image_still_has_an_encoding():
    (encoding,) = encodings(np.random.default_rng(0).random((1, 9, 6), "f"), "average")
    assert np.linalg.norm(encoding) == pytest.approx(1, abs=0.01)


def test_a_histogram_kernel_cannot_take_it():
    with pytest.raises(InputError, match="standardise makes negative values"):
        load_settings("fast", {"channels.fine.standardise": True})
