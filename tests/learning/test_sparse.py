import numpy as np
import pytest
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode

from spark_bovw.learning.encoders.base import Bag
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.encoders.sparse import Sparse
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.sparse import SparseCoder, sparse_codes
from tests.references import learning as literal


def directions(seed, count, offset=0.0):
    """An offset makes them alike, as SIFT's words are."""
    return at_unit_length(np.random.default_rng(seed).normal(offset, 1, (count, 24)).astype("f"))


def ours(points, words, penalty):
    numbers, values = sparse_codes(points, words, words @ words.T, penalty)
    codes = np.zeros((len(points), len(words)))
    np.add.at(codes, (np.arange(len(points))[:, None], numbers), values)
    return codes


def theirs(points, words, penalty):
    return sparse_encode(
        points.astype(float),
        words.astype(float),
        algorithm="lasso_cd",
        alpha=penalty,
        max_iter=50_000,
    )


def loss(points, words, codes, penalty):
    return np.square(points - codes @ words).sum() / 2 + penalty * np.abs(codes).sum()


@pytest.mark.parametrize(("penalty", "offset"), [(0.04, 0), (0.15, 0), (0.05, 2), (0.3, 2)])
def test_codes_equal_scikit_learns(penalty, offset):
    points = directions(0, 300, offset)
    words = directions(1, 70, offset)
    points[0] = 0
    assert ours(points, words, penalty) == pytest.approx(theirs(points, words, penalty), abs=0.02)
    losses = [loss(points, words, each(points, words, penalty), penalty) for each in (ours, theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_repeated_words_cost_nothing():
    points = directions(0, 50)
    words = directions(1, 10)
    twice = np.vstack([words, words])
    expected = loss(points, words, ours(points, words, 0.1), 0.1)
    assert loss(points, twice, ours(points, twice, 0.1), 0.1) == pytest.approx(expected, rel=1e-5)


def test_the_dictionary_is_as_good_as_scikit_learns():
    random = np.random.default_rng(0)
    mixes = random.normal(size=(2000, 16))
    mixes[random.random((2000, 16)) >= 0.15] = 0
    points = at_unit_length(mixes @ directions(2, 16)).astype("f")
    coder = SparseCoder(directions(3, 20), 0.1)
    for _ in range(30):
        coder = coder.step(coder.statistics(points), points)
    peer = MiniBatchDictionaryLearning(20, alpha=0.1, max_iter=5, random_state=0).fit(points)
    losses = [loss(points, w, ours(points, w, 0.1), 0.1) for w in (coder.words, peer.components_)]
    assert losses[0] <= 1.02 * losses[1]
    assert np.exp(coder.loss(coder.statistics(points))) == pytest.approx(losses[0] / 2000, rel=1e-4)
    assert np.linalg.norm(coder.words, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("count", [0, 60])
def test_a_cell_holds_each_words_largest_coefficient(count):
    points = directions(0, 60)
    words = directions(1, 30)
    grids = ("1x1", "2x2")
    frames = np.random.default_rng(0).random((60, 3), "f")
    pyramid = pyramid_of(grids)
    expected = literal.pool(np.abs(theirs(points, words, 0.15)), frames, grids, np.maximum)
    if count == 0:
        expected = np.zeros_like(expected)
    bag = Bag(points[:count], pyramid.locate(frames[:count]), None)
    found = Sparse().pool(bag, Dictionary(words), pyramid)
    assert found == pytest.approx(expected, abs=2e-3)
