"""Scoring the images of one segment, against a reference that a sample of the index gives."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import FLAT, OK, REJECTED
from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Floats, Mask
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Share, VectorSegment, segments_of, shares
from spark_bovw.learning.audit import FLAGS, SAMPLE_IMAGES, AuditOptions, Measures, Reference
from spark_bovw.queries.audit.edges import EdgeWidths
from spark_bovw.queries.audit.table import SCORES, AuditTable
from spark_bovw.storage.location import Location
from spark_bovw.vision.quality import as_statistics

FORMULAS = 2
"""Raise it when a score's formula changes, so that stored results are not reused."""

_NOTED = schema_of(
    ITEM, "status", "reason", "detail", width=int, height=int, statistics=bytes, edge_width=float
)
_DRIFT = 0.1  # How far the index may grow or shrink before the sample is drawn again.


@dataclass(frozen=True)
class Scorer:
    reference: Reference
    options: AuditOptions
    edges: EdgeWidths

    def rows_of(self, file: Location, segment: VectorSegment | None) -> pa.Table:
        """The table's rows for one of the index's segments, which may have no readable image."""
        rows = _noted(file, self.edges)
        rows = rows.filter(pc.field("status").isin([OK, REJECTED]))
        is_readable = pc.equal(rows["status"], OK).to_numpy()
        scores = np.zeros((len(rows), len(FLAGS)))
        scores[~is_readable, FLAGS.index("unreadable")] = 1
        if segment:
            measures = _measures(rows.filter(is_readable), segment.vectors())
            scores[is_readable] = self.reference.scores(measures)
        flags = _flag_lists(scores >= self.options.thresholds)
        columns = {name: scores[:, n].copy() for n, name in enumerate(SCORES)}
        rows = with_columns(rows, flags=flags, **columns)
        return rows.select(AuditTable.schema.names).cast(AuditTable.schema)


def reference_for(
    engine: Engine, index: Snapshot, edges: EdgeWidths, seed: int, file: Location
) -> Reference:
    """Return the reference that images are scored against, and keep it in `file`.

    A large index reuses the stored one while its size is much the same, so that old rows stay
    valid.
    """
    segments = segments_of(index)
    made_for = np.array(digest(index.vectors, seed, FORMULAS))
    with suppress(FileNotFoundError):
        stored = file.read_arrays()
        drift = abs(stored.pop("images") / index.ledger.accepted - 1)
        if stored.pop("made_for") == made_for and drift <= _DRIFT and len(segments) > 1:
            return Reference(**stored)
    parts = engine.map(partial(_sampled, edges), shares(segments, SAMPLE_IMAGES, seed))
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    reference = Reference.of(Measures(*columns))
    images = np.array(index.ledger.accepted)
    file.write_arrays(reference._asdict() | {"made_for": made_for, "images": images})
    return reference


def _sampled(edges: EdgeWidths, share: Share) -> Measures:
    images, vectors = share.read().pictures()
    rows = _noted(share.segment.file, edges)
    return _measures(rows.take(pc.index_in(images["image_id"], rows["image_id"])), vectors)


def _noted(segment: Location, edges: EdgeWidths) -> pa.Table:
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


def _flag_lists(is_flagged: Mask) -> pa.Array:
    """The names of each image's flags, from a mask of shape (images, flags)."""
    ends = np.append(0, is_flagged.sum(axis=1).cumsum()).astype(np.int32)
    _, flags = is_flagged.nonzero()
    return pa.ListArray.from_arrays(ends, pa.array(FLAGS).take(flags))
