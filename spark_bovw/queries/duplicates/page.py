"""What people see of `duplicates`: a page of whole groups, and a CSV file of all rows."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.console import in_bytes
from spark_bovw.common.types import Json
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.queries.duplicates.standing import Side
from spark_bovw.report.figures import thumbnails
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.report.steps import Step, command, selecting
from spark_bovw.storage.location import Location

PAGE_IMAGES = 3000
"""The most images on the page. Their thumbnails take about 20 MB."""
OF_A_HUGE_GROUP = 60
"""How many images are shown of a group that has more than `PAGE_IMAGES`."""
CSV_COLUMNS = (
    *("image_id", "group", "kind", "keep", "reason", "copy_of"),
    *("exact", "bytes", "width", "height", "hash"),
)


def groups_that_fit(originals: Iterable[Json]) -> list[str]:
    """Name the groups that fit on the page, given their originals' rows, most important first."""
    chosen, room = [], PAGE_IMAGES
    for row in originals:
        if (count := row["members"] if row["members"] <= PAGE_IMAGES else OF_A_HUGE_GROUP) <= room:
            chosen.append(row["group"])
            room -= count
    return chosen


def duplicates_page(sides: Sequence[Side], out: Location, rows: pa.Table, counts: Json) -> bytes:
    """Render rows that are in the page's order. Reference images come from the second index."""
    indexes, pictures = [side.index for side in sides], {}
    for is_reference, index in zip((False, True), indexes, strict=False):
        own = rows.filter(pc.field("is_reference") == is_reference)
        pictures[is_reference] = iter(thumbnails(own, index.settings))
    groups = []
    for _, members in groupby(rows.to_pylist(), lambda row: row["group"]):
        listed = list(members)
        figures = [_figure(row, next(pictures[row["is_reference"]])) for row in listed]
        groups.append(Group(_heading(listed[0], len(listed)), [Part(figures)]))
    lead = [
        f"Groups: {counts['groups']:,}. Spare files: {counts['spare']:,}. Deleting those would "
        f"free {in_bytes(counts['spare_bytes'])}. Nothing has been deleted.",
        "A file is spare only if a kept file has the same picture, perhaps larger, and also its "
        "metadata and its label. A variant is related, and is kept.",
    ]
    if len(indexes) > 1:
        lead.append(f"The originals are those of {indexes[1].ledger.images}.")
    if len(groups) < counts["groups"]:
        lead.append(f"These {len(groups):,} groups free the most space. The table has them all.")
    given, labels, table = sides[0].given, list(sides[0].label_tables), out / "duplicates"
    steps = selecting("every image but the spare ones", "kept", given, table, "keep", labels)
    if counts["spare"]:
        spare = command(
            "select", index=given, labels=labels, with_=table, where="NOT keep", out="spare.csv"
        )
        steps.append(Step("Or list the spare files, to delete them yourself.", spare))
    return gallery_page("Duplicate images", indexes[0], " ".join(lead), groups, steps, packed=True)


def duplicates_csv(batches: Iterable[pa.Table], folder: Location) -> bytes:
    """Format the rows as CSV, group by group, with the kept files first."""
    order = [("group", "ascending"), ("keep", "descending"), ("image_id", "ascending")]
    tables = list(batches)
    ordered = pa.concat_tables(tables).sort_by(order).to_batches(8192) if tables else []
    rows = (
        [_cell(row[name]) for name in ("location", *CSV_COLUMNS)]
        for batch in ordered
        for row in batch.to_pylist()
    )
    return as_csv(("path", *CSV_COLUMNS), rows, folder)


def _cell(value: object) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _heading(row: Json, shown: int) -> str:
    freed = f"{in_bytes(row['freed'])} spare" if row["freed"] else "none spare"
    cut = f" · the first {shown} are shown" * (shown < row["members"])
    return f"{row['members']:,} files · {freed}{cut}"


def _figure(row: Json, uri: str | None) -> Figure:
    size = f"{row['width']} \N{MULTIPLICATION SIGN} {row['height']} · {in_bytes(row['bytes'])}"
    is_of_a_variant = row["copy_of"] not in (None, row["group"])
    reason = row["reason"] + f"; {row['copy_of']} is kept" * is_of_a_variant
    caption = f"{'keep' if row['keep'] else 'spare'} · {row['kind']}"
    style = "marked" if row["kind"] == ORIGINAL else "" if row["keep"] else "spare"
    return Figure(uri, row["image_id"], caption, style, (size, reason))
