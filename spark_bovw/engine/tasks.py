"""What runs in a worker around each of our functions, on every engine."""

import gc
import io
import os
import pickle
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import cv2
import pyarrow as pa
from threadpoolctl import threadpool_limits

from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import StartAgainError
from spark_bovw.storage import connect
from spark_bovw.storage.location import Location

OnBatches = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]
"""A task's function. It maps batches of rows to tables that have at least its schema's columns."""

BATCH_ROWS, WIDE_BATCH_ROWS = 10_000, 256
TEMPORARY = "_bovw_temporary"  # Table readers skip names that start with an underscore.


@dataclass(frozen=True)
class Stored:
    """A value that the job has pickled into a temporary file."""

    file: Location
    checksum: str | None
    credentials: tuple[tuple[str, str], ...]
    """The `user` and `query` of the value's locations, which stay out of the file."""

    def load(self) -> Any:
        data = self.file.read()
        if self.checksum and content_hash(data) != self.checksum:  # A pickle can run any code.
            raise StartAgainError(f"the temporary file {self.file} has been changed")

        class Unpickler(pickle.Unpickler):
            def persistent_load(_, found: tuple[int, str, str, str]) -> Location:  # noqa: N805
                return Location(*found[1:], *self.credentials[found[0]])

        return Unpickler(io.BytesIO(data)).load()


@dataclass(frozen=True)
class Scratch:
    folder: Location
    is_private: bool
    """Whether only this user can write to it."""

    def store(self, value: object) -> Stored:
        buffer, numbers = io.BytesIO(), dict[tuple[str, str], int]()

        class Pickler(pickle.Pickler):
            def persistent_id(self, each: object) -> object:
                if not isinstance(each, Location):
                    return None
                number = numbers.setdefault((each.user, each.query), len(numbers))
                return number, each.path, each.scheme, each.host

        Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
        (file := self.folder / uuid.uuid4().hex).write(data := buffer.getvalue())
        return Stored(file, None if self.is_private else content_hash(data), tuple(numbers))


@lru_cache(1)
def loaded_once(stored: Stored) -> Any:
    return stored.load()


def on_batches(
    function: OnBatches, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Call a task's function, and order and cast its columns to the schema, as engines do not."""
    for table in function(pa.Table.from_batches([batch]) for batch in batches):
        yield from table.select(schema.names).cast(schema).to_batches(BATCH_ROWS)


def set_variables(variables: Mapping[str, str], removed: Collection[str] = ()) -> None:
    """Set and remove environment variables, and drop the storage connections if any changed."""
    if removed or variables.items() - os.environ.items():
        os.environ.update(variables)
        for name in removed:
            del os.environ[name]
        connect.cache_clear()


@cache
def limit_threads(cpus: int) -> None:
    threadpool_limits(cpus)
    cv2.setNumThreads(cpus)


def freeze_libraries() -> None:
    """Freeze long-lived objects, so that the collection after each task skips numba's imports."""
    if len(gc.get_objects()) > 20_000:
        gc.collect()
        gc.freeze()
