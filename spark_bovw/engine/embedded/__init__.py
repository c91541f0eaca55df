"""The embedded engine: DuckDB for queries, and this machine's cores for tasks. It needs no Java.

Tables pass between the two as temporary files, and DuckDB spills to disk, so that memory does not
grow with a table's length.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.common.temporary import private_folder
from spark_bovw.common.types import Result
from spark_bovw.engine.base import Engine
from spark_bovw.engine.embedded.pool import WorkerPool
from spark_bovw.engine.embedded.wide import sorted_through_disk
from spark_bovw.engine.table import Table, quoted
from spark_bovw.engine.tasks import BATCH_ROWS, WIDE_BATCH_ROWS, OnBatches, Scratch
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


class EmbeddedEngine(Engine):
    name, list_type = "embedded", "{}[]"

    def __init__(self) -> None:
        super().__init__()
        self._pool = WorkerPool(self.expect_work)
        self._opened: tuple[Path, duckdb.DuckDBPyConnection] | None = None
        self._memory, self._has_advised = _FIRST_MEMORY, False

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

    def apply(
        self, function: OnBatches, table: Table, schema: pa.Schema, *, are_wide: bool
    ) -> Table:
        scratch = self.scratch()
        inputs = self._with_enough_memory(partial(self._share_out, table, are_wide, scratch.folder))
        outputs = self._pool.run(function, schema, inputs, scratch)
        relation = self._database.read_parquet(outputs, hive_partitioning=False)
        return self._named(schema.names, relation.create_view)

    def cache(self, table: Table, *, may_be_long: bool) -> Table:
        def create(name: str) -> None:
            self.fetch(f"CREATE TABLE {name} AS {table.query}")
            self.on_release(partial(self.fetch, f"DROP TABLE {name}"))

        return self._named(table.columns, create)

    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        return self._with_enough_memory(
            lambda: self._database.execute(_in_dialect(query)).fetchall()
        )

    def scratch(self) -> Scratch:
        assert self._opened
        folder = tempfile.TemporaryDirectory(dir=self._opened[0])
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
        return self._opened[1]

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
        self._opened = folder, duckdb.connect(config=settings)
        self.on_release(self._close)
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
        size = WIDE_BATCH_ROWS if are_wide else BATCH_ROWS
        query = self._database.sql(_in_dialect(table.query))
        keys, share = tuple[str, ...](), float(_TASK_ROWS)
        if plan := table.partitioning:
            keys, share = plan.keys, table.count() / plan.tasks if plan.tasks > 1 else math.inf
            order = _in_dialect(", ".join(map(quoted, (*keys, *plan.then_by))))
            if are_wide:
                reader = sorted_through_disk(self._database, query, order, folder.path)
            else:
                reader = query.order(order).to_arrow_reader(size)
        else:
            reader = query.to_arrow_reader(size)
        tasks = groupby(_by_task(reader, keys, share), itemgetter(0))
        files = [_written(folder / str(n), reader.schema, batches) for n, batches in tasks]
        return files or [_written(folder / "0", reader.schema, ())]


def _written(
    file: Location, schema: pa.Schema, batches: Iterable[tuple[int, pa.RecordBatch]]
) -> str:
    with pa.ipc.new_stream(file.path, schema) as writer:
        for _, batch in batches:
            writer.write_batch(batch)
    return file.path


def _in_dialect(query: str) -> str:
    return query.replace("`", '"')


def _by_task(
    batches: Iterable[pa.RecordBatch], keys: Sequence[str], share: float
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield sorted rows with their task's number. A task takes `share` rows, and splits no key."""
    task, seen, last = 0, 0, object()
    for batch in batches:
        start, columns = 0, [batch[name].to_pylist() for name in keys]
        for row, key in enumerate(zip(*columns, strict=True) if keys else repeat(None, len(batch))):
            if seen // share > task and (key is None or key != last):
                yield from [(task, batch[start:row])] * (row > start)
                task, start = int(seen // share), row
            seen, last = seen + 1, key
        yield task, batch[start:]
