"""What a step may ask of an engine.

An engine implements the abstract methods. Tasks read and write images and encodings themselves, so
its tables hold only narrow rows. A task's function reaches each worker once, with all that it
holds, such as codebooks or a model.
"""

import functools
import re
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
from spark_bovw.common.types import Element, Result
from spark_bovw.engine import partitions
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.engine.probe import Report
from spark_bovw.engine.removal import remove_folder
from spark_bovw.engine.table import Table
from spark_bovw.engine.tasks import TEMPORARY, OnBatches, Scratch, Stored
from spark_bovw.learning.partitions import Divisible, Partitions
from spark_bovw.storage.location import Location

Producer = Callable[[Element], Iterable[pa.Table]]
ViewMaker = Callable[[str, Table], None]

TASKS_PER_CORE = 8  # enough to balance the load, and few enough to add little overhead
_MOST_ITEMS_PER_TASK = 64
_FEW_TASKS = 64  # Fewer stay as they are, so that machines of any size cut a small job alike.
_SQL_TYPES = {
    pa.string(): "string",
    pa.binary(): "binary",
    pa.bool_(): "boolean",
    pa.int64(): "bigint",
    pa.float32(): "float",
    pa.float64(): "double",
}
_VIEW_NAME = re.compile("spark_bovw_[0-9a-f]{32}")


class Engine(ABC):
    name: ClassVar[str]
    list_type: ClassVar[str]
    """The format string for a list type in this engine's SQL, such as `array<{}>`."""

    def __init__(self) -> None:
        self.stated_tasks: int | None = None
        """The setting `spark.partitions`."""
        self._folder: Location | None = None
        self._held = ExitStack()
        """What the present scope must release."""
        self._uncreated: dict[str, Callable[[], None]] = {}
        """For each view that no query has needed yet, the function that creates it."""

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
    def create_applied(
        self, name: str, table: Table, function: OnBatches, schema: pa.Schema, *, are_wide: bool
    ) -> None:
        """Create a view of this name, with the rows of `Table.apply`."""

    @abstractmethod
    def create_cached(self, name: str, table: Table, *, may_be_long: bool) -> None:
        """Create a view of this name, with the rows of `Table.cache`."""

    @abstractmethod
    def create_pinned(self, name: str, table: Table) -> None:
        """Create a view of this name, with the rows of `Table.pinned`."""

    @abstractmethod
    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        """The rows of a query, in its order. The views that it reads have been created."""

    def declare(self, source: Table, columns: Iterable[str], create: ViewMaker) -> Table:
        """A table that reads a new view, which is created from `source` when a query needs it."""
        name = f"spark_bovw_{uuid.uuid4().hex}"

        def create_view() -> None:
            self.create_views(source)
            create(name, source)

        self._uncreated[name] = self._in_present_scope(create_view)
        self.on_release(partial(self._uncreated.pop, name, None))
        return Table(self, f"SELECT * FROM {name}", tuple(columns))

    def create_views(self, table: Table) -> None:
        """Create the views that the table reads, unless they exist."""
        for name in views_in(table):
            if name in self._uncreated:
                self._uncreated[name]()
                del self._uncreated[name]

    def run(
        self,
        attempt: Callable[[], Result],
        folder: Location | None,
        on_damage: Callable[[], object] | None = None,
    ) -> Result:
        """Run a whole job. It may keep temporary files in `folder`, which all tasks can reach."""

        def attempt_in_scope() -> Result:
            with self.scope():
                return attempt()

        log.info("engine: %s", self.description)
        self._folder = folder
        try:
            with interruptible(), self.titled("spark-bovw"):
                result = with_retries(attempt_in_scope, on_damage)
                if folder:
                    remove_folder(self, folder / TEMPORARY)  # with what a killed job left
        finally:
            self.restore()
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
        with self.explaining(), self.titled(title), progress(title, self.task_progress):
            yield

    def lazily(self, make: Callable[[], Table]) -> Callable[[], Table]:
        """A table that is made only when needed, and then lasts as long as the present scope."""
        return functools.cache(self._in_present_scope(make))

    def _in_present_scope(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Wrap a function, so that what it makes belongs to this scope, wherever it is called."""
        present = self._held

        def call() -> Result:
            inner = self._held
            self._held = present
            try:
                return function()
            finally:
                self._held = inner

        return call

    def on_release(self, action: Callable[[], object]) -> None:
        self._held.callback(action)

    def task_count(self, items: int, per_core: int = TASKS_PER_CORE) -> int:
        """How many tasks should share some items, each about as much work as a chunk of images."""
        usual = max(per_core * self.cores, items // _MOST_ITEMS_PER_TASK)
        count = max(1, min(items, self.stated_tasks or usual))
        if self.stated_tasks or count < max(self.cores, _FEW_TASKS):
            return count
        return count - count % self.cores  # A last wave of few tasks would leave most cores idle.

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
    ) -> Divisible[Result]:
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

    def temporary(self, name: str) -> Location:
        """A folder that all tasks can reach, and that lasts until the job has succeeded."""
        assert self._folder
        return self._folder / TEMPORARY / name

    def scratch(self) -> Scratch:
        """A new folder that all tasks can reach, and that lasts until the scope ends."""
        folder = self.temporary(uuid.uuid4().hex)

        def remove(failure: type[BaseException] | None, *_: object) -> None:
            if failure:  # Tasks may no longer run.
                folder.delete()
            else:
                remove_folder(self, folder)

        self._held.push(remove)
        return Scratch(folder, is_private=False)

    def null(self, kind: pa.DataType) -> str:
        return f"CAST(NULL AS {self.sql_type(kind)})"

    def sql_type(self, kind: pa.DataType) -> str:
        if pa.types.is_list(kind):
            return self.list_type.format(self.sql_type(kind.value_type))
        return _SQL_TYPES[kind]

    # An engine overrides the rest where it has something to add.

    def explaining(self) -> AbstractContextManager[None]:
        """Translate failures of the engine and its tasks into our errors. Each scope uses this."""
        return nullcontext()

    def titled(self, title: str) -> AbstractContextManager[None]:
        """Name a block's work in the engine's own monitor, such as Spark's web page."""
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

    def survey(self, probe: Callable[[int], Report]) -> list[Report]:
        """Run `probe` on as many workers as possible, and return its results."""
        return self.map(probe, range(2 * self.cores))


def views_in(table: Table) -> list[str]:
    """The names of the views that a table's own query reads, once for each time that it does."""
    return _VIEW_NAME.findall(table.query)


def _produce(function: Producer[Element], items: Sequence[Element], batches: Batches) -> Batches:
    for number in values_of(batches, "id"):
        yield from function(items[number])
