import numpy as np
import pytest

from benchmarks.support import in_memory
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.fusion.opa import (
    WeightOptions,
    choose_weights,
    draw_triplets,
    learn_weights,
)
from tests.references.learning import opa


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("method", "c"), [("plain", 1), ("stabilised", 0.02)])
def test_equals_the_literal_reference(method, c, seed):
    differences = np.random.default_rng(seed).normal([0.1, 0.02, 0], [0.1, 0.03, 0.2], (500, 3))
    differences[::7] = 0
    learned = learn_weights(differences, WeightOptions(method=method), c)
    assert learned.values == pytest.approx(opa(differences, c, stabilised=method != "plain"))
    assert np.array_equal(learned.path[-1], learned.values)


def test_a_channel_that_never_varies_gets_nothing():
    differences = np.random.default_rng(0).normal(0.1, 0.1, (100, 2)) * [1, 0]
    assert learn_weights(differences, WeightOptions(), 0.1).values.tolist() == [1, 0]
    assert learn_weights(differences * 0, WeightOptions(), 0.1).values.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("seed", range(3))
def test_a_channel_at_chance_changes_nothing(seed):
    differences = np.random.default_rng(seed).normal([0.1, 0.05, 0], 0.1, (50_000, 3))
    with_it, without = (learn_weights(differences[:, :n], WeightOptions(), 1e-4) for n in (3, 2))
    assert with_it.values == pytest.approx([*without.values, 0])


@pytest.mark.parametrize("seed", range(5))
def test_triplets_follow_the_rule(seed):
    labels = np.append(np.random.default_rng(seed).integers(0, 4, 30), 9)
    anchors, positives, negatives = draw_triplets(labels, 5000, seed, 0).T
    assert np.all((labels[anchors] == labels[positives]) & (anchors != positives))
    assert np.all(labels[anchors] != labels[negatives])
    assert set(negatives) == set(range(31))


def test_cross_validation_picks_the_aggressiveness_that_orders_most_triplets():
    labels = np.arange(60) % 3
    triplets = draw_triplets(labels, 3000, 0, 0)
    differences = np.random.default_rng(0).normal([0.1, 0.01], 0.1, (3000, 2))
    similarities = np.vstack([differences, np.zeros_like(differences)])
    options = WeightOptions(aggressiveness=[1e-9, 1e-2])
    chosen = choose_weights(similarities, triplets, np.arange(60) // 20, options)
    assert chosen.aggressiveness == 1e-2


@pytest.mark.slow
def test_a_useless_channel_gets_under_a_tenth(data):
    folders = sorted(folder for folder in (data / "scene15").iterdir() if folder.is_dir())
    images = [file.read_bytes() for folder in folders for file in sorted(folder.iterdir())[:30]]
    settings = load_settings("default", {"extract.sample_size": 30_000})
    encodings = in_memory.encode(in_memory.fit_codebooks(settings, images), images)
    donor = next(iter(settings.channels))
    encodings["useless"] = np.random.default_rng(0).permutation(encodings[donor])
    widened = load_settings("default", {"channels.useless": settings.channels[donor].plain()})
    weights = in_memory.fit_classifier(
        widened, encodings, np.repeat(np.arange(15), 30), list(map(content_hash, images))
    )[0].weights
    assert weights["useless"] < 0.1 < weights[donor]
