"""The connected parts of a graph that is a DataFrame.

Each task takes all edges of some nodes, and turns what they connect into stars. A long path then
shrinks by more in each round, where passing names along it would take a round for each edge.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.cluster.executors import Cluster
from spark_bovw.learning.components import last_connected

_EDGES = pa.schema({"node": pa.string(), "root": pa.string()})


def components(cluster: Cluster, edges: DataFrame) -> DataFrame:
    """From two columns of names: each `node`, and as `root` the last that it is connected to."""
    stars = edges.toDF(*_EDGES.names)
    while True:
        dealt = stars.union(stars.select("root", "node")).repartition("node")
        # Without the checkpoint, each round's plan would hold all those before it.
        stars = cluster.apply(_contracted, dealt, _EDGES).distinct().localCheckpoint()
        if stars.groupBy("node").agg(sql.count("*").alias("roots")).where("roots > 1").isEmpty():
            return stars


def _contracted(edges: Iterator[pa.Table]) -> Iterator[pa.Table]:
    table = pa.concat_tables([*edges] or [_EDGES.empty_table()])
    names = pa.chunked_array([c for column in table.columns for c in column.chunks], pa.string())
    names = names.unique().sort()
    left, right = (pc.index_in(column, names).to_numpy() for column in table.columns)
    roots = last_connected(left, right, len(names))
    yield pa.table([names, names.take(roots)], schema=_EDGES)
