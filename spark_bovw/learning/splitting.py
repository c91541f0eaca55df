"""Seeded, stratified splits that keep related images together.

A *unit* is a set of images that must fall on one side: exact duplicates, and the user's groups.
"""

import numpy as np
from pydantic import Field, model_validator

from spark_bovw.common.arrays import Array, Integers, Mask
from spark_bovw.common.options import Options
from spark_bovw.native.compiler import compiled

_USUAL_FRACTION = 0.2


class SplitOptions(Options):
    """How images are divided between training and test."""

    train_per_class: int | None = Field(None, ge=1)
    """Train on this many images of each class and test on the rest."""
    test_fraction: float = Field(_USUAL_FRACTION, ge=0, lt=1)
    """Otherwise, the share of each class that is held out. 0 trains on everything."""
    repeats: int = Field(1, ge=1, le=50)
    """How many random splits are drawn and averaged."""

    @model_validator(mode="after")
    def _is_not_contradictory(self) -> "SplitOptions":
        if self.train_per_class and self.test_fraction != _USUAL_FRACTION:
            raise ValueError("set train_per_class or test_fraction, not both")
        return self

    @property
    def trains_on_everything(self) -> bool:
        return self.train_per_class is None and self.test_fraction == 0


def link(keys: Array, *relations: Array) -> Array:
    """Each image's unit, named by its least key. Images equal in any relation are linked."""
    units = keys
    groupings = [np.unique(relation, return_inverse=True)[1] for relation in relations]
    while True:
        before = units
        for groups in groupings:
            least = np.full(len(keys), np.iinfo(np.uint64).max)
            np.minimum.at(least, groups, units)
            units = least[groups]
        if np.array_equal(units, before):
            return units


def draw_training(labels: Integers, units: Array, options: SplitOptions) -> Mask:
    """Which images train. `units` are shuffled keys, and the least are drawn first."""
    sizes = np.bincount(labels)
    if options.train_per_class is not None:
        return _draw(labels, units, sizes, np.full(len(sizes), options.train_per_class))
    quotas = np.maximum(np.rint(sizes * options.test_fraction).astype(np.int64), 1)
    return ~_draw(labels, units, sizes, quotas)


def _draw(labels: Integers, units: Array, sizes: Integers, quotas: Integers) -> Mask:
    order = np.lexsort((labels, units))
    bounds = np.append(np.unique(units[order], return_index=True)[1], len(order))
    drawn = np.empty(len(order), bool)
    drawn[order] = _fill(labels[order].astype(np.int64), bounds, sizes, quotas)
    return drawn


@compiled
def _fill(labels: Integers, bounds: Integers, sizes: Integers, quotas: Integers) -> Mask:
    """Take each unit that fits its classes' quotas; then any that a class needs to be present."""
    drawn, counts = np.zeros(len(labels), np.bool_), np.zeros(len(sizes), np.int64)
    for may_exceed in (False, True):
        for unit in range(len(bounds) - 1):
            start, end = bounds[unit], bounds[unit + 1]
            if drawn[start]:
                continue
            needed, fits, leaves_some = False, True, True
            for label in labels[start:end]:
                needed |= counts[label] == 0
                counts[label] += 1
                fits &= counts[label] <= quotas[label]
                leaves_some &= counts[label] < sizes[label]
            if leaves_some and (needed if may_exceed else fits):
                drawn[start:end] = True
            else:
                for label in labels[start:end]:
                    counts[label] -= 1
    return drawn


def ranks_in_class(labels: Integers, keys: Array) -> Integers:
    """Each image's place among those of its class, in the order of the keys."""
    order = np.lexsort((keys, labels))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def stratified_sample(labels: Integers, keys: Array, count: int) -> Integers:
    """Up to `count` sorted row numbers: two of each class first, then each class in proportion."""
    ranks = ranks_in_class(labels, keys)
    priority = np.where(ranks < 2, ranks - 2, (ranks + 0.5) / np.bincount(labels)[labels])
    return np.sort(np.lexsort((keys, priority))[:count])


def assign_folds(labels: Integers, units: Array, count: int) -> Integers:
    """Each image's fold; or -1, never held out, where holding it out would remove its class."""
    keys, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    folds = (ranks_in_class(labels[first], keys) + labels[first]) % count
    present = np.zeros((labels.max() + 1, count), bool)
    present[labels, folds[unit_of]] = True
    folds[unit_of[present.sum(axis=1)[labels] == 1]] = -1
    assigned: Integers = folds[unit_of]
    return assigned
