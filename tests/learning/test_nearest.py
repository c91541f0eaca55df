import json
import os
import subprocess
import sys

import numpy as np
import pytest

from spark_bovw.learning.vocabulary.nearest import WordSearch, _halve, nearest_few
from spark_bovw.native.compiler import HAS_AVX2
from tests.references.learning import squared_distances
from tests.support.commands import ROOT


def descriptors(random, count, dimensions):
    values = random.random((count, dimensions)) ** 3
    values *= 512 / np.linalg.norm(values, axis=1, keepdims=True)
    is_blank = random.random(count) <= 0.2
    values[is_blank] = 0
    return np.minimum(values, 255).astype(np.uint8)


def byte_case(seed):
    random = np.random.default_rng(seed)
    dimensions = int(random.choice([6, 36, 59, 128, 384]))
    sizes = random.integers(1, 70, 3)
    words = [descriptors(random, size, dimensions).astype(np.float32) for size in sizes]
    return descriptors(random, int(random.integers(1, 300)), dimensions), words


def check_byte_case(seed):
    points, dictionaries = byte_case(seed)
    expected = [
        squared_distances(points >> 1, _halve(words)).argmin(axis=1) for words in dictionaries
    ]
    assert np.array_equal(WordSearch(dictionaries, on_bytes=True)(points), expected)


@pytest.mark.parametrize("seed", range(20))
def test_bytes_equal_the_literal_search(seed):
    check_byte_case(seed)


@pytest.mark.parametrize(
    ("name", "features", "path"),
    [("generic", "", "portable"), ("core2", "+ssse3", "ssse3"), ("haswell", "+avx2", "avx2")],
)
@pytest.mark.slow
def test_other_cpus_find_the_same_words(name, features, path):
    if features and not HAS_AVX2:
        pytest.skip("this CPU has no AVX2")
    script = """
from spark_bovw.native.compiler import INSTRUCTIONS
from tests.learning import test_encoders, test_kernels, test_nearest
from tests.vision import test_sift, test_smoothing
for seed in range(20):
    test_nearest.check_byte_case(seed)
test_kernels.test_blocks_equal_the_formula("intersection", 1)
test_sift.test_equals_the_literal_reference(3)
test_smoothing.test_equals_scipys(1)
test_nearest.test_nearest_few_come_in_order()
test_encoders.test_fisher_vectors_equal_scikit_images()
print(INSTRUCTIONS)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT)
    assert output.decode().strip() == path


@pytest.mark.slow
def test_the_hot_loops_compile_to_neon(tmp_path):
    chosen = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.support.arm"]
    found = json.loads(subprocess.check_output(command, env=os.environ | chosen, cwd=ROOT))
    expected = {
        "dot": "udot",
        "nearest._search": "mla",
        "nearest._least_few": "fcmgt",
        "intersection._intersect": "umin",
        "sift_scale._stream": "fsqrt",
        "sift_patches.write_patches": "fsqrt",
        "smoothing._filtered": "fmla",
        "mixture._accumulate": "fmla",
        "projection._project": "smull",
        "votes._reconstruct": "fmla",
    }
    assert {name: found[name] for name, each in expected.items() if each not in found[name]} == {}


def test_halving_costs_under_a_thousandth_of_the_distortion():
    random = np.random.default_rng(0)
    points = descriptors(random, 2000, 128)
    words = descriptors(random, 100, 128).astype("f")
    distances = squared_distances(points, words)
    (found,) = WordSearch([words], on_bytes=True)(points)
    assert distances[np.arange(2000), found].sum() < 1.001 * distances.min(axis=1).sum()


@pytest.mark.parametrize("words", [1, 32, 64, 66])
def test_floats_equal_the_literal_search(words):
    random = np.random.default_rng(words)
    points = random.random((3000, 66), np.float32)
    centres = random.random((words, 66), np.float32)
    distances = squared_distances(points, centres)
    (found,) = WordSearch([centres], on_bytes=False)(points)
    assert distances[np.arange(3000), found] == pytest.approx(distances.min(axis=1), rel=1e-5)


def test_nearest_few_come_in_order():
    points, words = np.random.default_rng(0).random((2, 700, 9), np.float32) / 3
    numbers, found = nearest_few(points, words, 4)
    distances = squared_distances(points, words)
    least = pytest.approx(np.sort(distances)[:, :4], abs=1e-4)
    assert np.take_along_axis(distances, numbers.T, axis=1) == least
    assert least == (found + np.square(points).sum(axis=1)).T
