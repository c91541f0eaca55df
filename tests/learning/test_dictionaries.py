import numpy as np
import pytest
from sklearn.cluster import KMeans as TheirKMeans
from sklearn.mixture import GaussianMixture

from spark_bovw.errors import InputError
from spark_bovw.learning.partitions import add, on_grid
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.fitting import DictionaryOptions, learn_dictionaries
from spark_bovw.learning.vocabulary.kmeans import KMeans
from spark_bovw.learning.vocabulary.mixture import moments
from spark_bovw.learning.vocabulary.projection import learn_projection, project
from spark_bovw.vision.features import Features
from tests.references.learning import squared_distances
from tests.support.partitions import LocalPartitions

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.uniform(30, 70, (40, 24))
POINTS = np.clip(RANDOM.normal(CENTRES[RANDOM.integers(0, 40, 8000)], 12), 0, 104).astype(np.uint8)


def learn(points=POINTS, options=None, **channels):
    channels = {name: {"descriptor": "d", "kernel": "linear", **c} for name, c in channels.items()}
    recipe = Recipe(descriptors={"d": {"kind": "colour_statistics"}}, channels=channels)
    shards = [
        {"d": Features(part, np.zeros((len(part), 3), "f"))} for part in np.array_split(points, 4)
    ]
    options = options or DictionaryOptions(batch_size=4000)
    books, rounds = learn_dictionaries(
        recipe, LocalPartitions(shards), {"d": len(points)}, options, 0
    )
    return books.dictionaries, rounds


def distortion(words):
    return squared_distances(POINTS, words).min(axis=1).mean()


def test_distortion_is_within_two_percent_of_lloyds():
    dictionaries, rounds = learn(small={"words": 8}, large={"words": 100})
    for words in (each.words for each in dictionaries.values()):
        theirs = TheirKMeans(len(words), n_init=1, random_state=0).fit(POINTS.astype("f"))
        assert distortion(words) < 1.02 * distortion(theirs.cluster_centers_)
    assert 2 < rounds < 30


def test_statistics_are_sums_counts_and_errors():
    points = POINTS[:300].astype("f")
    words = CENTRES[:5].astype("f")
    distances = squared_distances(points, words)
    members = np.eye(5)[distances.argmin(axis=1)].T
    expected = members @ np.column_stack([points, np.ones(300), distances.min(axis=1)])
    assert KMeans(words).statistics(points) == pytest.approx(expected, rel=1e-5)


def test_a_dead_word_restarts_on_the_data():
    points = POINTS[:300].astype("f")
    state = KMeans(np.array([[50] * 24, [9000] * 24], "f"))
    restarted = state.step(state.statistics(points), points).words[1]
    assert (points == restarted).all(axis=1).any()


def test_snapshots_are_stages_of_one_run():
    dictionaries, _ = learn(**{f"s{n}": {"words": 30, "snapshot": n} for n in (0, 3, 25)})
    first, second, third = (distortion(each.words) for each in dictionaries.values())
    assert first > second > third


@pytest.mark.parametrize("encoder", ["hard", "fisher"])
def test_more_words_than_distinct_points(encoder):
    dictionaries, _ = learn(np.zeros((5, 24), np.uint8), c={"words": 9, "encoder": encoder})
    assert all(
        np.isfinite(part).all() and len(part) == 9 for part in dictionaries["c"].arrays().values()
    )


def test_an_empty_sample_names_the_descriptor():
    with pytest.raises(InputError, match="'d' found nothing"):
        learn(POINTS[:0], c={})


def mean_log_likelihood(points, mixture):
    _, total = moments(points, mixture, np.zeros(len(points), np.int32), 1)
    return total / len(points)


def test_the_mixture_is_as_likely_as_scikit_learns():
    points = POINTS / np.float32(512)
    theirs = GaussianMixture(8, covariance_type="diag", random_state=0).fit(points)
    same = Dictionary(
        *(p.astype("f") for p in (theirs.means_, theirs.covariances_, theirs.weights_))
    )
    assert mean_log_likelihood(points, same) == pytest.approx(theirs.score(points), abs=1e-3)
    dictionaries, _ = learn(c={"words": 8, "encoder": "fisher"})
    ours = dictionaries["c"]
    assert mean_log_likelihood(points, ours) > theirs.score(points) - 0.25


@pytest.mark.parametrize("whiten", [False, True])
def test_pca_keeps_the_leading_variances(whiten):
    leading = np.linalg.eigvalsh(np.cov(POINTS.T))[::-1][:6]
    expected = np.full(6, 1 / 6) if whiten else leading / leading.sum()
    projected = project(POINTS, learn_projection(POINTS, 6, whiten=whiten))
    assert np.cov(projected.T) == pytest.approx(np.diag(expected), abs=1e-3)


def test_totals_do_not_depend_on_their_order():
    a, b, c = (on_grid({0: RANDOM.normal(size=500) * scale}) for scale in (1e-3, 1, 1e6))
    assert np.array_equal(add(add(a, b), c)[0], add(a, add(c, b))[0])


@pytest.mark.parametrize("seed", range(6))
def test_projection_equals_the_matrix_product(seed):
    random = np.random.default_rng(seed)
    count, depth, columns = random.integers(1, (150, 130, 90))
    values = random.integers(0, 45, (count, depth)).astype(np.uint8 if seed % 2 else np.float32)
    matrix = random.normal(size=(depth + 1, columns)).astype(np.float32)
    expected = values @ matrix[:-1].astype(float) + matrix[-1]
    assert project(values, matrix) == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())
