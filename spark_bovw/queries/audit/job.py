"""The job: a part of the table for each of the index's segments, judged against one sample."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_id, digest
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import segments_of
from spark_bovw.learning.audit import FLAGS, AuditOptions
from spark_bovw.queries.audit.edges import EdgeWidths
from spark_bovw.queries.audit.page import AuditPage, candidates
from spark_bovw.queries.audit.scoring import FORMULAS, Scorer, reference_for
from spark_bovw.queries.audit.table import AuditSummary, AuditTable, flagged_among
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import files_of
from spark_bovw.tables.runner import Findings, IndexQuery, derive
from spark_bovw.train.opening import query_latest


def audit_index(
    location: Location, out: Location, settings: Settings, engine: Engine
) -> AuditSummary:
    def audit(index: Snapshot) -> AuditSummary:
        query = AuditQuery(
            table=AuditTable(out),
            location=location,
            index=index,
            options=settings.audit,
            seed=settings.seed,
        )
        return derive(query, engine)

    return query_latest(location, audit)


@dataclass(frozen=True, kw_only=True)
class AuditQuery(IndexQuery[AuditSummary]):
    options: AuditOptions
    seed: int

    def fingerprint(self) -> str:
        index = self.index
        decided_by = [index.ledger.id, index.vectors, self.options.plain(), self.seed, FORMULAS]
        return digest(decided_by, str(self.location))

    def is_current(self, stored: AuditSummary, engine: Engine) -> bool:
        return not stored.unread

    def compute(self, engine: Engine) -> Findings[AuditSummary]:
        with engine.stage("audit"):
            unread = self._write_rows(engine)
            tallies = engine.map(partial(_tally, self.options), files_of(self.table.folder))
        if unread:
            log.warning(
                "%s images are gone or have changed, so a heavy blur in them may be missed; run "
                "spark-bovw index, and then audit again",
                f"{unread:,}",
            )
        flags = sum((each.flags for each in tallies), Counter[str]())
        summary = AuditSummary(
            images=self.index.ledger.accepted + flags["unreadable"],
            flagged=sum(each.flagged for each in tallies),
            flags={flag: flags[flag] for flag in FLAGS},
            unread=unread,
        )
        page = AuditPage(
            index=self.index,
            location=self.location,
            out=self.table.out,
            options=self.options,
            summary=summary,
            rows=pa.concat_tables(each.candidates for each in tallies),
        )
        return Findings(summary, page.render())

    def _write_rows(self, engine: Engine) -> int:
        """Return the number of images whose edges could not be measured."""
        index = self.index
        memory = self.table.memory
        edges = EdgeWidths(memory / "edges")
        unread = edges.update(engine, index)
        reference = reference_for(engine, index, edges, self.seed, memory / "reference.npz")
        scorer = Scorer(reference, self.options, edges)
        scored_by = [content_id(self.options.plain(), reference._asdict()), index.vectors]
        with_vectors = {each.file: each for each in segments_of(index)}
        makers = {}
        segments = zip(index.ledger.segments, index.ledger.files(), unread, strict=True)
        for segment, file, lacking in segments:
            origin = digest(segment.digest, scored_by, lacking)
            makers[origin] = partial(scorer.rows_of, file, with_vectors.get(file))
        self.table.write_parts(engine, makers)
        return sum(unread)


@dataclass(frozen=True)
class _FlagTally:
    flags: Counter[str]
    flagged: int
    candidates: pa.Table
    """The rows that the page may show."""


def _tally(options: AuditOptions, part: Location) -> _FlagTally:
    rows = part.read_table()
    flags = Counter(pc.list_flatten(rows["flags"]).to_pylist())
    return _FlagTally(flags, len(flagged_among(rows)), candidates(rows, options))
