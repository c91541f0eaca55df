"""Data in partitions, wherever they are, and the sums that learners take from them."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Protocol, TypeVar

import numpy as np

from spark_bovw.common.types import Array, Result

Sums = dict[Hashable, Array]

_GRID = 2.0**20


def on_grid(sums: Sums) -> Sums:
    """Round to multiples of 2^-20 in float64.

    Adding such numbers is exact up to 2^33, so a total does not depend on how the work was
    partitioned or on which task finished first.
    """
    rounded = {key: np.array(values, np.float64) for key, values in sums.items()}
    for values in rounded.values():  # In place, since a gradient is many megabytes.
        values *= _GRID
        np.rint(values, out=values)
        values *= 1 / _GRID
    return rounded


def add(left: Sums, right: Sums) -> Sums:
    return left | {key: left[key] + value if key in left else value for key, value in right.items()}


Partition = TypeVar("Partition", covariant=True)


class Partitions(Protocol[Partition]):
    def collect(self, function: Callable[[Partition], Result]) -> list[Result]:
        """The function's result for each partition, in order."""

    def total(self, function: Callable[[Partition], Sums]) -> Sums:
        """The sum of the function's results, whatever the order of the work."""


Pieces = Callable[[Collection[Hashable]], Partitions[Mapping[Hashable, Result]]]
"""Gives the partitions again, each with only its pieces of these names."""


class Divisible(Partitions[Partition], Protocol[Partition]):
    def in_pieces(self, cut: Callable[[Partition], Mapping[Hashable, Result]]) -> Pieces[Result]:
        """Cut each partition once into named pieces, so that a round reads only what it needs."""
