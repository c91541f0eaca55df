"""predict in this process, where the new images are one task's work. Spark would only delay that.

It leaves the same files as on Spark, and declines whatever needs more than a look-up for each file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND, listed
from spark_bovw.archive.census import SHOWN, tallied
from spark_bovw.archive.entries import IGNORED, OK, REJECTED, chunk_starts
from spark_bovw.archive.listing import PORTION, Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import is_container
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.common.types import Json
from spark_bovw.store import format_1
from spark_bovw.store.ledger import VERDICT, Ledger, write_part
from spark_bovw.store.predictions import RANKING, SCORED
from spark_bovw.store.tables import padded

_RESULTS = [*RANKING.names, "model_id", *VERDICT.names]
_KEY, _ID = itemgetter("location", "version"), itemgetter("image_id")


@dataclass(frozen=True)
class Few:
    ledger: Ledger
    earlier: list[Json]
    known: list[Json]
    pending: pa.Table

    @classmethod
    def of(
        cls,
        archive: Archive,
        options: IngestOptions,
        ledger: Ledger,
        stands: Callable[[Callable[[str], Any]], bool],
    ) -> "Few | None":
        """`stands` says whether a known row is current."""
        is_unsettled = ledger.journal.stat() or format_1.old_tables(ledger)
        if is_unsettled or options.limit or archive.is_remote_folder or ledger.rows >= PORTION:
            return None
        files = archive.few_files(options) or []
        if any(map(is_container, files)) or not any(file.exists for file in files):
            return None
        parts = ((ledger.folder / part.name).read_table() for part in ledger.parts.values())
        earlier = [row for part in parts for row in padded(part, SCORED).to_pylist()]
        current = {_KEY(row): row for row in earlier if stands(partial(_value, row))}
        known, pending = [], []
        for entry in (e for some in listed(archive.base, options, files) for e in some.to_pylist()):
            row, is_named = current.get(_KEY(entry)), entry["declared"] and entry["status"] == OK
            if row and not (is_named and row["status"] == IGNORED):
                known.append(entry | {name: row[name] for name in _RESULTS})
            else:
                pending.append(entry)
        table = pa.Table.from_pylist(pending, FOUND)
        is_few = not pending or len(chunk_starts(table)) == 1
        return cls(ledger, earlier, known, table) if is_few else None

    def scored(self, score: OnTables) -> list[Json]:
        """The pending entries' rows."""
        tables = score(iter([self.pending])) if len(self.pending) else ()
        return [row for table in tables for row in table.to_pylist()]

    def census(self, new: list[Json]) -> Json:
        groups = [
            row
            | {"count": 1, "flat": row["detail"], "tally_labels": row["label"]}
            | {"tally_decisions": row["decision"]}
            | {"tally_scored": mark if row["status"] != IGNORED else None}
            for mark, rows in ((None, self.known), ("new", new))
            for row in rows
        ]
        return tallied(groups, ("labels", "decisions", "scored"), partial(_first_rejected, groups))

    def commit(self, new: list[Json], images: str) -> tuple[Ledger, int]:
        """The ledger, and how many images have left it."""
        table, parts = _as_table([*self.known, *new]), self.ledger.parts
        if table != _as_table(self.earlier):
            parts = {0: write_part(self.ledger.folder, table)}
        were_images = {_ID(row) for row in self.earlier if row["status"] != IGNORED}
        return self.ledger.committed(parts, images), len(
            were_images - {*table["image_id"].to_pylist()}
        )


def _value(row: Json, name: str) -> Any:
    """The twin of `incremental.value`."""
    if name == "top_labels":
        return len(row[name] or ())
    return "" if row[name] is None else row[name]


def _as_table(rows: list[Json]) -> pa.Table:
    return pa.Table.from_pylist(sorted(rows, key=_ID), SCORED)


def _first_rejected(rows: list[Json], count: int) -> Iterator[Json]:
    rejected = (row for row in rows if row["status"] == REJECTED)
    ordered = sorted(rejected, key=itemgetter("reason", "image_id"))
    for _, some in groupby(ordered, itemgetter("reason")):
        yield from ({name: row[name] for name in SHOWN} for row in islice(some, count))
