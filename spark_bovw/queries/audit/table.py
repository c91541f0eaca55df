"""What `audit` stores: a row for each image, with its flags and their scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ITEM
from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import schema_of
from spark_bovw.learning.audit import FLAGS
from spark_bovw.storage.tables import files_of
from spark_bovw.tables.table import DerivedTable

SCORES = tuple(f"{flag}_score" for flag in FLAGS)
_VERDICT = schema_of(flags=list[str], **dict.fromkeys(SCORES, float))


@dataclass(frozen=True, kw_only=True)
class AuditSummary:
    images: int
    flagged: int
    flags: Mapping[str, int]
    """How many images have each flag."""
    unread: int = 0
    """How many images should have been read to measure their blur, and could not be."""


class AuditTable(DerivedTable[AuditSummary]):
    name = "audit"
    command = "audit"
    schema = schema_of("image_id", "location", _VERDICT, "reason", ITEM)
    joined = tuple(_VERDICT.names)
    summary_type = AuditSummary
    page_title = "Audit"
    has_spreadsheet = True

    def spreadsheet_rows(self, summary: AuditSummary) -> int:
        return summary.flagged

    def as_csv(self) -> bytes:
        return as_csv(["path", "image_id", "flags", "reason", *SCORES], self._cells(), self.out)

    def _cells(self) -> Iterator[list[str | None]]:
        parts = (flagged_among(file.read_table()) for file in files_of(self.folder))
        for batch in pa.concat_tables(parts).sort_by("image_id").to_batches(8192):
            for row in batch.to_pylist():
                texts = [row["location"], row["image_id"], ";".join(row["flags"]), row["reason"]]
                yield texts + [f"{row[name]:.3f}" for name in SCORES]


def flagged_among(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.list_value_length(pc.field("flags")) > 0)
