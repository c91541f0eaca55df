"""Partitions that are in memory, for calling a learner with no engine."""

from dataclasses import dataclass
from functools import reduce

from spark_bovw.learning.partitions import add, on_grid


@dataclass(frozen=True)
class LocalPartitions:
    partitions: list

    def collect(self, function):
        return [function(each) for each in self.partitions]

    def total(self, function):
        return reduce(add, (on_grid(function(each)) for each in self.partitions), {})

    def in_pieces(self, cut):
        pieces = self.collect(cut)
        return lambda names: LocalPartitions([{n: each[n] for n in names} for each in pieces])
