"""The split's settings; and stratified samples and folds of images that are in memory.

A *unit* is a set of images that must fall in one split: exact duplicates, and the user's groups.
"""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, model_validator

from spark_bovw.common.options import Options
from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.common.types import Array, Integers

FIRST_FEW = 2
_USUAL_FRACTION = 0.2


class SplitOptions(Options):
    """How images are divided between training and test."""

    train_per_class: int | None = Field(None, ge=1)
    """Train on this many images of each class and test on the rest."""
    test_fraction: float = Field(_USUAL_FRACTION, ge=0, lt=1)
    """The share of each class held out, unless `train_per_class` is set. 0 trains on all."""
    repeats: int = Field(1, ge=1, le=50)
    """How many random splits are drawn and averaged."""
    train_on_new: bool = False
    """Send all newly labelled images to training, so that the test set stays as it was."""

    @model_validator(mode="after")
    def _is_not_contradictory(self) -> "SplitOptions":
        if self.train_per_class and self.test_fraction != _USUAL_FRACTION:
            raise ValueError("set train_per_class or test_fraction, not both")
        return self

    @property
    def trains_on_everything(self) -> bool:
        return self.train_per_class is None and self.test_fraction == 0


def ranks_in_class(labels: Integers, keys: Array) -> Integers:
    """Each image's place among those of its class, in the order of the keys."""
    order = np.lexsort((keys, labels))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def stratified_sample(labels: Integers, keys: Array, count: int) -> Integers:
    """Up to `count` sorted row numbers: two of each class first, then each class in proportion."""
    ranks = ranks_in_class(labels, keys)
    shares = (ranks + 0.5) / np.bincount(labels)[labels]
    priority = np.where(ranks < FIRST_FEW, ranks - FIRST_FEW, shares)
    return np.sort(np.lexsort((keys, priority))[:count])


def thinned(labels: Integers, hashes: Iterable[str], count: int, seed: int) -> Integers:
    return stratified_sample(labels, shuffle_keys(name_keys(hashes), seed, "thin"), count)


def draw_folds(
    labels: Integers, units: Iterable[str], count: int, seed: int, repeat: int
) -> Integers:
    return assign_folds(labels, shuffle_keys(name_keys(units), seed, "folds", repeat), count)


def assign_folds(labels: Integers, units: Array, count: int) -> Integers:
    """Each image's fold; or -1, never held out, where holding it out would remove its class."""
    keys, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    folds = (ranks_in_class(labels[first], keys) + labels[first]) % count
    present = np.zeros((labels.max() + 1, count), bool)
    present[labels, folds[unit_of]] = True
    folds[unit_of[present.sum(axis=1)[labels] == 1]] = -1
    assigned: Integers = folds[unit_of]
    return assigned
