"""Candidates for copies, and groups of those that prove to be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search.centres import closeness, find_centres

CELL_IMAGES = 25_000
_MOST_CELLS, _PROBES = 4096, 3
_CROWDED = 400_000  # images in a cell, past which it is cut at random so that a task can hold it


@dataclass(frozen=True)
class Cells:
    """Regions of the vectors' space. An image lives in one, and is sought in its nearest few."""

    scales: Floats
    centres: Floats
    cuts: Integers

    @staticmethod
    def sample_size(images: int) -> int:
        return max(5000, 20 * min(images // CELL_IMAGES, _MOST_CELLS))

    @classmethod
    def fit(cls, sample: Floats, images: int, seed: int) -> "Cells":
        deviations = np.sqrt(np.square(sample).mean(axis=0))
        scales = np.maximum(deviations, deviations.mean() / 2) ** -0.5
        count = min(-(-images // CELL_IMAGES), _MOST_CELLS)
        centres = sample[:1] if count <= _PROBES else find_centres(sample, count, seed)
        shares = np.bincount(closeness(sample, centres).argmax(axis=1), minlength=len(centres))
        return cls(scales, centres, 1 + shares * images // (len(sample) * _CROWDED))

    def whitened(self, vectors: Floats) -> Floats:
        """The first components tell the kind of picture, and copies agree in the others too.

        Only by half: with no more images than components, whole whitening makes all equally far.
        """
        return at_unit_length(vectors * self.scales)

    def of(self, vectors: Floats, keys: Array) -> Integers:
        """(images, probes): cells, the image's own first. `keys` are random numbers."""
        near = np.argsort(-closeness(vectors, self.centres), axis=1)[:, :_PROBES]
        cells: Integers = near + _MOST_CELLS * ((keys[:, None] >> 1).astype(int) % self.cuts[near])
        return cells


def around_the_best(
    links: Sequence[Sequence[int]], are_related: Callable[[int, int], bool]
) -> Iterator[list[int]]:
    """Groups of images, which are numbered from the best. `links` are those known to be related.

    A group spreads along the links, but takes only images related to its first, so no chain forms.
    """
    is_free = [True] * len(links)
    for best in (image for image in range(len(links)) if is_free[image]):
        group, seen = [best, *(n for n in links[best] if is_free[n])], {best, *links[best]}
        for member in group:
            is_free[member] = False
            unseen = [n for n in links[member] if is_free[n] and n not in seen]
            seen.update(unseen)
            group += [n for n in unseen if are_related(best, n)]
        yield group
