"""Small helpers for lists."""

from collections.abc import Sequence

from spark_bovw.common.types import Item


def evenly(items: Sequence[Item], count: int) -> Sequence[Item]:
    """Return at most `count` of the items, evenly spaced."""
    return items if len(items) <= count else [items[n * len(items) // count] for n in range(count)]
