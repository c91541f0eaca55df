"""Small helpers for lists."""

from collections.abc import Sequence

from spark_bovw.common.types import Element


def evenly(items: Sequence[Element], count: int) -> Sequence[Element]:
    """Return at most `count` of the items, evenly spaced."""
    return items if len(items) <= count else [items[n * len(items) // count] for n in range(count)]
