"""What a step may ask of an engine.

An engine implements the abstract methods. Tasks read and write images and encodings themselves, so
its tables hold only narrow rows. A task's function reaches each worker once, with all that it
holds, such as codebooks or a model.
"""

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa

from spark_bovw.common.arrow import Batches, values_of
from spark_bovw.common.console import log, progress
from spark_bovw.common.interrupts import interruptible
from spark_bovw.common.types import Element, Json, Result
from spark_bovw.engine import partitions
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.engine.table import Table
from spark_bovw.engine.tasks import TEMPORARY, OnBatches, Scratch, Stored
from spark_bovw.learning.partitions import Partitions
from spark_bovw.storage.location import Location

Producer = Callable[[Element], Iterable[pa.Table]]

TASKS_PER_CORE = 8  # enough to balance the load, and few enough to add little overhead
_MOST_ITEMS_PER_TASK = 64
_TYPES = {pa.string(): "string", pa.binary(): "binary", pa.bool_(): "boolean"}
_TYPES |= {pa.int64(): "bigint", pa.float32(): "float", pa.float64(): "double"}


class Engine(ABC):
    name: ClassVar[str]
    list_type: ClassVar[str]
    """The format string for a list type in this engine's SQL, such as `array<{}>`."""

    def __init__(self) -> None:
        self.stated_tasks: int | None = None
        """The setting `spark.partitions`."""
        self._folder: Location | None = None
        self._held = ExitStack()

    @property
    @abstractmethod
    def description(self) -> str:
        """The engine's name and where it runs, for the log."""

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def numbers(self, count: int, tasks: int) -> Table:
        """A table whose `id` counts from 0, split into `tasks` ranges for the next `apply`."""

    @abstractmethod
    def apply(
        self, function: OnBatches, table: Table, schema: pa.Schema, *, are_wide: bool
    ) -> Table:
        """See `Table.apply`."""

    @abstractmethod
    def cache(self, table: Table, *, may_be_long: bool) -> Table:
        """See `Table.cache`."""

    @abstractmethod
    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        """The rows of a query, in its order."""

    def checkpoint(self, table: Table, *, is_repeated: bool) -> Table:
        return table.cache()

    def run(
        self,
        attempt: Callable[[], Result],
        folder: Location | None,
        on_damage: Callable[[], object] | None = None,
    ) -> Result:
        """Run a whole job. It may keep temporary files in `folder`, which all tasks can reach."""
        log.info("engine: %s", self.description)
        self._folder = folder
        try:
            with interruptible():
                result = with_retries(self.scope()(attempt), on_damage)
        finally:
            self.restore()
        if folder:
            (folder / TEMPORARY).delete()  # This also removes what a killed job left.
        return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        """On exit, release the tables and functions that were made inside the block."""
        outer = self._held
        try:
            with self.explaining(), ExitStack() as self._held:
                yield
        finally:
            self._held = outer

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        """A scope whose progress is shown."""
        with self.scope(), self.shown(title):
            yield

    @contextmanager
    def shown(self, title: str) -> Iterator[None]:
        """Show the progress of a block. Unlike `stage`, this does not release its tables."""
        with self.explaining(), progress(title, self.task_progress):
            yield

    def lazily(self, make: Callable[[], Table]) -> Callable[[], Table]:
        """A table that is made only when needed, and then lasts as long as the present scope."""
        present = self._held

        @functools.cache
        def table() -> Table:
            inner, self._held = self._held, present
            try:
                return make()
            finally:
                self._held = inner

        return table

    def on_release(self, action: Callable[[], object]) -> None:
        self._held.callback(action)

    def task_count(self, items: int, per_core: int = TASKS_PER_CORE) -> int:
        """How many tasks should share some items, each about as much work as a chunk of images."""
        usual = max(per_core * self.cores, items // _MOST_ITEMS_PER_TASK)
        return max(1, min(items, self.stated_tasks or usual))

    def produce(
        self, function: Producer[Element], items: Sequence[Element], schema: pa.Schema
    ) -> Table:
        """A table of the rows that the function gives for each item."""
        numbers = self.numbers(len(items), self.task_count(len(items)))
        return numbers.apply(partial(_produce, function, items), schema)

    def table(self, rows: pa.Table) -> Table:
        return self.produce(iter, [[rows]], rows.schema)

    def map(self, function: Callable[[Element], Result], items: Sequence[Element]) -> list[Result]:
        """The function's result for each of a bounded number of items, in order."""
        return partitions.results(self, function, items, self.task_count(len(items)))

    def read_each_round(
        self, items: Sequence[Element], load: Callable[[Element], Result]
    ) -> Partitions[Result]:
        """Data for an iterative learner, which tasks load anew in each round."""
        return partitions.Loaded(self, items, load)

    def read_once(
        self, table: Table, key: str, load: Callable[[pa.Table], Iterable[Result]]
    ) -> Partitions[Result]:
        """Like `read_each_round`, but the data is loaded once and kept on disk between rounds.

        `load` is called with the rows of each key. Partition the table with `in_ranges` first.
        """
        files = partitions.stored(table, key, load, self.scratch())
        return self.read_each_round(files, Stored.load)

    def scratch(self) -> Scratch:
        """A new folder that all tasks can reach, and that lasts until the scope ends."""
        assert self._folder
        folder = self._folder / TEMPORARY / uuid.uuid4().hex
        self.on_release(folder.delete)
        return Scratch(folder, is_private=False)

    def null(self, kind: pa.DataType) -> str:
        return f"CAST(NULL AS {self.sql_type(kind)})"

    def sql_type(self, kind: pa.DataType) -> str:
        is_list = pa.types.is_list(kind)
        return self.list_type.format(self.sql_type(kind.value_type)) if is_list else _TYPES[kind]

    # An engine overrides the rest where it has something to add.

    def explaining(self) -> AbstractContextManager[None]:
        """Translate failures of the engine and its tasks into our errors. Each scope uses this."""
        return nullcontext()

    def expect(self, rows: int) -> None:  # noqa: B027
        """Plan later queries for a table of this length."""

    def expect_work(self, core_seconds: float) -> None:  # noqa: B027
        """Tell the user if this is the wrong engine for so much work."""

    def restore(self) -> None:  # noqa: B027
        """Undo what a job changed in a session of the user's."""

    def task_progress(self) -> tuple[int, int]:
        """The numbers of finished and of all tasks in the running work, or zeros."""
        return 0, 0

    def shipped_file(self, name: str) -> str:
        """The path of a file that was sent along with the job."""
        return name

    def survey(self, probe: Callable[[int], Json]) -> list[Json]:
        """Run `probe` on as many workers as possible, and return its results."""
        return self.map(probe, range(2 * self.cores))

    def _named(self, columns: Iterable[str], create: Callable[[str], object]) -> Table:
        """The table that `create` registers under a new name."""
        create(name := f"spark_bovw_{uuid.uuid4().hex}")
        return Table(self, f"SELECT * FROM {name}", tuple(columns))


def _produce(function: Producer[Element], items: Sequence[Element], batches: Batches) -> Batches:
    for number in values_of(batches, "id"):
        yield from function(items[number])
