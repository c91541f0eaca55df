"""Finding rows about images in all the outputs' Parquet files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.common.arrow import Batches, padded, schema_of, with_columns
from spark_bovw.common.types import Mask
from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget.outputs import Output
from spark_bovw.queries.select.receipts import receipts_in
from spark_bovw.storage.location import Location

RowTest = Callable[[pa.Table], Mask]

_READ = schema_of("image_id", "location", "hash", "chunk", trains=int)
_FOUND = schema_of(_READ, output=int)


@dataclass(frozen=True, kw_only=True)
class FoundRow:
    image_id: str
    location: str
    hash: str | None
    chunk: str | None
    """Where an index has its encodings."""
    trains: int | None
    """In a run's inventory, it is not 0 for a training image."""
    output: int
    """The number of the output that has the row."""


class _OutputFile(NamedTuple):
    output: int
    file: Location


@dataclass(frozen=True)
class OutputTables:
    engine: Engine
    files: Sequence[_OutputFile]

    @classmethod
    def of(cls, engine: Engine, outputs: Sequence[Output]) -> "OutputTables":
        files = []
        for output in outputs:
            tables = [file for file in output.files() if file.name.endswith(".parquet")]
            tables += receipts_in(output.folder)
            files += [_OutputFile(output.number, file) for file in tables]
        return cls(engine, files)

    def rows_where(self, test: RowTest) -> list[FoundRow]:
        found = self.engine.produce(partial(_matching, test), self.files, _FOUND)
        return [FoundRow(**row._asdict()) for row in found.distinct().rows()]


def _matching(test: RowTest, table: _OutputFile) -> Batches:
    with suppress(FileNotFoundError, DamagedFileError):
        if {"image_id", "location"} <= set(table.file.read_schema().names):
            rows = padded(table.file.read_table(_READ.names), _READ)
            yield with_columns(rows.filter(test(rows)), output=table.output)
