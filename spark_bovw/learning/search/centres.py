"""k-means over vectors that are in memory, and the images that it picks for labelling."""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.decisions.rule import lead_of
from spark_bovw.learning.vocabulary.kmeans import kmeans_plus_plus

_EFFORT = 1 << 20  # points times centres, up to which it pays to try several starts
_MOST_TRIES = 10
_FIRST_STEPS = 5
_MOST_STEPS = 50
_TOLERANCE = 1e-5  # Stop when a step lowers the error by less than this share.
_START_POINTS = 2000
_EACH_CENTRE = 20  # points that a start is chosen from, if that makes more
# How many candidates there are for each image that is picked.
_DOUBTFUL = 5
_ON_THE_EDGE = 2
_FAMILIAR = 10


def find_centres(points: Floats, count: int, seed: int) -> Floats:
    """Return `count` k-means centres, or fewer if there are fewer distinct points.

    Several starts take a few steps each, and only the best of them goes on.
    """
    points = distinct_rows(points)
    count = min(count, len(points))
    random = generator(seed, "centres")
    tries = min(_EFFORT // (len(points) * count), _MOST_TRIES)
    if not tries:
        start = kmeans_plus_plus(points, count, random).words
        return _settled(points, start, _MOST_STEPS).centres
    starts = (_greedy_start(points, count, random) for _ in range(tries))
    best = min((_settled(points, start, _FIRST_STEPS) for start in starts), key=attrgetter("error"))
    return _settled(points, best.centres, _MOST_STEPS).centres


def distinct_rows(points: Floats) -> Floats:
    """Each different row once, in an order that does not depend on the rows' own."""
    rows = np.ascontiguousarray(points + points.dtype.type(0))  # Adding zero turns -0 into 0.
    as_bytes = rows.view(np.dtype((np.void, rows.strides[0])))
    distinct: Floats = np.unique(as_bytes).view(rows.dtype).reshape(-1, rows.shape[1])
    return distinct


class _Clustering(NamedTuple):
    centres: Floats
    error: float
    """The sum of the points' squared distances from their centres, one step earlier."""


def _greedy_start(points: Floats, count: int, random: np.random.Generator) -> Floats:
    """Greedy k-means++: draw a few candidates for each centre, and keep the one that helps most."""
    points = points[random.permutation(len(points))[: max(_START_POINTS, _EACH_CENTRE * count)]]
    squares = np.einsum("ij,ij->i", points, points)
    distances = np.full(len(points), np.inf, points.dtype)
    candidates = np.zeros(1, int)
    chosen = []
    for _ in range(count):
        to_each = squares[candidates, None] - 2 * points[candidates] @ points.T + squares
        to_each = np.clip(to_each, 0, distances)
        best = to_each.sum(axis=1).argmin()
        chosen.append(candidates[best])
        distances = to_each[best]
        cumulated = np.cumsum(distances, dtype=np.float64)
        draws = random.random(2 + int(math.log(count))) * cumulated[-1]
        candidates = np.searchsorted(cumulated, draws)
    return points[chosen]


def _settled(points: Floats, centres: Floats, steps: int) -> _Clustering:
    """Lloyd's algorithm. A centre that has no points stays where it is."""
    squares = float(np.einsum("ij,ij->", points, points, dtype=np.float64))
    centres = centres.copy()
    sums = np.zeros(centres.shape)
    nearest = np.full(len(points), -1)
    error = math.inf
    for _ in range(steps):
        products = closeness(points, centres)
        earlier = nearest
        nearest = products.argmax(axis=1)
        earlier_error = error
        error = squares - 2 * float(products[np.arange(len(points)), nearest].sum(dtype=np.float64))
        # Only the points that have changed their centre change the sums.
        moved = np.flatnonzero(nearest != earlier)
        numbers = np.arange(len(centres))[:, None]
        changes = (nearest[moved] == numbers).astype(points.dtype) - (earlier[moved] == numbers)
        sums += changes @ points[moved]
        sizes = np.bincount(nearest, minlength=len(centres))
        centres[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None]
        if earlier_error - error <= _TOLERANCE * abs(error):
            break
    return _Clustering(centres, error)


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
