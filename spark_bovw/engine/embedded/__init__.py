"""The embedded engine: DuckDB for queries, and this machine's cores for tasks. It needs no Java.

Tables pass between the two as temporary files, and DuckDB spills to disk, so that memory does not
grow with a table's length.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.common.sequences import split_evenly
from spark_bovw.common.temporary import private_folder
from spark_bovw.common.types import Element, Result
from spark_bovw.engine.base import Engine
from spark_bovw.engine.embedded.pool import WorkerPool
from spark_bovw.engine.embedded.wide import sorted_through_disk
from spark_bovw.engine.table import Table, quoted
from spark_bovw.engine.tasks import BATCH_ROWS, WIDE_BATCH_ROWS, OnBatches, Scratch, on_batches
from spark_bovw.errors import SetupError
from spark_bovw.storage.location import Location

_FIRST_MEMORY = 192 << 20  # It is doubled for a query that cannot spill enough.
_MOST_THREADS = 4  # Each needs memory of its own, and queries are a small part of a job.
_TASK_ROWS = 50_000
_LONG_JOB = 3 * 3600
# The functions of Spark's that the steps use, and that DuckDB names otherwise.
_MACROS = {
    "array_size(list)": "len(list)",
    "btrim(text, characters)": "trim(text, characters)",
    "explode(list)": "unnest(list)",
    "rint(x)": "round_even(x, 0)",
    "sha2(text, bits)": "sha256(text)",
    "shiftleft(x, bits)": "x << bits",
    "sort_array(list)": "list_sort(list)",
}


@dataclass(frozen=True)
class _Workspace:
    """What the outermost scope opens."""

    folder: Path
    database: duckdb.DuckDBPyConnection


class EmbeddedEngine(Engine):
    name = "embedded"
    list_type = "{}[]"

    def __init__(self) -> None:
        super().__init__()
        self._pool = WorkerPool(self.expect_work)
        self._opened: _Workspace | None = None
        self._memory = _FIRST_MEMORY
        self._has_advised = False

    @property
    def description(self) -> str:
        return f"embedded, on {self.cores} of this machine's cores"

    @property
    def cores(self) -> int:
        return self._pool.size

    @contextmanager
    def scope(self) -> Iterator[None]:
        with super().scope():
            if self._opened is None:
                self._open()
            yield

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:  # Arrow re-raises DuckDB's errors as OSError.
            if "Out of Memory" not in str(error) and "No space left" not in str(error):
                raise
            raise SetupError(
                f"this machine has too little memory, or too little room in "
                f"{tempfile.gettempdir()}, for a step of the job. Set TMPDIR to a larger disk, "
                f"or use a cluster ({str(error).splitlines()[0]})"
            ) from error

    def numbers(self, count: int, tasks: int) -> Table:
        return Table(self, f"SELECT * FROM range({count}) n(id)", ("id",)).in_ranges(tasks, "id")

    def create_applied(
        self, name: str, table: Table, function: OnBatches, schema: pa.Schema, *, are_wide: bool
    ) -> None:
        scratch = self.scratch()
        inputs = self._with_enough_memory(partial(self._share_out, table, are_wide, scratch.folder))
        outputs = self._pool.run(partial(_apply_to_file, function, schema), inputs, scratch)
        for file in inputs:
            Path(file).unlink()
        self._database.read_parquet(outputs, hive_partitioning=False).create_view(name)

    def map(self, function: Callable[[Element], Result], items: Sequence[Element]) -> list[Result]:
        """The results come straight from the workers, with no table between."""
        shares = split_evenly(items, self.task_count(len(items)))
        with self.scope():
            found = self._pool.run(partial(_apply_to_each, function), shares, self.scratch())
        return list(chain.from_iterable(found))

    def create_cached(self, name: str, table: Table, *, may_be_long: bool) -> None:
        self.create_pinned(name, table)

    def create_pinned(self, name: str, table: Table) -> None:
        self.fetch(f"CREATE TABLE {name} AS {table.query}")
        self.on_release(partial(self.fetch, f"DROP TABLE {name}"))

    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        return self._with_enough_memory(
            lambda: self._database.execute(_in_dialect(query)).fetchall()
        )

    def scratch(self) -> Scratch:
        assert self._opened
        folder = tempfile.TemporaryDirectory(dir=self._opened.folder)
        self.on_release(folder.cleanup)
        return Scratch(Location(folder.name), is_private=True)

    def expect_work(self, core_seconds: float) -> None:
        if core_seconds / self.cores > _LONG_JOB and not self._has_advised:
            self._has_advised = True
            log.warning(
                "this will take about %.0f hours on this machine. To use a cluster, stop it and "
                "give the same options to spark-submit jobs/COMMAND.py, or add --master "
                "sc://HOST:PORT. The work that is finished will be kept",
                core_seconds / self.cores / 3600,
            )

    def task_progress(self) -> tuple[int, int]:
        return self._pool.progress

    @property
    def _database(self) -> duckdb.DuckDBPyConnection:
        assert self._opened, "tables exist only inside a scope"
        return self._opened.database

    def _open(self) -> None:
        folder = self._held.enter_context(private_folder())
        settings: dict[str, Any] = {
            "threads": min(self.cores, _MOST_THREADS),
            "memory_limit": f"{self._memory}B",
            "temp_directory": str(folder / "spilled"),
            "preserve_insertion_order": False,
            "default_null_order": "nulls_first_on_asc_last_on_desc",  # as in Spark
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        self._opened = _Workspace(folder, duckdb.connect(config=settings))
        self.on_release(self._close)
        # In a notebook without ipywidgets, DuckDB has no progress bar, and refuses this setting.
        with suppress(duckdb.InvalidInputException):
            self.fetch("SET enable_progress_bar = false")
        self.fetch(";".join(f"CREATE MACRO {name} AS {body}" for name, body in _MACROS.items()))

    def _close(self) -> None:
        self._database.close()
        self._opened = None

    def _with_enough_memory(self, work: Callable[[], Result]) -> Result:
        while True:
            try:
                return self._stoppable(work)
            except (duckdb.Error, OSError) as error:
                if "Out of Memory" not in str(error) or 4 * self._memory > machine.memory():
                    raise
                self._memory *= 2
                self._database.execute(f"SET memory_limit = '{self._memory}B'")

    def _stoppable(self, work: Callable[[], Result]) -> Result:
        """Run the work in a thread. In the main one, DuckDB sees Ctrl-C late, as another error."""
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(work)
            try:
                return running.result()
            finally:
                while wait([running], 0.05).not_done:
                    self._database.interrupt()

    def _share_out(self, table: Table, are_wide: bool, folder: Location) -> list[str]:
        """Write each task's rows to a file. There is always one task, even for no rows."""
        plan = table.partitioning
        if plan is None:
            keys: tuple[str, ...] = ()
            task_rows: float = _TASK_ROWS
        else:
            keys = plan.keys
            task_rows = table.count() / plan.tasks if plan.tasks > 1 else math.inf
        reader = self._in_task_order(table, are_wide, folder)
        files = []
        for task, pieces in groupby(_by_task(reader, keys, task_rows), attrgetter("task")):
            files.append(_write_stream(folder / str(task), reader.schema, pieces))
        return files or [_write_stream(folder / "0", reader.schema, ())]

    def _in_task_order(
        self, table: Table, are_wide: bool, folder: Location
    ) -> pa.RecordBatchReader:
        batch_rows = WIDE_BATCH_ROWS if are_wide else BATCH_ROWS
        query = self._database.sql(_in_dialect(table.query))
        plan = table.partitioning
        if plan is None:
            return query.to_arrow_reader(batch_rows)
        order = _in_dialect(", ".join(map(quoted, (*plan.keys, *plan.then_by))))
        if are_wide:
            return sorted_through_disk(self._database, query, order, folder.path)
        return query.order(order).to_arrow_reader(batch_rows)


def _apply_to_each(function: Callable[[Element], Result], items: Iterable[Element]) -> list[Result]:
    return [function(item) for item in items]


def _apply_to_file(function: OnBatches, schema: pa.Schema, file: str) -> str:
    """Read an Arrow file, and return the name of a Parquet file that has the function's rows."""
    output = f"{file}.parquet"
    with (
        pa.OSFile(file) as source,
        pq.ParquetWriter(output, schema, use_dictionary=False, write_statistics=False) as writer,
    ):
        for batch in on_batches(function, schema, pa.ipc.open_stream(source)):
            writer.write_batch(batch)
    return output


class _Piece(NamedTuple):
    """Some of a task's rows."""

    task: int
    rows: pa.RecordBatch


def _write_stream(file: Location, schema: pa.Schema, pieces: Iterable[_Piece]) -> str:
    with pa.ipc.new_stream(file.path, schema) as writer:
        for piece in pieces:
            writer.write_batch(piece.rows)
    return file.path


def _in_dialect(query: str) -> str:
    return query.replace("`", '"')


def _by_task(
    batches: Iterable[pa.RecordBatch], keys: Sequence[str], task_rows: float
) -> Iterator[_Piece]:
    """Cut sorted rows into tasks of about `task_rows` each, but never between equal keys."""
    task = 0
    rows_before = 0
    previous_key = None
    for batch in batches:
        start = 0
        for row, key in enumerate(_keys_of(batch, keys)):
            may_cut = not keys or key != previous_key
            if may_cut and rows_before // task_rows > task:
                if row > start:
                    yield _Piece(task, batch[start:row])
                task = int(rows_before // task_rows)
                start = row
            rows_before += 1
            previous_key = key
        yield _Piece(task, batch[start:])


def _keys_of(batch: pa.RecordBatch, keys: Sequence[str]) -> Iterable[tuple[object, ...]]:
    if not keys:
        return repeat((), len(batch))
    return zip(*(batch[name].to_pylist() for name in keys), strict=True)
