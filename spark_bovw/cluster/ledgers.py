"""A ledger as a DataFrame: reading it, committing new rows, and making users' tables from it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import IGNORED
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.storage import Location
from spark_bovw.errors import DamagedFileError
from spark_bovw.store.ledger import Ledger, Part, PublicTable, write_part
from spark_bovw.store.tables import padded, with_columns

SMALL_PART = 4096  # Such a part joins the next rows that are written, so that few are ever small.
_NAMES = pa.schema({"name": pa.string()})
_PARTS = pa.schema(
    {"range": pa.int64(), "name": pa.string(), "rows": pa.int64(), "size": pa.int64()}
)


@dataclass
class LedgerTable:
    """Use it inside one scope of the cluster."""

    cluster: Cluster
    ledger: Ledger
    schema: pa.Schema

    def __post_init__(self) -> None:
        self.cluster.expect(self.ledger.rows)

    @cached_property
    def rows(self) -> DataFrame:
        """The committed rows, each with the number of its `part`."""
        task = partial(_read_part, self.ledger.folder, self.schema)
        schema = self.schema.append(pa.field("part", pa.int64()))
        return self.cluster.keep(self.cluster.produce(task, [*self.ledger.parts.items()], schema))

    def known(self) -> list[DataFrame]:
        """All that is known: the committed rows, and those that unfinished jobs left."""
        frames = [self.rows.drop("part")] if self.ledger.parts else []
        if self.ledger.journal.stat():
            names = self.cluster.produce(_names, [self.ledger.journal], _NAMES)
            dealt = names.repartition(self.cluster.task_count(1 << 10, per_core=1), "name")
            task = partial(_read_journal, self.ledger.journal, self.schema)
            frames.append(self.cluster.apply(task, dealt, self.schema))
        return frames

    def commit(self, rows: DataFrame, total: int, images: str | None) -> tuple[Ledger, int]:
        """Make these cached rows the table. Returns it, and how many images have left it."""
        rows, kept, dropped = rows.select(self.schema.names), dict(self.ledger.parts), 0
        if kept:
            stamp = sql.xxhash64(*self.schema.names)
            is_image = sql.col("status") != IGNORED
            old = self.rows.select(
                "image_id", "part", stamp.alias("stamp"), is_image.alias("was_image")
            )
            both = self.cluster.keep(rows.join(old, "image_id", "full"))
            is_gone = sql.col("status").isNull()
            same, lost = (
                tables.count_of(stamp == sql.col("stamp")),
                tables.count_of(is_gone & sql.col("was_image")),
            )
            found = (
                both.where(sql.col("part").isNotNull()).groupBy("part").agg(same, lost).collect()
            )
            kept = {n: kept[n] for n, same_rows, _ in found if same_rows == kept[n].rows}
            dropped = sum(row[2] for row in found)
            if total > sum(part.rows for part in kept.values()):
                kept = {n: part for n, part in kept.items() if part.rows >= SMALL_PART}
            is_kept = sql.coalesce(sql.col("part").isin(list(kept)), sql.lit(False))
            rows = both.where(~is_gone & ~is_kept).select(self.schema.names)
        if left := total - sum(part.rows for part in kept.values()):
            task = partial(_write_part, self.ledger.folder)
            size = tables.PART_ROWS
            written = tables.by_range(self.cluster, task, rows, self.schema, left, size, _PARTS)
            parts = [Part(*row[1:]) for row in sorted(written.collect())]
            free = list(islice((n for n in count() if n not in kept), len(parts)))
            kept |= dict(zip(free, parts, strict=True))
        return self.ledger.committed(kept, images), dropped


def publish(
    cluster: Cluster,
    ledger: Ledger,
    table: PublicTable,
    render: Callable[[pa.Table], pa.Table],
    variant: str = "",
) -> None:
    table.update(
        ledger, render, variant, lambda f, pairs: cluster.produce(f, pairs, _NAMES).collect()
    )


def _read_part(
    folder: Location, schema: pa.Schema, numbered: tuple[int, Part]
) -> Iterator[pa.Table]:
    number, part = numbered
    batches = (folder / part.name).read_batches()
    return (with_columns(padded(rows, schema), part=number) for rows in batches)


def _names(folder: Location) -> Iterator[pa.Table]:
    yield pa.table([[c.name for c in folder.scan() if c.name.startswith("part-")]], schema=_NAMES)


def _read_journal(
    folder: Location, schema: pa.Schema, names: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    for name in (name for table in names for name in table["name"].to_pylist()):
        with suppress(FileNotFoundError, DamagedFileError):  # Its images are read again.
            yield padded((folder / name).read_table(), schema)


def _write_part(folder: Location, number: int, rows: pa.Table) -> Iterator[pa.Table]:
    yield pa.table([[value] for value in (number, *write_part(folder, rows))], schema=_PARTS)
