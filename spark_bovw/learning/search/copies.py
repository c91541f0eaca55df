"""Finding candidate pairs of copies, and grouping the pairs that are confirmed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search.centres import closeness, find_centres
from spark_bovw.native.compiler import compiled

CELL_IMAGES = 25_000
ONE = 2048  # the length of a unit vector once it is scaled to integers
_BLOCK = 1024
_MOST_CELLS = 4096
_PROBES = 3
_CROWDED = 400_000  # images in a cell, past which it is cut at random so that a task can hold it


@dataclass(frozen=True)
class Cells:
    """Regions of the vectors' space. An image belongs to one, and searches its nearest few.

    Vectors become whole numbers whose dot products are exact in float32. So no result depends on
    which images were compared together.
    """

    scales: Floats
    centres: Floats
    cuts: Integers

    @staticmethod
    def sample_size(images: int) -> int:
        return max(1000, 20 * min(images // CELL_IMAGES, _MOST_CELLS))

    @classmethod
    def fit(cls, sample: Floats, images: int, seed: int) -> "Cells":
        deviations = np.sqrt(np.square(sample).mean(axis=0))
        scales = np.maximum(deviations, deviations.mean() / 2) ** -0.5
        count = min(math.ceil(images / CELL_IMAGES), _MOST_CELLS)
        centres = sample[:1] if count <= _PROBES else find_centres(sample, count, seed)
        shares = np.bincount(closeness(sample, centres).argmax(axis=1), minlength=len(centres))
        return cls(scales, np.rint(ONE * centres), 1 + shares * images // (len(sample) * _CROWDED))

    def whitened(self, vectors: Floats) -> Array:
        """Half-whiten the vectors, and round them to integers.

        The first components only tell the kind of picture, while copies agree in the others too.
        Full whitening would make all images equidistant, given no more images than components.
        """
        whole: Array = np.rint(ONE * at_unit_length(vectors * self.scales)).astype(np.int16)
        return whole

    def of(self, vectors: Floats, keys: Array) -> Integers:
        """(images, probes): the cells to search, each image's own first. `keys` are random."""
        order = np.argsort(-closeness(np.rint(ONE * vectors), self.centres), axis=1, kind="stable")
        near = order[:, :_PROBES]
        cells: Integers = near + _MOST_CELLS * ((keys[:, None] >> 1).astype(int) % self.cuts[near])
        return cells


def nearest_by_age(
    members: Array, members_added: Integers, seekers: Array, seekers_added: Integers, count: int
) -> tuple[Floats, Integers]:
    """(seekers, 2, count): the most similar older members, and those of the seeker's own age.

    The inputs are `whitened`. Return similarities and indices, padded by -1. Ties go to the first.
    """
    products = np.full((len(seekers), 2, count), -np.inf, np.float32)
    places = np.full(products.shape, -1)
    down = seekers.astype(np.float32)
    for start in range(0, len(members), _BLOCK):
        across = members[start : start + _BLOCK].astype(np.float32)
        added = members_added[start:]
        for top in range(0, len(seekers), _BLOCK):
            rows = slice(top, top + _BLOCK)
            if seekers_added[rows].max() >= added[:_BLOCK].min():
                block = down[rows] @ across.T
                _insert(block, start, added, seekers_added[rows], products[rows], places[rows])
    return products / ONE**2, places


@compiled
def _insert(
    block: Floats, start: int, added: Integers, own: Integers, best: Floats, places: Integers
) -> None:
    for row in range(len(block)):
        for column in range(block.shape[1]):
            side, value, at = int(added[column] == own[row]), block[row, column], best.shape[2] - 1
            if value > best[row, side, at] and added[column] <= own[row]:
                while at and value > best[row, side, at - 1]:
                    best[row, side, at] = best[row, side, at - 1]
                    places[row, side, at] = places[row, side, at - 1]
                    at -= 1
                best[row, side, at], places[row, side, at] = value, start + column


def around_the_best(
    links: Sequence[Sequence[int]], are_related: Callable[[int, int], bool]
) -> Iterator[list[int]]:
    """Yield groups of images, numbered from the best. `links` has each one's known relatives.

    A group spreads along the links, but takes only images related to its first, so no chain forms.
    """
    is_free = [True] * len(links)
    for best in range(len(links)):
        if not is_free[best]:
            continue
        group = [best, *(n for n in links[best] if is_free[n])]
        seen = {best, *links[best]}
        for member in group:
            is_free[member] = False
            unseen = [n for n in links[member] if is_free[n] and n not in seen]
            seen.update(unseen)
            group += [n for n in unseen if are_related(best, n)]
        yield group
