from dataclasses import replace

import numpy as np
import pytest

from spark_bovw.config.loading import load_settings
from spark_bovw.errors import UnreadableImageError
from spark_bovw.learning.encoders.base import Bag
from spark_bovw.learning.encoders.distances import Distances
from spark_bovw.learning.flaws.figures import Defect, Detection, NoveltyCount, detection_of
from spark_bovw.learning.flaws.normality import Normality
from spark_bovw.learning.packing import pack
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.examples import deal_folds, joined_examples
from spark_bovw.vision.tiles import tile_boxes

PLAIN = load_settings("flaws-plain", {"channels.coarse.xy": 1})
seeds = pytest.mark.parametrize("seed", range(3))


def scores(values):
    return {"only": pack(np.column_stack([values, values]))}


@seeds
def test_distances_equal_the_literal_ones(seed):
    random = np.random.default_rng(seed)
    points = random.random((1100, 5), "f")
    words = random.random((4, 9, 5), "f")

    def literal(folds):
        nearest = [np.linalg.norm(folds - point, axis=2).min() for point in points]
        return np.mean(sorted(nearest)[-3:])

    found = Distances().pool(Bag(points, None, None), Dictionary(examples=words), None)
    votes = [np.linalg.norm(words - point, axis=2).min(axis=1).argmin() for point in points]
    held_out = literal(np.delete(words, max(range(4), key=votes.count), axis=0))
    assert found[0] == pytest.approx([literal(words), held_out], abs=1e-4)


@seeds
def test_look_alikes_and_groups_share_a_fold(seed):
    random = np.random.default_rng(seed)
    parts = np.repeat(np.arange(40), 4)
    signatures = random.normal(size=(40, 30))[parts] + random.normal(0, 0.1, (160, 30))
    folds = deal_folds(signatures, [str(n) for n in range(160)])
    assert np.ptp(folds.reshape(40, 4), axis=1).max() == 0
    assert len(set(folds)) == 8
    grouped = deal_folds(signatures, [str(n % 20) for n in range(160)])
    assert np.ptp(grouped.reshape(8, 20), axis=0).max() == 0


def test_a_word_that_few_folds_have_is_dropped():
    folds = np.random.default_rng(0).random((8, 50, 3), "f")
    folds[:3, 0] = 9
    assert joined_examples(list(folds)).max() < 1


@seeds
def test_the_threshold_gives_the_stated_false_alarms_despite_hidden_defects(seed):
    random = np.random.default_rng(seed)
    good, new = random.normal(1, 0.1, (2, 2000))
    normality = Normality.fit(PLAIN, scores(np.append(good, [3] * 60)))
    flagged = normality.classifier(["only"], 0.95).margins(scores(new)).argmax(axis=1)
    assert 0.03 < flagged.mean() < 0.07


def test_a_rare_good_variant_adds_at_most_three_points_of_false_alarms():
    values = np.random.default_rng(0).normal(np.repeat([10, 14], [184, 16]), 0.3)
    normality = Normality.fit(PLAIN, scores(values))
    assert normality.classifier(["only"], 0.95).margins(scores(values)).argmax(1).mean() <= 0.08
    assert normality.left_out == 0.03


@pytest.mark.parametrize("values", [[1.0, 1.0], [0.0, 0.0, 0.0], [1.0, 1.1, 1.1, 1.3]])
def test_ranks_keep_every_order_and_thresholds_undo_them(values):
    normality = Normality.fit(PLAIN, scores(values))
    wide = np.linspace(-50, 500, 301)
    ranks = normality.ranked(wide)
    assert ranks[0] > 0
    assert ranks[-1] < 1
    assert np.diff(ranks).min() > 0
    assert list(map(normality.threshold, ranks)) == pytest.approx(wide)


@pytest.mark.parametrize(("farther", "counts"), [(1.05, True), (2, False)])
def test_place_counts_only_if_good_patches_match_near_their_own(farther, counts):
    distances = np.random.default_rng(0).normal(1, 0.1, 50)
    encodings = {
        "patches": scores(distances)["only"],
        "placed": scores(farther * distances)["only"],
    }
    anywhere, placed = Normality.fit(load_settings("flaws"), encodings).scales
    assert placed == pytest.approx(9 * anywhere / farther if counts else 0, rel=0.1)


def test_figures_from_counts():
    counts = [
        NoveltyCount("ok", "ok", 0.1, 3),
        NoveltyCount("ok", "flawed", 0.96, 1),
        NoveltyCount("dent", "ok", 0.1, 1),
        NoveltyCount("dent", "flawed", 0.985, 1),
    ]
    found = detection_of(counts, "ok")
    assert found.missed == 1
    points = [(each.stated, each.false_alarms, each.missed) for each in found.operating_points]
    assert points[:3] == [(0.01, 0, 2), (0.02, 0, 1), (0.05, 0.25, 1)]
    assert replace(found, operating_points=()) == Detection(
        auroc=(1.5 + 4) / 8, false_alarms=0.25, defects={"dent": Defect(caught=0.5, support=2)}
    )
    assert detection_of(counts[:2], "ok").auroc is None


@seeds
def test_every_small_square_lies_whole_in_some_tile(seed):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(20, 900, 2).tolist())
    boxes = np.array(tile_boxes(size, 80))
    assert boxes.min() == 0
    assert tuple(boxes[:, 2:].max(axis=0)) == size
    for corner in random.integers(0, np.subtract(size, 9), (200, 2)):
        assert ((boxes[:, :2] <= corner) & (corner + 9 <= boxes[:, 2:])).all(axis=1).any()
    with pytest.raises(UnreadableImageError, match=r"raise image\.tile"):
        tile_boxes((9000, 9000), 80)
