from typing import get_args

import numpy as np
import pytest

from spark_bovw.learning.classifiers.feature_map import fit_feature_map
from spark_bovw.learning.kernels import AnyKernel
from spark_bovw.learning.packing import pack, unpack
from tests.references.learning import KERNELS

BY_KIND = {kernel().kind: kernel() for kernel in get_args(AnyKernel)}


def histograms(random, count, length, norm):
    values = random.random((count, length))
    values[random.random((count, length)) >= 0.6] = 0
    values[:, 0] += 0.01
    return pack(values / np.linalg.norm(values, norm, axis=1, keepdims=True))


@pytest.mark.parametrize("kind", BY_KIND)
@pytest.mark.parametrize("seed", range(5))
def test_blocks_equal_the_formula(kind, seed):
    random = np.random.default_rng(seed)
    kernel = BY_KIND[kind]
    length, most = (17_000, 4) if seed == 0 else (int(random.integers(1, 200)), 14)
    sides = [histograms(random, random.integers(1, most), length, kernel.norm) for _ in range(2)]
    expected = np.array([[KERNELS[kind](x, y) for y in unpack(sides[1])] for x in unpack(sides[0])])
    rows, columns = map(kernel.prepare, sides)
    assert kernel.block(rows, columns) == pytest.approx(expected, abs=3e-4)
    left, right = np.nonzero(random.random(expected.shape) < 0.5)
    assert kernel.pairs(rows, columns, left, right) == pytest.approx(
        expected[left, right], abs=3e-4
    )


@pytest.mark.parametrize("length", [2049, 16_384, 16_385])
def test_intersections_add_up_over_slices_and_panels(length):
    random = np.random.default_rng(length)
    kernel = BY_KIND["intersection"]
    columns = histograms(random, 131, length, 1)
    columns[0] = pack(np.eye(1, length)[0])  # All of its sum falls into one slice.
    expected = [np.minimum(row, unpack(columns)).sum(axis=1) for row in unpack(columns[:7])]
    found = kernel.block(kernel.prepare(columns[:7]), kernel.prepare(columns))
    assert found == pytest.approx(np.array(expected), abs=0.004)


@pytest.mark.parametrize("kind", BY_KIND)
def test_every_kernel_is_on_the_common_scale(kind):
    kernel = BY_KIND[kind]
    rows = kernel.prepare(histograms(np.random.default_rng(0), 9, 6300, kernel.norm))
    gram = kernel.block(rows, rows)
    assert gram.diagonal() == pytest.approx(1, abs=0.005)
    assert np.linalg.eigvalsh(gram).min() > 0


@pytest.mark.parametrize("kind", ["intersection", "chi_squared", "hellinger", "linear"])
def test_feature_maps_give_the_kernel_between_different_images(kind):
    kernel = BY_KIND[kind]
    sample, other = np.split(histograms(np.random.default_rng(0), 120, 500, kernel.norm), 2)
    expand = fit_feature_map(kernel, sample)
    expected = kernel.block(kernel.prepare(other), kernel.prepare(sample))
    assert expand(other) @ expand(sample).T == pytest.approx(expected, abs=0.015)


def test_packing_keeps_each_value_to_a_part_in_256():
    values = np.random.default_rng(0).normal(size=1000).astype("f") * np.logspace(-9, 3, 1000)
    assert unpack(pack(values)) == pytest.approx(values, rel=1 / 256, abs=0)
