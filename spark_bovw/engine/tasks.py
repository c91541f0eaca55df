"""What runs in a worker around each of our functions, on every engine."""

import gc
import io
import os
import pickle
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import pyarrow as pa
from threadpoolctl import threadpool_limits

from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import StartAgainError
from spark_bovw.storage import connect
from spark_bovw.storage.location import Location

OnBatches = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]
"""A task's function. It maps batches of rows to tables that have at least its schema's columns."""

BATCH_ROWS = 10_000
WIDE_BATCH_ROWS = 256
TEMPORARY = "_bovw_temporary"  # Table readers skip names that start with an underscore.


class _Credentials(NamedTuple):
    user: str
    query: str


class _Pickler(pickle.Pickler):
    """Writes a number in the place of each location's credentials."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.numbers: dict[_Credentials, int] = {}

    def persistent_id(self, value: object) -> tuple[int, str, str, str] | None:
        if not isinstance(value, Location):
            return None
        number = self.numbers.setdefault(_Credentials(value.user, value.query), len(self.numbers))
        return number, value.path, value.scheme, value.host


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, credentials: Sequence[_Credentials]) -> None:
        super().__init__(io.BytesIO(data))
        self._credentials = credentials

    def persistent_load(self, written: tuple[int, str, str, str]) -> Location:
        number, path, scheme, host = written
        user, query = self._credentials[number]
        return Location(path, scheme, host, user, query)


@dataclass(frozen=True)
class Stored:
    """A value that the job has pickled into a temporary file."""

    file: Location
    checksum: str | None
    credentials: tuple[_Credentials, ...]
    """Those of the value's locations, which stay out of the file."""

    def load(self) -> Any:
        data = self.file.read()
        if self.checksum and content_hash(data) != self.checksum:  # A pickle can run any code.
            raise StartAgainError(f"the temporary file {self.file} has been changed")
        return _Unpickler(data, self.credentials).load()


@dataclass(frozen=True)
class Scratch:
    folder: Location
    is_private: bool
    """Whether only this user can write to it."""

    def store(self, value: object) -> Stored:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer)
        pickler.dump(value)
        data = buffer.getvalue()
        file = self.folder / uuid.uuid4().hex
        file.write(data)
        checksum = None if self.is_private else content_hash(data)
        return Stored(file, checksum, tuple(pickler.numbers))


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
