import numpy as np
import pytest
from sklearn.decomposition import NMF, LatentDirichletAllocation

from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.topics.lda import Mixtures
from spark_bovw.learning.topics.models import LENGTH, Parts, refined, word_counts
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.queries.topics.shares import STARTS
from spark_bovw.vision.features import Features
from tests.support.partitions import LocalPartitions


def documents(seed, count=400):
    random = np.random.default_rng(seed)
    topics = random.dirichlet([0.2] * 60, 6)
    shares = random.dirichlet([0.3] * 6, count)
    return random.poisson(1000 * shares @ topics).astype("f")


@pytest.mark.parametrize("seed", range(3))
def test_nmf_is_within_two_percent_of_scikit_learns_and_sparser(seed):
    counts = documents(seed)
    peer = NMF(4, max_iter=2000, random_state=0)
    model = Parts.start(counts, 4, seed)
    theirs = peer.fit_transform(counts)
    amounts = model.amounts(counts)
    assert np.linalg.norm(counts - amounts @ model.parts) <= 1.02 * peer.reconstruction_err_
    assert min(amounts.min(), model.parts.min()) >= 0
    assert np.count_nonzero(amounts) < np.count_nonzero(theirs)


@pytest.mark.parametrize("method", STARTS)
def test_sums_from_partitions_improve_a_start_as_the_whole_would(method):
    counts = documents(0) / 100
    start = STARTS[method](counts[:12], 5, 0)
    whole, parts = (refined(start, LocalPartitions(np.split(counts, n))) for n in (1, 4))
    assert whole.statistics(counts)["loss"] < 0.95 * start.statistics(counts)["loss"]
    assert parts.shares(counts)[0] == pytest.approx(whole.shares(counts)[0], abs=0.01)
    assert whole.shares(0 * counts)[0].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [{}, {"sqrt": True, "level_weights": "lazebnik"}, {"pyramid": ("2x2", "3x1"), "tf_idf": True}],
)
def test_counts_are_those_of_the_words_whatever_the_encoding(options):
    random = np.random.default_rng(0)
    words = random.integers(0, 100, (7, 24), np.uint8)
    used = random.integers(7, size=LENGTH)
    channels = {"c": {"descriptor": "d", "words": 7, **options}}
    recipe = Recipe(descriptors={"d": {"kind": "colour_statistics"}}, channels=channels)
    idf = random.uniform(0.5, 2, 7).astype("f") if "tf_idf" in options else None
    books = Codebooks(recipe, {"c": Dictionary(words.astype("f"), idf=idf)})
    encodings = books.encode([{"d": Features(words[used], random.random((LENGTH, 3), "f"))}])
    assert word_counts(books, encodings)[0] == pytest.approx(np.bincount(used), rel=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_lda_explains_the_words_as_well_as_scikit_learns(seed):
    counts = documents(seed)
    peer = LatentDirichletAllocation(6, max_iter=30, random_state=0)
    theirs = peer.fit_transform(counts)
    ours = Mixtures.start(counts, 6, seed)
    assert Mixtures(peer.components_).shares(counts)[0] == pytest.approx(theirs, abs=0.02)
    assert (
        ours.statistics(counts)["loss"]
        <= 1.005 * Mixtures(peer.components_).statistics(counts)["loss"]
    )
