"""Results and sums from tasks, on any engine. They travel as pickles in a table's cells."""

import math
import pickle
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from spark_bovw.common.arrow import Batches, groups, one_row, schema_of, values_of
from spark_bovw.common.sequences import split_evenly
from spark_bovw.common.types import Element, Result
from spark_bovw.engine.tasks import Scratch, Stored
from spark_bovw.learning.partitions import Partitions, Pieces, Sums, add, on_grid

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
        return self.engine.map(partial(of_loaded, function, self.load), self.items)

    def total(self, function: Callable[[Partition], Sums]) -> Sums:
        """Tasks add their sums in a tree, so that the driver gets only a few."""
        task = partial(summed, partial(of_loaded, function, self.load))
        count = self.engine.task_count(len(self.items), per_core=1)  # Each returns large sums.
        if count <= FAN_IN:
            return reduce(add, self.engine.map(task, split_evenly(self.items, count)))
        with self.engine.scope():
            numbers = self.engine.numbers(len(self.items), count)
            sums = numbers.apply(partial(_sum, task, self.items), _PICKLED)
            while count > FAN_IN:
                count = math.ceil(count / FAN_IN)
                sums = sums.in_groups(count, "id").apply(_sum_again, _PICKLED, are_wide=True)
            return reduce(add, (pickle.loads(row.value) for row in sums.rows()), {})

    def in_pieces(self, cut: Callable[[Partition], Mapping[Hashable, Result]]) -> Pieces[Result]:
        files = self.collect(partial(_store_pieces, cut, self.engine.scratch()))

        def with_only(names: Collection[Hashable]) -> Partitions[Mapping[Hashable, Result]]:
            chosen = [{name: each[name] for name in names} for each in files]
            return Loaded(self.engine, chosen, _load_pieces)

        return with_only


def summed(function: Callable[[Element], Sums], items: Iterable[Element]) -> Sums:
    return reduce(add, (on_grid(function(item)) for item in items), {})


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


def _store_pieces(
    cut: Callable[[Partition], Mapping[Hashable, object]], scratch: Scratch, partition: Partition
) -> dict[Hashable, Stored]:
    return {name: scratch.store(piece) for name, piece in cut(partition).items()}


def _load_pieces(files: Mapping[Hashable, Stored]) -> dict[Hashable, Any]:
    return {name: file.load() for name, file in files.items()}


def _pickled(number: int, value: object) -> pa.Table:
    return one_row(_PICKLED, number, pickle.dumps(value))


def _each(
    function: Callable[[Element], object], items: Sequence[Element], batches: Batches
) -> Batches:
    return (_pickled(number, function(items[number])) for number in values_of(batches, "id"))


def _sum(
    task: Callable[[Sequence[Element]], Sums], items: Sequence[Element], batches: Batches
) -> Batches:
    if numbers := list(values_of(batches, "id")):
        yield _pickled(numbers[0], task([items[number] for number in numbers]))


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
