"""A ledger as an engine's table: reading it, and committing new rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice

import pyarrow as pa

from spark_bovw.archive.entries import IGNORED
from spark_bovw.common.arrow import padded, values_of, with_columns
from spark_bovw.engine import files
from spark_bovw.engine.base import Engine
from spark_bovw.engine.files import by_range
from spark_bovw.engine.table import Table, count_of, quoted
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.ledger import Ledger, Part, write_part
from spark_bovw.storage.location import Location

SMALL_PART = 4096  # Such a part joins the next rows that are written, so that few are ever small.
_NAMES = pa.schema({"name": pa.string()})
_PARTS = pa.schema(
    {"range": pa.int64(), "name": pa.string(), "rows": pa.int64(), "size": pa.int64()}
)


@dataclass
class LedgerTable:
    """Use it inside one scope of the cluster."""

    engine: Engine
    ledger: Ledger
    schema: pa.Schema

    def __post_init__(self) -> None:
        self.engine.expect(self.ledger.rows)

    @cached_property
    def rows(self) -> Table:
        """The committed rows, each with the number of its `part`."""
        task = partial(_read_part, self.ledger.folder, self.schema)
        schema = self.schema.append(pa.field("part", pa.int64()))
        return self.engine.produce(task, [*self.ledger.parts.items()], schema).cache()

    def known(self) -> list[Table]:
        """All that is known: the committed rows, and those that unfinished jobs left."""
        tables = [self.rows.drop("part")] if self.ledger.parts else []
        if self.ledger.journal.stat():
            names = self.engine.produce(_names, [self.ledger.journal], _NAMES)
            shared = names.in_groups(self.engine.task_count(1 << 10, per_core=1), "name")
            task = partial(_read_journal, self.ledger.journal, self.schema)
            tables.append(shared.apply(task, self.schema))
        return tables

    def commit(self, rows: Table, total: int, images: str | None) -> tuple[Ledger, int]:
        """Make these cached rows the table. Returns it, and how many images have left it."""
        kept, dropped = dict(self.ledger.parts), 0
        if kept:
            both = self._compared(rows)
            counts = both.where("part IS NOT NULL").group_by(
                "part", same=count_of("is_same"), lost=count_of("status IS NULL AND was_image")
            )
            found = counts.rows()
            kept = {row.part: kept[row.part] for row in found if row.same == kept[row.part].rows}
            dropped = sum(row.lost for row in found)
            if total > sum(part.rows for part in kept.values()):
                kept = {n: part for n, part in kept.items() if part.rows >= SMALL_PART}
            numbers = ", ".join(map(str, [-2, *kept]))
            rows = both.where(f"status IS NOT NULL AND coalesce(part, -1) NOT IN ({numbers})")
        if left := total - sum(part.rows for part in kept.values()):
            task = partial(_write_part, self.ledger.folder)
            written = by_range(task, rows, self.schema, left, files.PART_ROWS, _PARTS)
            parts = [Part(*row[1:]) for row in sorted(written.rows())]
            free = list(islice((n for n in count() if n not in kept), len(parts)))
            kept |= dict(zip(free, parts, strict=True))
        return self.ledger.committed(kept, images), dropped

    def _compared(self, rows: Table) -> Table:
        """The new rows with the `part` that holds their image now; and the rows that are gone."""
        names = [name for name in self.schema.names if name != "image_id"]
        old = self.rows.select("image_id", "part", **{f"old_{n}": quoted(n) for n in names})
        both = rows.select(*self.schema.names).join(old, "image_id", how="full")
        is_same = " AND ".join(f"(`{name}` IS NOT DISTINCT FROM old_{name})" for name in names)
        was_image = f"old_status != '{IGNORED}'"
        return both.select(*self.schema.names, "part", is_same=is_same, was_image=was_image).cache()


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
    for name in values_of(names, "name"):
        with suppress(FileNotFoundError, DamagedFileError):  # Its images are read again.
            yield padded((folder / name).read_table(), schema)


def _write_part(folder: Location, number: int, rows: pa.Table) -> Iterator[pa.Table]:
    yield pa.table([[value] for value in (number, *write_part(folder, rows))], schema=_PARTS)
