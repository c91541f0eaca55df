"""Results and sums from tasks, on any engine. They travel as pickles in a table's cells."""

import math
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Generic, TypeVar

import pyarrow as pa

from spark_bovw.common.arrow import Batches, groups, one_row, schema_of, values_of
from spark_bovw.common.types import Element, Result
from spark_bovw.engine.tasks import Scratch, Stored
from spark_bovw.learning.partitions import Sums, add, on_grid

if TYPE_CHECKING:
    from spark_bovw.engine.base import Engine
    from spark_bovw.engine.table import Table

Partition = TypeVar("Partition")

FAN_IN = 8  # the most partial sums that one task, or the driver, adds up
_PICKLED = schema_of(id=int, value=bytes)


@dataclass(frozen=True)
class Loaded(Generic[Element, Partition]):
    """Partitions that tasks load from a list of items."""

    engine: "Engine"
    items: Sequence[Element]
    load: Callable[[Element], Partition]

    def collect(self, function: Callable[[Partition], Result]) -> list[Result]:
        task = partial(of_loaded, function, self.load)
        return results(self.engine, task, self.items, self._tasks)

    def total(self, function: Callable[[Partition], Sums]) -> Sums:
        """Tasks add their sums in a tree, so that the driver gets only a few."""
        with self.engine.scope():
            count = self._tasks
            task = partial(_sum, partial(of_loaded, function, self.load), self.items)
            sums = self.engine.numbers(len(self.items), count).apply(task, _PICKLED)
            while count > FAN_IN:
                count = math.ceil(count / FAN_IN)
                sums = sums.in_groups(count, "id").apply(_sum_again, _PICKLED, are_wide=True)
            return reduce(add, (pickle.loads(row.value) for row in sums.rows()), {})

    @property
    def _tasks(self) -> int:
        # Few tasks, since each returns large sums.
        return self.engine.task_count(len(self.items), per_core=1)


def of_loaded(
    function: Callable[[Partition], Result], load: Callable[[Element], Partition], item: Element
) -> Result:
    return function(load(item))


def results(
    engine: "Engine", function: Callable[[Element], Result], items: Sequence[Element], tasks: int
) -> list[Result]:
    with engine.scope():
        found = engine.numbers(len(items), tasks).apply(partial(_each, function, items), _PICKLED)
        return [pickle.loads(row.value) for row in sorted(found.rows(), key=attrgetter("id"))]


def stored(
    table: "Table", key: str, load: Callable[[pa.Table], Iterable[object]], scratch: Scratch
) -> list[Stored]:
    """A file for each partition that `load` gives, in the order of the key."""
    found = table.apply(partial(_store, key, load, scratch), _PICKLED).rows()
    files_by_key = dict(pickle.loads(row.value) for row in found)
    return [file for value in sorted(files_by_key) for file in files_by_key[value]]


def _pickled(number: int, value: object) -> pa.Table:
    return one_row(_PICKLED, number, pickle.dumps(value))


def _each(
    function: Callable[[Element], object], items: Sequence[Element], batches: Batches
) -> Batches:
    return (_pickled(number, function(items[number])) for number in values_of(batches, "id"))


def _sum(
    function: Callable[[Element], Sums], items: Sequence[Element], batches: Batches
) -> Batches:
    if numbers := list(values_of(batches, "id")):
        sums = (on_grid(function(items[number])) for number in numbers)
        yield _pickled(numbers[0], reduce(add, sums))


def _sum_again(batches: Batches) -> Batches:
    number = 0
    total = Sums()
    for batch in batches:
        for value in batch["value"].to_pylist():
            total = add(total, pickle.loads(value))
        if len(batch):
            number = batch["id"][-1].as_py()
    yield _pickled(number, total)


def _store(
    key: str, load: Callable[[pa.Table], Iterable[object]], scratch: Scratch, batches: Batches
) -> Batches:
    for rows in groups(batches, key):
        files = [scratch.store(partition) for partition in load(rows)]
        yield _pickled(0, (rows[key][0].as_py(), files))
