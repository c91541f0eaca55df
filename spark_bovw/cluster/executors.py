"""Running plain functions on the executors.

A function is broadcast once, with all that it holds, such as codebooks or a model. Items are small
references to data; tasks read and write the data themselves, so none of it crosses the JVM.
"""

import gc
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from typing import Any, Generic, TypeVar

import cv2
from py4j.protocol import Py4JJavaError
from pyspark import RDD, Broadcast, SparkContext, TaskContext
from pyspark.sql import SparkSession
from threadpoolctl import threadpool_limits

from spark_bovw.cluster.session import start_context
from spark_bovw.common.console import progress
from spark_bovw.errors import InputError, SetupError, StorageError
from spark_bovw.learning.sums import Sums, add, on_grid

Item = TypeVar("Item")
Shard = TypeVar("Shard")
Result = TypeVar("Result")

_TASKS_PER_CORE = 8  # enough to even out the cores, and few enough to cost nothing
_MOST_ITEMS_PER_TASK = 64
_BAD_ENVIRONMENT = re.compile(r"(No module named|Python in worker has diff|Cannot run program).*")
_BAD_STORAGE = re.compile(r"(?:StorageError|PermissionError): (.*)")


class Cluster:
    """Spark starts when it is first needed, so a job with nothing to do never waits for it."""

    def __init__(self, master: str | None = None, partitions: int | None = None) -> None:
        self._master, self._partitions, self._title = master, partitions, ""

    @cached_property
    def context(self) -> SparkContext:
        return start_context(self._master)

    @property
    def session(self) -> SparkSession:
        return SparkSession(self.context)

    @property
    def cores(self) -> int:
        return self.context.defaultParallelism

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        """Name the Spark jobs inside, and show their progress."""
        self._title = title
        with progress(title, self._task_counts):
            yield

    def task_count(self, items: int, per_core: int = _TASKS_PER_CORE) -> int:
        usual = max(per_core * self.cores, items // _MOST_ITEMS_PER_TASK)
        return min(items, self._partitions or usual)

    def spread(self, items: Sequence[Item], tasks: int) -> "RDD[list[Item]]":
        """One run of consecutive items for each task."""
        runs = [
            items[len(items) * n // tasks : len(items) * (n + 1) // tasks] for n in range(tasks)
        ]
        return self.context.parallelize(map(list, runs), tasks)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self.map_runs(partial(map, function), items)

    def map_runs(
        self, function: Callable[[list[Item]], Iterable[Result]], items: Sequence[Item]
    ) -> list[Result]:
        """As `map`, for a function that gains from seeing consecutive items together."""
        if not items:
            return []
        return self.collect(function, self.spread(items, self.task_count(len(items))))

    def collect(
        self, function: Callable[[Item], Iterable[Result]], items: "RDD[Item]"
    ) -> list[Result]:
        with self._applied(partial(_listed, function), items) as results:
            return [result for some in results.collect() for result in _unwrap(some)]

    def total(self, function: Callable[[Item], Sums], items: "RDD[Item]") -> Sums:
        with self._applied(function, items) as results:
            sums: Sums | InputError = results.treeReduce(_add_unless_failed)
        return _unwrap(sums)

    def shards(
        self, items: Sequence[Item], load: Callable[[Item], Shard]
    ) -> "_Shards[Item, Shard]":
        """Data for an iterative learner. Each task returns large sums, so there are few tasks."""
        return _Shards(self, self.spread(items, self.task_count(len(items), per_core=1)), load)

    @contextmanager
    def _applied(self, function: Callable[[Item], Any], items: "RDD[Item]") -> Iterator["RDD[Any]"]:
        self.context.setJobDescription(self._title)
        shared = self.context.broadcast(function)
        try:
            yield items.map(partial(_call, shared))
        except Py4JJavaError as error:
            raise explain_failure(error) from error
        finally:
            shared.destroy()

    def _task_counts(self) -> tuple[int, int]:
        if "context" not in vars(self):
            return 0, 0
        tracker = self.context.statusTracker()
        active = [info for n in tracker.getActiveStageIds() if (info := tracker.getStageInfo(n))]
        return sum(info.numCompletedTasks for info in active), sum(info.numTasks for info in active)


def explain_failure(error: Exception) -> Exception:
    """A failed job's cause in one line, where it is one that users can mend."""
    if cause := _BAD_ENVIRONMENT.search(str(error)):
        return SetupError(
            f"the executors lack the driver's Python environment ({cause[0]}): ship it with "
            "--archives, set spark.pyspark.python, and try it with spark-bovw check"
        )
    if cause := _BAD_STORAGE.search(str(error)):
        return StorageError(cause[1])
    return error


@dataclass(frozen=True)
class _Shards(Generic[Item, Shard]):
    cluster: Cluster
    runs: "RDD[list[Item]]"
    load: Callable[[Item], Shard]

    def collect(self, function: Callable[[Shard], Result]) -> list[Result]:
        return self.cluster.collect(partial(_each, function, self.load), self.runs)

    def total(self, function: Callable[[Shard], Sums]) -> Sums:
        return self.cluster.total(partial(_summed, function, self.load), self.runs)


def _each(
    function: Callable[[Shard], Result], load: Callable[[Item], Shard], run: list[Item]
) -> Iterator[Result]:
    return (function(load(item)) for item in run)


def _summed(
    function: Callable[[Shard], Sums], load: Callable[[Item], Shard], run: list[Item]
) -> Sums:
    return reduce(add, map(on_grid, _each(function, load, run)))


def _listed(function: Callable[[Item], Iterable[Result]], item: Item) -> list[Result]:
    return list(function(item))


def _call(shared: "Broadcast[Callable[[Item], Result]]", item: Item) -> Result | InputError:
    """A user's mistake travels back as a value: a failed task would be retried, and logged."""
    task = TaskContext.get()
    _limit_threads(max(1, int(task.cpus())) if task else 1)
    try:
        return shared.value(item)
    except InputError as error:
        return error
    finally:
        _freeze_libraries()


def _unwrap(result: Result | InputError) -> Result:
    if isinstance(result, InputError):
        raise result
    return result


def _add_unless_failed(left: Sums | InputError, right: Sums | InputError) -> Sums | InputError:
    if isinstance(left, InputError):
        return left
    return right if isinstance(right, InputError) else add(left, right)


@cache
def _limit_threads(cpus: int) -> None:
    threadpool_limits(cpus)
    cv2.setNumThreads(cpus)


@cache
def _freeze_libraries() -> None:
    """Spark collects garbage after each task, which would walk all that numba has imported."""
    gc.freeze()
