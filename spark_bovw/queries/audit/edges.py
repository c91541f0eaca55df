"""The edge widths that an index's rows lack, if they are from before it noted them.

`audit` reads those images once, and keeps a file of their widths for each of the index's segments.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import OK
from spark_bovw.archive.items import ITEM, ItemReader, items_of
from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import DamagedFileError
from spark_bovw.index.folder import Snapshot
from spark_bovw.storage.location import Location
from spark_bovw.vision.quality import edge_width
from spark_bovw.vision.signature import glance

_WIDTHS = schema_of("hash", edge_width=float)
_ROWS = schema_of(ITEM, "status", statistics=bytes, edge_width=float)
_MOST_REPLACED = 16  # segments, whose widths each new segment searches for its own


@dataclass(frozen=True)
class EdgeWidths:
    folder: Location

    def update(self, engine: Engine, index: Snapshot) -> list[int]:
        """Measure what is lacking. Return each segment's number of images that cannot be read."""
        segments = index.ledger.files()
        names = {segment.name for segment in segments}
        replaced = [self.folder / c.name for c in self.folder.children() if c.name not in names]
        task = partial(self._measure, index.settings, replaced[:_MOST_REPLACED])
        unread = engine.map(task, segments)
        for file in replaced:
            file.delete()
        return unread

    def filled(self, rows: pa.Table, segment: Location) -> pa.Table:
        """Complete a segment's `edge_width`. It is 0 for an image that could not be read."""
        if not rows.filter(pc.field("status") == OK)["edge_width"].null_count:
            return rows
        known = _stored([self.folder / segment.name])
        widths = known["edge_width"].take(pc.index_in(rows["hash"], known["hash"]))
        return with_columns(rows, edge_width=pc.coalesce(rows["edge_width"], widths, 0.0))

    def _measure(self, settings: Settings, replaced: Sequence[Location], segment: Location) -> int:
        def width_of(data: bytes) -> float:
            return edge_width(glance(data, settings.ingest.max_pixels, settings.image.levels).image)

        rows = padded(segment.read_table(_ROWS.names), _ROWS)
        rows = rows.filter(pc.field("statistics").is_valid() & pc.field("edge_width").is_null())
        if not len(rows):
            return 0
        file = self.folder / segment.name
        known = _stored([file, *replaced])
        known = known.filter(pc.is_in(known["hash"], rows["hash"]))
        lacking = rows.filter(pc.invert(pc.is_in(rows["hash"], known["hash"])))
        with ItemReader(settings.ingest) as reader:
            widths = reader.results(items_of(lacking), width_of)
        measured = pa.table([lacking["hash"], widths], schema=_WIDTHS).drop_null()
        if len(measured) or replaced:
            file.write_table(pa.concat_tables([known, measured]))
        return widths.count(None)


def _stored(files: Sequence[Location]) -> pa.Table:
    tables = [_WIDTHS.empty_table()]
    for file in files:
        with suppress(FileNotFoundError, DamagedFileError):
            tables.append(file.read_table())
    return pa.concat_tables(tables)
