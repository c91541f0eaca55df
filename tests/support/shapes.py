"""A whole query, as small as one can be: which images are wide?"""

from dataclasses import dataclass
from functools import partial

import pyarrow.compute as pc

from spark_bovw.archive.entries import OK
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.engine import read_table
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.tables.runner import Findings, IndexQuery, derive
from spark_bovw.tables.table import DerivedTable
from spark_bovw.train.opening import query_latest

DECLARATION = "tests.support.shapes:ShapesTable"
"""The line that it would add to `spark_bovw/common/declared.py`."""


@dataclass(frozen=True)
class ShapesSummary:
    wide: int


class ShapesTable(DerivedTable[ShapesSummary]):
    name = "shapes"
    command = "shapes"
    schema = schema_of("image_id", "location", "hash", is_wide=bool)
    joined = ("is_wide",)
    summary_type = ShapesSummary
    page_title = "Wide images"


@dataclass(frozen=True, kw_only=True)
class ShapesQuery(IndexQuery[ShapesSummary]):
    ratio: float

    def fingerprint(self):
        return digest(self.index.ledger.id, self.ratio)

    def compute(self, engine):
        table = self.table
        table.write_by_segment(engine, self.index.ledger, self.ratio, partial(_shapes, self.ratio))
        wide = read_table(engine, table.folder, table.schema).where("is_wide").cache()
        figures = [Figure(None, row.image_id) for row in wide.top(10, "image_id").rows()]
        page = gallery_page(table.page_title, self.index, "", [Group("", [Part(figures)])])
        return Findings(ShapesSummary(wide.count()), page)


def _shapes(ratio, segment):
    rows = segment.read_table().filter(pc.field("status") == OK)
    is_wide = rows["width"].to_numpy() > ratio * rows["height"].to_numpy()
    return with_columns(rows, is_wide=is_wide).select(ShapesTable.schema.names)


def find_shapes(location, out, ratio, engine):
    def find(index):
        query = ShapesQuery(table=ShapesTable(out), location=location, index=index, ratio=ratio)
        return derive(query, engine)

    return query_latest(location, find)
