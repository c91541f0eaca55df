"""Splitting one scene or video: a block at one end is held out, with a gap beside it.

Neighbouring tiles or frames look alike, so a random split would flatter the accuracy.
"""

from typing import NamedTuple

import numpy as np

from spark_bovw.common.types import Floats, Integers, Mask
from spark_bovw.learning.splitting import SplitOptions

_GAP = 2 - 1e-6  # Parts on different sides are two steps apart, so a whole one fits between them.
_LONGEST_STEP = 2.5  # seconds
_STEPS_IN_A_VIDEO = 40


class Sides(NamedTuple):
    trains: Mask
    tests: Mask


def time_steps(seconds: Floats) -> Floats:
    """Times in the steps that the gap is measured in: a frame, or up to a few seconds."""
    times = np.unique(seconds)
    if len(times) < 2:
        return np.zeros(len(seconds))
    step = min(_LONGEST_STEP, float(np.ptp(times)) / _STEPS_IN_A_VIDEO)
    steps: Floats = seconds / max(step, float(np.median(np.diff(times))))
    return steps


def split_in_blocks(
    labels: Integers,
    points: Floats,
    must_train: Mask,
    options: SplitOptions,
    random: np.random.Generator,
) -> Sides:
    """`points` are (parts, 3): each one's time, column and row, in steps of one part.

    The end is drawn at random, among those that leave the most classes on both sides.
    """
    time, column, row = points.T
    ends = [(time, column, row)] if np.ptp(time) else [(column, row), (row, column)]
    orders = [np.lexsort(keys[::-1])[::way] for keys in ends for way in (1, -1)]
    drawn = (orders[number] for number in random.permutation(len(orders)))
    splits = [_split(labels, points, must_train, options, order) for order in drawn]
    return max(splits, key=lambda sides: len({*labels[sides.trains]} & {*labels[sides.tests]}))


def _split(
    labels: Integers, points: Floats, must_train: Mask, options: SplitOptions, order: Integers
) -> Sides:
    """Each class's first parts in this order train, and its last ones are held out."""
    tests = np.zeros(len(labels), bool)
    free = order[~must_train[order]]
    for label in np.unique(labels):
        own = free[labels[free] == label]
        held_out = max(1, round(options.test_fraction * len(own)))
        trained = options.train_per_class or len(own) - held_out
        tests[own[max(1, trained) :]] = True
    trains = ~tests
    if options.train_per_class:  # The gap comes out of the side whose size was not stated.
        return Sides(trains, tests & ~_are_near(points, trains))
    tests &= ~_are_near(points, must_train)
    return Sides(trains & ~_are_near(points, tests), tests)


def _are_near(points: Floats, others: Mask) -> Mask:
    from scipy.spatial import KDTree

    distances, _ = KDTree(points[others]).query(points, p=np.inf, distance_upper_bound=_GAP)
    are_near: Mask = np.isfinite(distances)
    return are_near
