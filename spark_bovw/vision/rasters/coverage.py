"""Which label some polygons and points give to each of a scene's tiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from spark_bovw.common.types import Floats, Integers, Mask

NO_LABEL = -1
_LEAST_COVERED = 0.5  # of a tile
_EQUAL = 1e-6  # Shares that differ by less are a tie.


class Coverage(NamedTuple):
    labels: Integers
    """For each tile, or `NO_LABEL`."""
    is_used: Mask
    """For each shape, whether it touches a tile that has its label."""


def label_tiles(boxes: Floats, shapes: Sequence[Any], labels: Integers) -> Coverage:
    """A tile takes the label of most of the points in it, or else of most of its area.

    It has none in a tie, or if it has no point and lies mostly outside all polygons.
    """
    tiles = shapely.box(*boxes.T)
    tree = shapely.STRtree(tiles)
    geometries = shapely.make_valid(np.array(shapes, object))
    are_points = shapely.get_dimensions(np.array(shapes, object)) == 0
    count = labels.max() + 1
    areas = np.zeros((len(tiles), count))
    for label in np.unique(labels[~are_points]):
        areas[:, label] = _covered(tree, geometries[~are_points & (labels == label)])
    areas[_covered(tree, geometries[~are_points]) < _LEAST_COVERED - _EQUAL] = 0

    points, owners = shapely.get_parts(geometries[are_points], return_index=True)
    hits, holders = tree.query(points, "intersects")
    # A point on a border belongs to the tile that starts there.
    is_inside = (shapely.get_coordinates(points[hits]) < boxes[holders, 2:]).all(axis=1)
    votes = np.zeros_like(areas)
    np.add.at(votes, (holders[is_inside], labels[are_points][owners[hits[is_inside]]]), 1)

    chosen = _winners(np.where(votes.any(axis=1, keepdims=True), votes, areas))
    touching, touched = tree.query(geometries, "intersects")
    is_used = np.zeros(len(shapes), bool)
    is_used[touching[chosen[touched] == labels[touching]]] = True
    return Coverage(chosen, is_used)


def _covered(tree: Any, polygons: Any) -> Floats:
    """The share of each tile that lies in any of the polygons."""
    pieces = shapely.get_parts(shapely.union_all(polygons))
    hits, tiles = tree.query(pieces, "intersects")
    areas = shapely.area(shapely.intersection(pieces[hits], tree.geometries[tiles]))
    shares: Floats = np.bincount(tiles, areas, len(tree)) / shapely.area(tree.geometries)
    return shares


def _winners(scores: Floats) -> Integers:
    best = scores.max(axis=1, keepdims=True)
    is_clear = (best[:, 0] > 0) & ((scores > best - _EQUAL).sum(axis=1) == 1)
    return np.where(is_clear, scores.argmax(axis=1), NO_LABEL)
