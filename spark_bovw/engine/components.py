"""The connected components of a graph whose edges are a table.

Each task takes all edges of some nodes, and contracts each component that it sees into a star. A
long path then shrinks faster than by label propagation, which takes a round for each edge.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import Batches, schema_of
from spark_bovw.common.types import Integers
from spark_bovw.engine.table import Table, quoted

_TASK_EDGES = 100_000
_EDGES = schema_of("node", "root")


def components(edges: Table, count: int) -> Table:
    """Return each `node` with its `root`, the greatest name in its connected component.

    `edges` has two columns of names, and about `count` rows.
    """
    tasks = 1 + count // _TASK_EDGES
    one_end, other_end = edges.columns
    stars = edges.select(node=quoted(one_end), root=quoted(other_end))
    while True:
        both_ways = stars.union(stars.select(node="root", root="node")).in_groups(tasks, "node")
        stars = both_ways.apply(_contracted, _EDGES).distinct().cache()
        if not stars.group_by("node", roots="count(*)").where("roots > 1").count():
            return stars


def _contracted(edges: Batches) -> Batches:
    table = pa.concat_tables([*edges] or [_EDGES.empty_table()])
    ends = pa.chunked_array([*table["node"].chunks, *table["root"].chunks], pa.string())
    names = ends.unique().sort()
    left = pc.index_in(table["node"], names).to_numpy()
    right = pc.index_in(table["root"], names).to_numpy()
    roots = last_connected(left, right, len(names))
    yield pa.table([names, names.take(roots)], schema=_EDGES)


def last_connected(left: Integers, right: Integers, count: int) -> Integers:
    """For each of `count` nodes, return the highest node in its connected component."""
    roots = np.arange(count)
    while (roots[left] != roots[right]).any():
        lower, higher = np.sort([roots[left], roots[right]], axis=0)
        np.maximum.at(roots, lower, higher)
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return roots
