import numpy as np
import pytest
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from spark_bovw.learning.channel import Channel
from spark_bovw.learning.encoders.base import Bag, signed_root
from spark_bovw.learning.encoders.direct import Direct
from spark_bovw.learning.encoders.fisher import Fisher
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.whole_images import with_image_statistics
from spark_bovw.vision.features import Features
from tests.references import learning as literal
from tests.support.partitions import LocalPartitions

GRIDS = ("1x1", "2x2", "3x1")


def codebooks(dictionary, **channel):
    channels = {"c": {"descriptor": "d", "words": len(dictionary.words), **channel}}
    recipe = Recipe(descriptors={"d": {"kind": "colour_statistics"}}, channels=channels)
    return Codebooks(recipe, {"c": dictionary})


def features(seed, count=80):
    random = np.random.default_rng(seed)
    return Features(random.integers(0, 100, (count, 24), np.uint8), random.random((count, 3), "f"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("encoder", "code", "combine", "after"),
    [
        ("hard", literal.hard, np.add, np.asarray),
        ({"kind": "hard", "pooling": "max"}, literal.hard, np.maximum, np.asarray),
        ("soft", literal.soft, np.add, np.asarray),
        ({"kind": "soft", "pooling": "max"}, literal.soft, np.maximum, np.asarray),
        ("llc", literal.llc, np.maximum, np.asarray),
        ({"kind": "llc", "pooling": "average"}, literal.llc, np.add, lambda x: np.maximum(x, 0)),
        ("vlad", literal.vlad, np.add, signed_root),
    ],
)
def test_pooling_equals_the_literal_reference(encoder, code, combine, after, seed):
    image = features(seed)
    points = np.hstack([image.values / 512, 0.3 * (image.frames[:, :2] - 0.5)]).astype("f")
    words = points[:11] + np.random.default_rng(seed).normal(0, 0.02, (11, 26)).astype("f")
    books = codebooks(Dictionary(words), encoder=encoder, kernel="linear", pyramid=GRIDS, xy=0.3)
    codes = np.array([code(point, words) for point in points])
    expected = after(literal.pool(codes, image.frames, GRIDS, combine))
    assert dict(books.pool({"d": image}))["c"] == pytest.approx(expected, abs=2e-3)


def test_fisher_vectors_equal_scikit_images():
    points = np.random.default_rng(0).normal(size=(600, 5)).astype("f")
    mixture = GaussianMixture(4, covariance_type="diag", random_state=0).fit(points[:300])
    parts = (mixture.means_, mixture.covariances_, mixture.weights_)
    bag = Bag(points[300:] + 0.3, np.zeros(300, np.int32), None)
    (ours,) = Fisher().pool(bag, Dictionary(*(p.astype("f") for p in parts)), pyramid_of(("1x1",)))
    first, second = np.hsplit((ours * np.abs(ours) / 300).reshape(4, 10), 2)
    # Theirs starts with terms for the weights, and has the opposite sign in the second moments.
    theirs = fisher_vector(bag.points, mixture)[4:].reshape(2, 4, 5)
    assert first == pytest.approx(theirs[0], abs=1e-3)
    assert second == pytest.approx(-theirs[1], abs=1e-3)


@pytest.mark.parametrize("encoder", ["hard", "soft", "llc", "vlad", "fisher", "direct"])
def test_an_image_with_no_descriptors_encodes_as_zeros(encoder):
    words = features(0, 4).values / np.float32(512)
    dictionary = Dictionary(words, np.ones_like(words), np.full(4, 0.25, "f"))
    books = codebooks(dictionary, encoder=encoder, kernel="linear")
    encoded = unpack(books.encode([{"d": features(0, 0)}, {"d": features(1)}])["c"])
    assert np.linalg.norm(encoded, axis=1) == pytest.approx([0, 1], abs=0.01)


@pytest.mark.parametrize(
    ("scheme", "levels"),
    [("equal", (1, 1, 1)), ("lazebnik", (0.25, 0.25, 0.5)), ("per_cell", (1, 1 / 4, 1 / 16))],
)
@pytest.mark.parametrize("sqrt", [False, True])
def test_level_weights_and_normalisation(scheme, levels, sqrt):
    cells = np.random.default_rng(0).random((21, 3), np.float32)
    expected = cells / cells.sum(axis=1, keepdims=True) if scheme == "per_cell" else cells
    expected = (expected * np.repeat(levels, [1, 4, 16])[:, None]).ravel() ** (0.5 if sqrt else 1)
    found = Channel(descriptor="d", level_weights=scheme, sqrt=sqrt).finish(cells, Dictionary())
    assert found == pytest.approx(expected / expected.sum(), rel=1e-5)


def test_tf_idf_weighs_words_by_their_rarity():
    words = np.array([[0] * 24, [50] * 24, [100] * 24], np.uint8)
    images = [{"d": Features(words[:n], np.zeros((n, 3), "f"))} for n in (1, 2, 2, 3)]
    plain = codebooks(Dictionary(words.astype("f")), tf_idf=True, pyramid=["1x1"])
    books = with_image_statistics(plain, LocalPartitions([images[:1], images[1:]]))
    idf = np.log([4 / 4, 4 / 3, 4 / 1])
    assert unpack(books.encode(images)["c"])[3] == pytest.approx(idf / idf.sum(), rel=0.005)


def test_direct_max_keeps_each_values_largest_and_an_empty_cell_is_zero():
    bag = Bag(np.array([[-1, 2], [-3, 5], [4, 0]], "f"), np.array([0, 0, 1]), None)
    cells = Direct(pooling="max").pool(bag, Dictionary(), pyramid_of(("1x1", "1x3")))
    assert cells.tolist() == [[4, 5], [-1, 5], [4, 0], [0, 0]]
