import numpy as np
import pytest

from spark_bovw.learning.decisions.drift import POWER, Baseline, BatchTotals

CLASSES = ("easy", "usual", "hard")
seeds = pytest.mark.parametrize("seed", range(3))


def drawn(random, count, mix=(1 / 3, 1 / 3, 1 / 3)):
    """True classes, labels and novelty. The last class is the most novel, and so are mistakes."""
    truth = random.choice(3, count, p=mix)
    is_wrong = random.random(count) < 0.1 * truth
    first = np.where(is_wrong, (truth + 1) % 3, truth)
    scores = random.normal(0.7 * (truth - 1) + is_wrong)
    return truth, first, 1 / (1 + np.exp(-1.4 * scores))


def baseline_of(random):
    truth, first, novelty = drawn(random, 1500)
    return Baseline(truth=truth, first=first, novelty=novelty, probability=1 - novelty / 2)


def compared(baseline, first, novelty):
    values = np.ones(len(first)), novelty, novelty**POWER, 1 - novelty / 2
    totals = BatchTotals(*(np.bincount(first, each, 3) for each in values))
    return baseline.compared(totals, CLASSES)


@seeds
def test_unchanged_batches_seldom_raise_the_alarm(seed):
    random = np.random.default_rng(seed)
    baseline = baseline_of(random)
    alarms = [compared(baseline, *drawn(random, 200)[1:]).alarm for _ in range(100)]
    assert sum(alarms) <= 8


@seeds
def test_a_change_that_is_certain_but_small_raises_none(seed):
    random = np.random.default_rng(seed)
    baseline = baseline_of(random)
    first = np.tile(baseline.first, 500)
    novelty = np.tile(baseline.novelty, 500)
    assert not compared(baseline, first, novelty**0.95).alarm
    assert compared(baseline, first, novelty**0.7).alarm


@seeds
def test_a_batch_of_the_hard_class_is_reported_and_is_no_alarm(seed):
    random = np.random.default_rng(seed)
    found = compared(baseline_of(random), *drawn(random, 300, (0, 0, 1))[1:])
    assert found.novelty.batch > 0.65
    assert found.novelty.held_out == pytest.approx(found.novelty.batch, abs=0.05)
    assert next(iter(found.mix)) == "hard"
    assert not found.alarm


@seeds
def test_strangers_under_one_label_are_named(seed):
    random = np.random.default_rng(seed)
    _, first, novelty = drawn(random, 200)
    found = compared(
        baseline_of(random), np.append(first, [0] * 40), np.append(novelty, [0.98] * 40)
    )
    assert (found.alarm, found.novel_labels) == (True, ["easy"])


def test_a_few_images_are_not_judged():
    baseline = baseline_of(np.random.default_rng(0))
    assert not compared(baseline, np.zeros(19, int), np.ones(19)).alarm
    assert compared(baseline, np.zeros(20, int), np.ones(20)).alarm
