"""The connected parts of a graph that is in memory."""

import numpy as np

from spark_bovw.common.types import Integers


def last_connected(left: Integers, right: Integers, count: int) -> Integers:
    """For each of `count` nodes, the highest that the edges connect it with."""
    roots = np.arange(count)
    while (roots[left] != roots[right]).any():
        ends = np.sort([roots[left], roots[right]], axis=0)
        np.maximum.at(roots, *ends)
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots
