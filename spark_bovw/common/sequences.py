"""Small helpers for lists."""

from collections.abc import Sequence
from itertools import pairwise

from spark_bovw.common.types import Element


def evenly(items: Sequence[Element], count: int) -> Sequence[Element]:
    """Return at most `count` of the items, evenly spaced."""
    return items if len(items) <= count else [items[n * len(items) // count] for n in range(count)]


def split_evenly(items: Sequence[Element], count: int) -> list[Sequence[Element]]:
    """Cut the items into `count` runs, whose lengths differ by at most one."""
    bounds = [len(items) * number // count for number in range(count + 1)]
    return [items[start:end] for start, end in pairwise(bounds)]
