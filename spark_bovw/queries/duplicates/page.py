"""The page of `duplicates`, which shows whole groups: those that free the most space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import in_bytes
from spark_bovw.engine import Table
from spark_bovw.learning.search.spares import ORIGINAL
from spark_bovw.queries.duplicates.groups import JUDGED
from spark_bovw.queries.duplicates.standing import Side
from spark_bovw.queries.duplicates.table import SPARE_BYTES, DuplicatesSummary, DuplicatesTable
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.report.steps import Step, command, selecting
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

PAGE_IMAGES = 3000
"""The most images on the page. Their thumbnails take about 20 MB."""
OF_A_HUGE_GROUP = 60
"""How many images are shown of a group that has more than `PAGE_IMAGES`."""

_SHOWN = schema_of(JUDGED, members=int, freed=int)


@dataclass(frozen=True, kw_only=True)
class _ShownFile:
    image_id: str
    is_reference: bool
    group: str
    kind: str
    keep: bool
    reason: str
    copy_of: str | None
    bytes: int
    width: int
    height: int
    members: int
    """The number of files in its group."""
    freed: int
    """The size of its group's spare files."""


def rows_to_show(rows: Table) -> pa.Table:
    """Return the rows of the groups that fit on the page, in the page's order."""
    group = "PARTITION BY `group`"
    order = ("freed DESC", "`group`")
    rows = rows.with_columns(
        members=f"count(*) OVER ({group})",
        freed=f"{SPARE_BYTES} OVER ({group})",
        place=f"row_number() OVER ({group} ORDER BY kind != '{ORIGINAL}', keep DESC, image_id)",
    ).cache()
    firsts = rows.where("place = 1").select("group", "members", "freed").top(PAGE_IMAGES, *order)
    names = groups_that_fit({row.group: row.members for row in firsts.rows()})
    chosen = rows.engine.table(pa.table({"group": pa.array(names, pa.string())}))
    shown = rows.where(f"members <= {PAGE_IMAGES} OR place <= {OF_A_HUGE_GROUP}")
    shown = shown.join(chosen, "group", how="semi")
    return shown.top(2 * PAGE_IMAGES, *order, "place").collect(_SHOWN)


def groups_that_fit(sizes: Mapping[str, int]) -> list[str]:
    """Name the groups that fit on the page, given their sizes, the most important first."""
    chosen = []
    room = PAGE_IMAGES
    for group, size in sizes.items():
        shown = size if size <= PAGE_IMAGES else OF_A_HUGE_GROUP
        if shown <= room:
            chosen.append(group)
            room -= shown
    return chosen


def duplicates_page(
    sides: Sequence[Side], table: DuplicatesTable, rows: pa.Table, summary: DuplicatesSummary
) -> bytes:
    """Render the result of `rows_to_show`."""
    groups = _groups(sides, rows)
    lead = [
        f"Groups: {summary.groups:,}. Spare files: {summary.spare:,}. Deleting those would "
        f"free {in_bytes(summary.spare_bytes)}. Nothing has been deleted.",
        "A file is spare only if a kept file has the same picture, perhaps larger, and also its "
        "metadata and any label from a table. A folder's name is not compared, so check the copies "
        "that lie in different class folders. A variant is related, and is kept.",
    ]
    lead += [
        f"The originals are those of {side.index.ledger.images}."
        for side in sides
        if side.is_reference
    ]
    if len(groups) < summary.groups:
        lead.append(f"These {len(groups):,} groups free the most space. The table has them all.")
    own = sides[0]
    steps = _steps(own, table.folder, has_spares=summary.spare > 0)
    return gallery_page(table.page_title, own.index, " ".join(lead), groups, steps, packed=True)


def _groups(sides: Sequence[Side], rows: pa.Table) -> list[Group]:
    pictures = {}
    for side in sides:
        own = rows.filter(pc.field("is_reference") == side.is_reference)
        pictures[side.is_reference] = iter(thumbnails(own, side.index.settings))
    columns = [field.name for field in fields(_ShownFile)]
    files = [_ShownFile(**row) for row in rows.select(columns).to_pylist()]
    groups = []
    for _, of_group in groupby(files, lambda file: file.group):
        members = list(of_group)
        figures = [_figure(file, next(pictures[file.is_reference])) for file in members]
        groups.append(Group(_heading(members[0], len(members)), [Part(figures)]))
    return groups


def _steps(side: Side, table: Location, *, has_spares: bool) -> list[Step]:
    index = side.given
    labels = list(side.label_tables)
    steps = selecting("every image but the spare ones", "kept", index, table, "keep", labels)
    if has_spares:
        listing = command(
            "select", index=index, labels=labels, with_=table, where="NOT keep", out="spare.csv"
        )
        steps.append(Step("Or list the spare files, to delete them yourself.", listing))
    return steps


def _heading(original: _ShownFile, shown: int) -> str:
    freed = in_bytes(original.freed) if original.freed else "none"
    heading = f"{original.members:,} files · {freed} spare"
    if shown < original.members:
        heading += f" · the first {shown} are shown"
    return heading


def _figure(file: _ShownFile, uri: str | None) -> Figure:
    size = f"{file.width} \N{MULTIPLICATION SIGN} {file.height} · {in_bytes(file.bytes)}"
    reason = file.reason
    if file.copy_of not in (None, file.group):  # It is a copy of a variant.
        reason += f"; {file.copy_of} is kept"
    caption = f"{'keep' if file.keep else 'spare'} · {file.kind}"
    return Figure(uri, file.image_id, caption, _style(file), (size, reason))


def _style(file: _ShownFile) -> str:
    if file.kind == ORIGINAL:
        return "marked"
    return "" if file.keep else "spare"
