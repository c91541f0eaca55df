"""The images that are most worth a person's label."""

import numpy as np

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.decisions.rule import lead_of
from spark_bovw.learning.search.centres import closeness, find_centres

_DOUBTFUL = 5  # images for each that is picked


def typical(vectors: Floats, count: int, seed: int) -> Integers:
    """The image nearest each of `count` centres."""
    if len(vectors) <= count:
        return np.arange(len(vectors))
    centres, is_taken = find_centres(vectors, count, seed), np.zeros(len(vectors), bool)
    for centre in np.resize(centres, (count, centres.shape[1])):
        is_taken[np.where(is_taken, -np.inf, closeness(centre[None], vectors)).argmax()] = True
    return np.flatnonzero(is_taken)


def doubtful(vectors: Floats, margins: Floats, count: int, seed: int) -> Integers:
    """The typical ones among those whose best class leads by least."""
    closest = np.argsort(lead_of(margins), kind="stable")[: _DOUBTFUL * count]
    return closest[np.sort(typical(vectors[closest], count, seed))]
