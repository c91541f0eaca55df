from typing import NamedTuple

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from spark_bovw import InputError
from spark_bovw.learning.classifiers.calibration import tag_probabilities
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.novelty import Evidence, Novelty
from spark_bovw.learning.decisions.rule import DecisionOptions, HeldOutResults, Rule
from spark_bovw.learning.metrics import Trade
from spark_bovw.learning.tag_figures import TagCounts, tag_figures
from spark_bovw.learning.tags import best_thresholds

CLASSES = ("good", "crack", "dent")


def outcomes(seed, count):
    random = np.random.default_rng(seed)
    labels = random.choice(3, count, p=[0.7, 0.2, 0.1])
    margins = random.normal(size=(count, 3)) + 1.8 * np.eye(3)[labels] + [1, 0, 0]
    return margins.astype("f"), labels


class Trial(NamedTuple):
    rules: list
    is_accepted: np.ndarray
    """A row for each rule, and a column for each new image."""
    predicted: np.ndarray
    truth: np.ndarray

    @property
    def is_accepted_wrongly(self):
        return self.is_accepted & (self.predicted != self.truth)


def try_rules(count=500, seeds=40, **options):
    """Fit a rule to each of many held-out sets, and apply them all to new images."""
    margins, truth = outcomes(99, 5000)
    records = (HeldOutResults.of(*outcomes(seed, count)) for seed in range(seeds))
    rules = [Rule.fit(DecisionOptions(**options), each, CLASSES) for each in records]
    decisions = np.array([rule.decide(margins, np.zeros(5000), CLASSES) for rule in rules])
    return Trial(rules, decisions == "accept", margins.argmax(axis=1), truth)


def test_each_class_is_missed_about_as_often_as_the_rule_allows():
    trial = try_rules(max_miss=0.05)
    misses = [trial.is_accepted_wrongly[:, trial.truth == label].mean() for label in range(3)]
    assert max(misses) <= 0.055
    assert min(misses[1:]) >= 0.02
    assert trial.rules[0].shortfalls == []


def test_with_a_normal_class_only_what_passes_as_that_is_a_miss():
    trial = try_rules(max_miss={"dent": 0.1}, normal="good")
    assert trial.is_accepted[:, trial.predicted != 0].all()
    passes_as_good = trial.is_accepted & (trial.predicted == 0)
    assert passes_as_good[:, trial.truth == 2].mean() == pytest.approx(0.09, abs=0.02)


def test_errors_among_the_accepted_are_as_allowed():
    trial = try_rules(max_error=0.03)
    error_rate = trial.is_accepted_wrongly.sum() / trial.is_accepted.sum()
    assert error_rate == pytest.approx(0.03, abs=0.006)


def test_a_loose_bound_or_none_accepts_everything():
    assert try_rules(max_error=0.5).is_accepted.all()
    assert try_rules().is_accepted.all()


def surely_cracked(count):
    return HeldOutResults.of(np.tile(np.eye(3, dtype="f")[1], (count, 1)), np.ones(count, int))


def test_a_bound_on_misses_is_kept_or_refused_and_a_stored_one_is_kept_by_reviewing():
    options = DecisionOptions(max_miss={"crack": 0.05})
    margins = np.eye(3, dtype="f")
    with pytest.raises(InputError, match="'crack' needs 19, and there are 18"):
        Rule.fit(options, surely_cracked(18), CLASSES)
    rule = Rule.fit(options, surely_cracked(19), CLASSES)
    assert rule.made_safe(surely_cracked(19), CLASSES) == rule
    assert rule.decide(margins, None, CLASSES).tolist() == ["accept"] * 3
    stored = rule.made_safe(surely_cracked(18), CLASSES)
    assert stored.decide(margins, None, CLASSES).tolist() == ["review", "accept", "review"]


@pytest.mark.parametrize(("count", "is_short"), [(18, True), (19, False)])
def test_with_too_few_examples_a_bound_on_errors_reviews_everything(count, is_short):
    rule = Rule.fit(DecisionOptions(max_error=0.05), surely_cracked(count), CLASSES)
    assert [" 19 " in each for each in rule.shortfalls] == ([True] if is_short else [])
    decisions = rule.decide(np.eye(3, dtype="f")[[1, 1]], np.array([0.99, 0.995]), CLASSES)
    assert decisions.tolist() == ["review" if is_short else "accept", "unknown"]


def test_novelty_is_uniform_on_ordinary_images_and_high_on_each_kind_of_stranger():
    def images(seed):
        margins, labels = outcomes(seed, 2000)
        summaries = np.random.default_rng(seed).normal(size=(2000, 30)) + np.eye(30)[labels]
        return summaries.astype("f"), margins, labels

    summaries, margins, labels = images(0)
    rows = np.arange(2000)
    novelty = Novelty.fit(
        Evidence(rows, summaries, labels, list(map(str, rows))), HeldOut(rows, margins)
    )
    summaries, margins, _ = images(1)
    steps = [0.1, 0.5, 0.9, 0.99]
    shares_below = [np.mean(novelty(summaries, margins) < step) for step in steps]
    assert shares_below == pytest.approx(steps, abs=0.03)
    assert np.median(novelty(summaries, margins - 4)) > 0.99
    assert novelty(5 * summaries, margins + 4).min() > 0.99


def test_gains_lower_the_baseline_of_drift_and_change_no_new_images_novelty():
    margins, labels = outcomes(0, 500)
    summaries = np.random.default_rng(0).normal(size=(500, 30)).astype("f")
    rows = np.arange(500)
    evidence = Evidence(rows, summaries, labels, list(map(str, rows)))
    plain = Novelty.fit(evidence, HeldOut(rows, margins))
    corrected = Novelty.fit(evidence, HeldOut(rows, margins, np.full(500, 0.5)))
    assert corrected.held_out.mean() < plain.held_out.mean() - 0.05
    assert np.array_equal(corrected(summaries, margins), plain(summaries, margins))


def test_the_trade_equals_thresholding_by_hand():
    random = np.random.default_rng(0)
    trade = Trade.of(3)
    truth = random.integers(3, size=900)
    probability = random.choice([0.45, 0.75, 0.95], 900)
    is_right = random.random(900) < probability
    for rows in np.split(np.arange(900), 3):
        trade.add(truth[rows], is_right[rows], probability[rows])
    reviewed, errors, misses = trade.curves()
    kept = probability > 0.5
    step = np.abs(reviewed - np.mean(~kept)).argmin()
    expected = np.mean(~kept), np.mean(~is_right[kept]), np.mean((kept & ~is_right)[truth == 1])
    assert (reviewed[step], errors[step], misses[1, step]) == pytest.approx(expected)
    assert trade.reliability()[0] == pytest.approx((0.45, is_right[~kept].mean(), (~kept).sum()))


def test_tags_figures_and_thresholds_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.random((600, 3)) < [0.5, 0.1, 0.03]
    margins = (random.normal(size=truth.shape) + 2 * truth).astype("f")
    given = margins > best_thresholds(margins, truth)
    shares = tag_probabilities(margins, 2)
    parts = [slice(200), slice(200, None)]
    first, second = (TagCounts.of(truth[rows], given[rows], shares[rows]) for rows in parts)
    found = tag_figures(CLASSES, [first + second])
    assert found.mean_average_precision == pytest.approx(
        average_precision_score(truth, margins), abs=2e-3
    )
    assert found.accuracy == (truth == given).all(axis=1).mean()
    best = max(f1_score(truth[:, 1], margins[:, 1] >= t) for t in margins[truth[:, 1], 1])
    assert found.per_class["crack"].f1 == pytest.approx(best)
