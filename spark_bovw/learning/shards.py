"""Data in pieces, wherever they are. Learners see only this, so they run with or without Spark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic, Protocol, TypeVar

from spark_bovw.learning.sums import Sums, add, on_grid

Shard = TypeVar("Shard", covariant=True)
Result = TypeVar("Result")


class Shards(Protocol[Shard]):
    def collect(self, function: Callable[[Shard], Result]) -> list[Result]:
        """The function's result for each shard, in order."""

    def total(self, function: Callable[[Shard], Sums]) -> Sums:
        """The sum of the function's results, whatever the order of the work."""


@dataclass(frozen=True)
class LocalShards(Generic[Shard]):
    shards: Sequence[Shard]

    def collect(self, function: Callable[[Shard], Result]) -> list[Result]:
        return [function(shard) for shard in self.shards]

    def total(self, function: Callable[[Shard], Sums]) -> Sums:
        return reduce(add, (on_grid(function(shard)) for shard in self.shards), {})
