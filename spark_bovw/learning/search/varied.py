"""Farthest-point sampling: each point that is taken is the farthest from all those before it."""

import numpy as np

from spark_bovw.common.types import Floats, Integers

_BLOCK = 1024


def farthest_first(
    points: Floats, count: int, start: Floats | None = None
) -> tuple[Integers, Floats]:
    """Return the indices of the first `count` points taken, in order, and each one's gap.

    `start` has the gaps to points that were taken before. Without it, the most central is first.

    A gap is the squared distance to the nearest earlier point. Gaps only shrink, so points can be
    taken from a block of the farthest for as long as they beat the best outside it. One matrix
    product then brings all the others up to date.
    """
    lengths = np.einsum("ij,ij->i", points, points)

    def distances(rows: Integers | slice, others: Integers) -> Floats:
        squares: Floats = (
            lengths[rows, None] - 2 * points[rows] @ points[others].T + lengths[others]
        )
        return np.maximum(squares, 0, out=squares)

    taken: list[int] = []
    found: list[float] = []
    new: list[int] = []  # those taken since the gaps were last brought up to date
    gaps = np.full(len(points), np.inf, np.float32) if start is None else start.copy()
    if start is None:
        most_central = int((lengths - 2 * points @ points.mean(axis=0)).argmin())
        taken.append(most_central)
        found.append(np.inf)
        new.append(most_central)
    while len(taken) < min(count, len(points)):
        if new:
            for first in range(0, len(points), 8 * _BLOCK):
                some = slice(first, first + 8 * _BLOCK)
                np.minimum(gaps[some], distances(some, np.array(new)).min(axis=1), out=gaps[some])
            gaps[new] = -1
        order = np.argsort(-gaps, kind="stable")
        block = order[:_BLOCK]
        outside = gaps[order[_BLOCK:]].max(initial=0)
        within = distances(block, block)
        left = gaps[block]
        new = []
        while len(taken) + len(new) < count:
            best = left.argmax()
            if left[best] < outside:
                break
            new.append(int(block[best]))
            found.append(left[best])
            left = np.minimum(left, within[best])
            left[best] = -1
        taken += new
    return np.array(taken, int), np.array(found, np.float32)
