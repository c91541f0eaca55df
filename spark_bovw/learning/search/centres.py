"""k-means over vectors that are in memory, and the images that it picks for labelling."""

import math

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.decisions.rule import lead_of
from spark_bovw.learning.vocabulary.kmeans import kmeans_plus_plus

_EFFORT = 1 << 20  # points times centres, up to which it pays to try several starts
# How many candidates there are for each image that is picked.
_DOUBTFUL = 5
_ON_THE_EDGE = 2
_FAMILIAR = 10


def find_centres(points: Floats, count: int, seed: int) -> Floats:
    """Return `count` k-means centres, or fewer if there are fewer distinct points."""
    from sklearn.cluster import KMeans  # It takes a second, and executors never need it.

    points = np.unique(points, axis=0)
    count = min(count, len(points))
    tries = min(_EFFORT // (len(points) * count), 10)
    random = generator(seed, "centres")
    # scikit-learn's start weighs several candidates for each centre, which is better and slower.
    start = "k-means++" if tries else kmeans_plus_plus(points, count, random).words
    state = int(random.integers(1 << 31))
    learner = KMeans(count, init=start, n_init=max(tries, 1), max_iter=50, random_state=state)
    centres: Floats = learner.fit(points).cluster_centers_
    return centres


def closeness(points: Floats, centres: Floats) -> Floats:
    """(points, centres): minus half the squared distance, plus a constant in each row."""
    products: Floats = points @ centres.T - np.square(centres).sum(axis=1) / 2
    return products


def nearest_centre(points: Floats, centres: Floats) -> Integers:
    nearest: Integers = closeness(points, centres).argmax(axis=1)
    return nearest


def typical(vectors: Floats, count: int, seed: int) -> Integers:
    """The image nearest each of `count` centres."""
    if len(vectors) <= count:
        return np.arange(len(vectors))
    centres = find_centres(vectors, count, seed)
    is_taken = np.zeros(len(vectors), bool)
    for centre in np.resize(centres, (count, centres.shape[1])):
        nearest_free = np.where(is_taken, -np.inf, closeness(centre[None], vectors)).argmax()
        is_taken[nearest_free] = True
    return np.flatnonzero(is_taken)


def doubtful(
    vectors: Floats, margins: Floats, count: int, seed: int, *, has_other: bool = False
) -> Integers:
    """Pick typical images among those whose top class has the smallest lead.

    If the model has an `other` class, few images are near a border, so fewer are candidates.
    """
    order = np.argsort(lead_of(margins), kind="stable")
    closest = order[: (_ON_THE_EDGE if has_other else _DOUBTFUL) * count]
    return closest[np.sort(typical(vectors[closest], count, seed))]


def familiar_and_strange(vectors: Floats, strangeness: Floats, count: int, seed: int) -> Integers:
    """Pick images for a model with no `other` class, when most images fit none of its classes.

    Half come from those most like its classes, to find look-alikes, and half from all the rest.
    """
    alike = np.argsort(strangeness, kind="stable")[: _FAMILIAR * count]
    familiar = alike[typical(vectors[alike], math.ceil(count / 2), seed)]
    if count <= 1:
        return familiar
    rest = np.setdiff1d(np.arange(len(vectors)), familiar)
    strange = rest[typical(vectors[rest], count // 2, seed)]
    return np.append(familiar, strange)
