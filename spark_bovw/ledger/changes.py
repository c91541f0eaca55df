"""Drafts: a ledger with some rows replaced. Only the segments that held those are written again.

New rows form new segments. Small ones are merged like the digits of a binary counter, so that few
are ever left, and a row is written only a few times.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import Batches, groups, one_row, padded, schema_of
from spark_bovw.engine import Engine, Table, by_range, files
from spark_bovw.ledger.segments import Segment
from spark_bovw.ledger.state import Ledger
from spark_bovw.storage.location import Location

ALWAYS_MERGED = 4096  # Rewriting this many rows is quicker than opening one more file.

Writer = Callable[[pa.Table], Segment]

_WRITTEN = schema_of("segment", "written")


class _Written(NamedTuple):
    source: str
    """The name of the segment that the rows came from; empty for new rows."""
    segment: Segment | None
    """None if no row is left."""


def rewritten(ledger: Ledger, stale: Table | None, fresh: Table, schema: pa.Schema) -> Ledger:
    """Return a draft in which `fresh` rows replace the ledger's `stale` ones. Cache both first."""
    segments = list(ledger.segments)
    added = fresh
    if stale is not None:
        segments = _with_changed_rows(ledger, stale, fresh, schema)
        added = fresh.join(stale.select("image_id"), "image_id", how="anti")
    if count := added.count():
        add = partial(_add, ledger.writer())
        written = by_range(add, added, schema, count, files.PART_ROWS, _WRITTEN)
        segments += [each.segment for each in _written(written) if each.segment]
    draft = _with_segments(ledger, segments)
    return draft if draft == ledger else _merged(fresh.engine, ledger, draft, schema)


def _with_changed_rows(
    ledger: Ledger, stale: Table, fresh: Table, schema: pa.Schema
) -> list[Segment]:
    """Rewrite each segment that has stale rows. A stale row with no fresh one is dropped."""
    replacements = fresh.select(*schema.names).with_columns(is_kept="true")
    changes = stale.select("image_id", "segment").join(replacements, "image_id", how="left")
    tasks = fresh.engine.task_count(stale.select("segment").distinct().count())
    task = partial(_change, ledger.folder, ledger.writer(), schema)
    segments = {each.name: each for each in ledger.segments}
    for name, segment in _written(changes.in_groups(tasks, "segment").apply(task, _WRITTEN)):
        if segment is None:
            del segments[name]
        elif segment.digest == segments[name].digest:  # Nothing has changed after all.
            (ledger.folder / segment.name).delete()
        else:
            segments[name] = segment
    return list(segments.values())


def mirrored(ledger: Ledger, rows: Table, origins: Mapping[str, str], schema: pa.Schema) -> Ledger:
    """Return a draft that has one segment for each segment of another ledger.

    `origins` maps the other ledger's segment names to digests. `rows` has all rows of the origins
    that this ledger lacks, each with the name of its `segment` in the other.
    """
    wanted = {*origins.values()}
    kept = [segment for segment in ledger.segments if segment.origin in wanted]
    if lacking := len(origins) - len(kept):
        shared = rows.select(*schema.names, "segment").in_groups(
            rows.engine.task_count(lacking), "segment"
        )
        written = _written(shared.apply(partial(_mirror, ledger.writer(), schema), _WRITTEN))
        kept += [segment._replace(origin=origins[name]) for name, segment in written if segment]
    return _with_segments(ledger, kept)


def edited(engine: Engine, ledger: Ledger, edit: Callable[[pa.Table], pa.Table]) -> Ledger:
    """Return a draft in which `edit` has been applied to each segment's rows."""
    task = partial(_edit, ledger.folder, ledger.writer(), edit)
    return _with_segments(ledger, [*filter(None, engine.map(task, ledger.segments))])


def to_merge(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Choose groups of small segments to merge.

    They are taken by rising size, up to the last that has at most twice the rows of all before it,
    or at most `ALWAYS_MERGED`.
    """
    small = sorted((s for s in segments if 2 * s.rows < files.PART_ROWS), key=lambda s: s.rows)
    sums = [0, *accumulate(segment.rows for segment in small)]
    due = [n for n, each in enumerate(small) if each.rows <= max(2 * sums[n], ALWAYS_MERGED)]
    sets: list[list[Segment]] = []
    room = 0
    for segment in small[: max(due, default=0) + 1]:
        if segment.rows > room:
            sets.append([])
            room = files.PART_ROWS
        sets[-1].append(segment)
        room -= segment.rows
    return [each for each in sets if len(each) > 1]


def _merged(engine: Engine, ledger: Ledger, draft: Ledger, schema: pa.Schema) -> Ledger:
    sets = to_merge(draft.segments)
    if not sets:
        return draft
    made = engine.map(partial(_merge, draft.writer(), schema), [*map(draft.files, sets)])
    parts = [segment for each in sets for segment in each]
    ledger.discard(_with_segments(draft, parts))
    return _with_segments(draft, [*(s for s in draft.segments if s not in parts), *made])


def _with_segments(ledger: Ledger, segments: Sequence[Segment]) -> Ledger:
    return replace(ledger, segments=tuple(sorted(segments, key=lambda s: (s.first, s.digest))))


def _written(results: Table) -> list[_Written]:
    return [
        _Written(row.segment, Segment(*json.loads(row.written)) if row.written else None)
        for row in results.rows()
    ]


def _result(name: str, write: Writer, rows: pa.Table) -> pa.Table:
    return one_row(_WRITTEN, name, json.dumps(write(rows)) if len(rows) else None)


def _conformed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    return padded(rows, schema).select(schema.names).cast(schema)


def _change(folder: Location, write: Writer, schema: pa.Schema, changes: Batches) -> Batches:
    for rows in groups(changes, "segment"):
        name = rows["segment"][0].as_py()
        old = _conformed((folder / name).read_table(), schema)
        others = old.filter(pc.invert(pc.is_in(old["image_id"], rows["image_id"].combine_chunks())))
        kept = _conformed(rows.filter(rows["is_kept"]), schema)
        yield _result(name, write, pa.concat_tables([others, kept]))


def _edit(
    folder: Location, write: Writer, edit: Callable[[pa.Table], pa.Table], segment: Segment
) -> Segment | None:
    old = (folder / segment.name).read_table()
    rows = edit(old)
    if rows == old:
        return segment
    return write(rows) if len(rows) else None


def _add(write: Writer, _: int, rows: pa.Table) -> Batches:
    yield _result("", write, rows)


def _mirror(write: Writer, schema: pa.Schema, batches: Batches) -> Batches:
    for rows in groups(batches, "segment"):
        yield _result(rows["segment"][0].as_py(), write, _conformed(rows, schema))


def _merge(write: Writer, schema: pa.Schema, parts: Sequence[Location]) -> Segment:
    return write(pa.concat_tables(_conformed(file.read_table(), schema) for file in parts))
