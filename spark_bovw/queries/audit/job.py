"""The job: a part of the table for each of the index's segments, judged against one sample."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import FLAT, OK, REJECTED
from spark_bovw.archive.items import ITEM
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_id, digest
from spark_bovw.common.types import Floats, Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Share, VectorSegment, segments_of, shares
from spark_bovw.learning.audit import FLAGS, SAMPLE_IMAGES, AuditOptions, Measures, Reference
from spark_bovw.ledger import PublicTable
from spark_bovw.queries.answers import AUDITED, Answer
from spark_bovw.queries.audit import page
from spark_bovw.queries.audit.edges import EdgeWidths
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim, remove_named, write_named
from spark_bovw.storage.tables import files_of
from spark_bovw.train.runs import asking
from spark_bovw.vision.quality import as_statistics

CSV = "audit.csv"

_NOTED = schema_of(
    ITEM, "status", "reason", "detail", width=int, height=int, statistics=bytes, edge_width=float
)
_ROWS = schema_of("image_id", "location", AUDITED, "reason", ITEM)
_DRIFT = 0.1  # How far the index may grow or shrink before the sample is drawn again.
_SCORING = 2  # Raise it when a score's formula changes, so that stored results are not reused.


def audit_index(location: Location, out: Location, settings: Settings, engine: Engine) -> Json:
    """Write the table, the CSV file and the page. Returns the counts of `flags` and `flagged`."""

    def audit(index: Snapshot) -> Json:
        claim(out, "audit", location)
        question = index.ledger.id, index.vectors, settings.audit.plain(), settings.seed, _SCORING
        answer = Answer(out, "audit", digest(question, str(location)))
        if (counts := answer.finished()) and (out / CSV).stat():
            return counts
        return engine.run(
            partial(_attempt, index, location, answer, settings, engine), answer.table
        )

    return asking(location, audit)


def _attempt(
    index: Snapshot, location: Location, answer: Answer, settings: Settings, engine: Engine
) -> Json:
    options, table = settings.audit, PublicTable(answer.table)
    with engine.stage("audit"):
        edges = EdgeWidths(answer.memory / "edges")
        unread = edges.update(engine, index)
        reference = _reference(index, answer, edges, settings.seed, engine)
        judged_by = content_id(options.plain(), reference._asdict()), index.vectors
        with_vectors = {each.file: each for each in segments_of(index)}
        makers = {
            digest(segment.digest, judged_by, lacking): partial(
                _judged, reference, options, edges, file, with_vectors.get(file)
            )
            for segment, file, lacking in zip(
                index.ledger.segments, index.ledger.files(), unread, strict=True
            )
        }
        table.update(engine, makers)
        tallies = engine.map(partial(_tally, options), files_of(answer.table))
    flags: Counter[str] = sum((each for each, _, _ in tallies), Counter())
    counts: Json = {"images": index.ledger.accepted + flags["unreadable"]}
    counts |= {"flagged": sum(n for _, n, _ in tallies), "flags": {f: flags[f] for f in FLAGS}}
    if sum(unread):
        counts["unread"] = sum(unread)
        log.warning(
            "%s images are gone or have changed, so a heavy blur in them may be missed; run "
            "spark-bovw index, and then audit again",
            f"{sum(unread):,}",
        )
    write_csv(answer, counts["flagged"])
    examples = pa.concat_tables(shown for _, _, shown in tallies)
    summary = answer.finish(
        engine, counts, page.audit_page(index, location, answer, options, examples, counts)
    )
    table.mark_finished()
    return summary


def _reference(
    index: Snapshot, answer: Answer, edges: EdgeWidths, seed: int, engine: Engine
) -> Reference:
    """Return the reference that images are scored against.

    A large index reuses the stored one while its size is much the same, so that old rows stay
    valid.
    """
    file, segments = answer.memory / "reference.npz", segments_of(index)
    made_for = np.array(digest(index.vectors, seed, _SCORING))
    reference = None
    with suppress(FileNotFoundError):
        stored = file.read_arrays()
        drift = abs(stored.pop("images") / index.ledger.accepted - 1)
        if stored.pop("made_for") == made_for and drift <= _DRIFT and len(segments) > 1:
            reference = Reference(**stored)
    if reference:
        answer.begin()
        return reference
    parts = engine.map(partial(_sampled, edges), shares(segments, SAMPLE_IMAGES, seed))
    reference = Reference.of(Measures(*map(np.concatenate, zip(*parts, strict=True))))
    answer.begin()
    images = np.array(index.ledger.accepted)
    file.write_arrays(reference._asdict() | {"made_for": made_for, "images": images})
    return reference


def _sampled(edges: EdgeWidths, share: Share) -> Measures:
    images, vectors = share.read().pictures()
    rows = _rows_of(share.segment.file, edges)
    return _measures(rows.take(pc.index_in(images["image_id"], rows["image_id"])), vectors)


def _rows_of(segment: Location, edges: EdgeWidths) -> pa.Table:
    return edges.filled(padded(segment.read_table(_NOTED.names), _NOTED), segment)


def _measures(rows: pa.Table, vectors: Floats) -> Measures:
    if rows["statistics"].null_count:
        raise InputError(
            "the index has no statistics of its images yet; run spark-bovw index on it once, "
            "without --only"
        )
    sizes = np.column_stack([rows["width"], rows["height"]])
    is_flat = pc.equal(rows["detail"], FLAT).fill_null(False).to_numpy()
    statistics = as_statistics(rows["statistics"].to_pylist())
    return Measures(statistics, rows["edge_width"].to_numpy(), sizes, is_flat, vectors)


def _judged(
    reference: Reference,
    options: AuditOptions,
    edges: EdgeWidths,
    file: Location,
    segment: VectorSegment | None,
) -> pa.Table:
    rows = _rows_of(file, edges)
    rows = rows.filter(pc.field("status").isin([OK, REJECTED]))
    is_read = pc.equal(rows["status"], OK).to_numpy()
    scores = np.zeros((len(rows), len(FLAGS)))
    scores[~is_read, FLAGS.index("unreadable")] = 1
    if segment:
        scores[is_read] = reference.scores(_measures(rows.filter(is_read), segment.vectors()))
    is_flagged = scores >= options.thresholds
    ends = np.append(0, is_flagged.sum(axis=1).cumsum()).astype(np.int32)
    flags = pa.ListArray.from_arrays(ends, pa.array(FLAGS).take(is_flagged.nonzero()[1]))
    columns = {f"{flag}_score": scores[:, n].copy() for n, flag in enumerate(FLAGS)}
    return with_columns(rows, flags=flags, **columns).select(_ROWS.names).cast(_ROWS)


def _tally(options: AuditOptions, part: Location) -> tuple[Counter[str], int, pa.Table]:
    """The counts of each flag and of flagged images, and the rows that the page may show."""
    rows = part.read_table()
    counts = Counter(pc.list_flatten(rows["flags"]).to_pylist())
    return counts, len(_flagged(rows)), page.candidates(rows, options)


def _flagged(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.list_value_length(pc.field("flags")) > 0)


def write_csv(answer: Answer, count: int) -> None:
    def cells() -> Iterator[list[str | None]]:
        parts = (_flagged(file.read_table()) for file in files_of(answer.table))
        for batch in pa.concat_tables(parts).sort_by("image_id").to_batches(8192):
            for row in batch.to_pylist():
                texts = row["location"], row["image_id"], ";".join(row["flags"]), row["reason"]
                yield [*texts, *(f"{row[name]:.3f}" for name in scores)]

    scores, file = AUDITED.names[1:], answer.out / CSV
    if count > MAX_ROWS:
        log.warning("%s is not written, as a spreadsheet holds only %s rows", CSV, f"{MAX_ROWS:,}")
        remove_named(file)
    else:
        write_named(
            file, as_csv(["path", "image_id", "flags", "reason", *scores], cells(), answer.out)
        )
