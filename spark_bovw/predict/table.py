"""What `predict` stores. Its memory is a ledger, with a row for each listed file.

ledger/          each file's verdict and prediction
predictions/     the users' table, with a part for each of the ledger's segments
summary.json
batches.json     what each call scored, for the trend
drift.html
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.records import INLINE, to_json
from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError
from spark_bovw.formats import predictions as format_1
from spark_bovw.index.census import Census, census_of, commonest_first
from spark_bovw.index.verdicts import BOOKKEEPING
from spark_bovw.ledger import Ledger, NoState, edited, rewritten
from spark_bovw.ledger.segments import total
from spark_bovw.predict.batches import Batch
from spark_bovw.storage import ownership
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.tables.erasure import Erasure
from spark_bovw.tables.table import DerivedTable
from spark_bovw.train.score_columns import RANKING

LEDGER = "ledger"
SCORED = schema_of(BOOKKEEPING, RANKING, "model_id", "scored_at")
"""The ledger's rows."""

SUMMARY = "summary.json"
_BATCHES = "batches.json"
_PAGE = "drift.html"
_COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities", "novelty", "decision", "labels"),
    *("hash", "scored_at"),
]
_SCORED_AT = pa.field("scored_at", pa.timestamp("us", "UTC"))  # The ledger has it as text.


@dataclass(frozen=True, kw_only=True)
class PredictionCounts:
    """Counts of the whole table."""

    census: Census = field(metadata=INLINE)
    labels: Mapping[str, int]
    decisions: Mapping[str, int]

    @classmethod
    def of(cls, ledger: Ledger) -> "PredictionCounts":
        return PredictionCounts(
            census=census_of(ledger),
            labels=commonest_first(total(ledger.segments, "label")),
            decisions=commonest_first(total(ledger.segments, "decision")),
        )


@dataclass(frozen=True, kw_only=True)
class PredictionSummary(PredictionCounts):
    """It adds what one call did."""

    scored: int
    dropped: int
    unread: int
    model_id: str
    batch: Batch | None = None
    """Format 3 lacks it."""


class PredictionTable(DerivedTable[PredictionSummary]):
    name = "predictions"
    command = "predict"
    schema = pa.schema([*map(SCORED.field, _COLUMNS[:-1]), _SCORED_AT])
    joined = tuple(RANKING.names)
    summary_type = PredictionSummary

    @classmethod
    def owned_names(cls) -> Mapping[str, ownership.Test]:
        return {
            LEDGER: ownership.ledger_with("image_id", "source"),
            cls.name: ownership.parts_with("image_id", "location", "model_id", "top_labels"),
            SUMMARY: ownership.json_with("model_id", "scored"),
            _BATCHES: ownership.json_with("format", "batches"),
            _PAGE: ownership.page_titled("Drift"),
        }

    @property
    def summary_file(self) -> Location:
        return self.out / SUMMARY

    @property
    def history_file(self) -> Location:
        return self.out / _BATCHES

    @property
    def page(self) -> Location:
        return self.out / _PAGE

    @property
    def memory(self) -> Location:
        return self.out / LEDGER

    @property
    def working_folder(self) -> Location:
        return self.memory

    def begin(self) -> None:
        """The table stays finished, and readable, unless one of its parts changes."""

    def open_ledger(self, engine: Engine, images: str, options: IngestOptions) -> Ledger[NoState]:
        """Open the ledger for the archive `images`. An old one is converted, reading no image."""
        ledger = Ledger.open(self.memory, NoState)
        files = format_1.old_tables(self.memory)
        if files and not ledger.segments:
            engine.expect(format_1.estimated_rows(files))
            found = engine.produce(partial(format_1.converted_rows, options, SCORED), files, SCORED)
            rows = found.first_of_each(["image_id"], "version DESC", "model_id DESC")
            draft = rewritten(ledger, None, rows.cache(), SCORED)
            ledger = ledger.commit(replace(draft, images=format_1.archive_of(files[0], images)))
        for file in files:
            file.delete()
        return ledger

    def write_from_ledger(self, engine: Engine) -> PredictionCounts:
        """Update the users' table, without marking it finished."""
        while True:
            ledger = Ledger.open(self.memory, NoState)
            self.write_by_segment(engine, ledger, _COLUMNS, _public_rows)
            # If not, this job may have undone some of a newer job's work, and must repeat.
            if ledger.is_latest():
                return PredictionCounts.of(ledger)

    def erase(self, erasure: Erasure) -> None:
        if LEDGER not in erasure.names:
            return
        engine = erasure.engine
        was_finished = self.is_finished()
        ledger = self.open_ledger(engine, "", erasure.options)
        ledger.commit(edited(engine, ledger, erasure.images.without), erasing=True)
        if not ledger.segments:
            return
        counts = self.write_from_ledger(engine)
        with suppress(FileNotFoundError, DamagedFileError):
            stored = self.summary_file.read_json()
            self.summary_file.write_json(stored | {"format": FORMAT} | to_json(counts))
        if was_finished:
            self.mark_finished()


def _public_rows(segment: Location) -> pa.Table:
    rows = padded(segment.read_table(_COLUMNS), SCORED)
    return rows.filter(pc.field("status") != IGNORED).select(_COLUMNS).cast(PredictionTable.schema)
