"""Data on the executors for an iterative learner, which asks only for sums and small results."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Generic, TypeVar

from pyspark import RDD, StorageLevel

from spark_bovw.cluster.executors import Cluster
from spark_bovw.learning.sums import Sums, add, on_grid

Item = TypeVar("Item")
Shard = TypeVar("Shard")
Result = TypeVar("Result")

_FAN_IN = 8  # sums that one task, or the driver, adds


@dataclass(frozen=True)
class ClusterShards(Generic[Item, Shard]):
    cluster: Cluster
    items: "RDD[Item]"
    load: Callable[[Item], Shard]

    def collect(self, function: Callable[[Shard], Result]) -> list[Result]:
        with self.cluster.scope():
            return self.cluster.applied(partial(_each, function, self.load), self.items).collect()

    def total(self, function: Callable[[Shard], Sums]) -> Sums:
        with self.cluster.scope():
            sums = self.cluster.applied(partial(_summed, function, self.load), self.items)
            return sums.treeReduce(add, tree_depth(self.items.getNumPartitions()))


def tree_depth(partitions: int) -> int:
    return max(1, math.ceil(math.log(partitions, _FAN_IN)))


def task_count(cluster: Cluster, items: int) -> int:
    """Each task returns large sums, so there are few."""
    return cluster.task_count(items, per_core=1)


def read_each_round(
    cluster: Cluster, items: Sequence[Item], load: Callable[[Item], Shard]
) -> ClusterShards[Item, Shard]:
    spread = cluster.context.parallelize(items, task_count(cluster, len(items)))
    return ClusterShards(cluster, spread, load)


def read_once(
    cluster: Cluster, items: "RDD[Item]", load: Callable[[Iterator[Item]], Iterable[Shard]]
) -> ClusterShards[Shard, Shard]:
    """Kept on the executors' disks: the system's cache then uses what memory there is."""
    shards = cluster.applied(load, items).persist(StorageLevel.DISK_ONLY)
    cluster.on_release(shards.unpersist)
    return ClusterShards(cluster, shards, _itself)


def _itself(shard: Shard) -> Shard:
    return shard


def _each(
    function: Callable[[Shard], Result], load: Callable[[Item], Shard], items: Iterator[Item]
) -> Iterator[Result]:
    return (function(load(item)) for item in items)


def _summed(
    function: Callable[[Shard], Sums], load: Callable[[Item], Shard], items: Iterator[Item]
) -> list[Sums]:
    return [reduce(add, map(on_grid, _each(function, load, items)), {})]
