"""For each flag, the worst images, and those just either side of its threshold."""

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import distinct, first_rows
from spark_bovw.common.types import Json
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.audit import FLAGS, AuditOptions
from spark_bovw.queries.answers import Answer
from spark_bovw.report import percent
from spark_bovw.report.figures import thumbnails
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.report.steps import Step, command, selecting
from spark_bovw.storage.location import Location

_WORST, _NEAR = 12, 6
_RAISE = 1.25


def candidates(rows: pa.Table, options: AuditOptions) -> pa.Table:
    """Select the rows that the page may show, from a part of the table."""
    pairs = zip(FLAGS, options.thresholds, strict=True)
    chosen = (some for flag, limit in pairs for some in _shown(rows, flag, limit))
    return distinct(pa.concat_tables(chosen), "image_id")


def audit_page(
    index: Snapshot,
    location: Location,
    answer: Answer,
    options: AuditOptions,
    rows: pa.Table,
    counts: Json,
) -> bytes:
    """`location` is the user's `--index`. If that is a run, `select` takes its labels too."""
    groups = []
    for flag, limit in zip(FLAGS, options.thresholds, strict=True):
        group = _group(index, rows, flag, limit, counts["flags"][flag])
        if counts["flags"][flag] and flag in AuditOptions.model_fields:
            group = group._replace(steps=[_raising(location, answer, options, flag)])
        groups.append(group)
    groups.sort(key=lambda group: group.heading.endswith("none"))
    share = percent(counts["flagged"] / counts["images"])
    lead = (
        f"{counts['flagged']:,} of {counts['images']:,} images are flagged, or {share}. Scores are "
        "measured against this archive's usual images, and a higher one is worse. Nothing has "
        "been deleted."
    )
    where = "size(flags) = 0"
    steps = selecting("the images that have no flag", "sound", location, answer.table, where)
    return gallery_page("Audit", index, lead, groups, steps)


def _raising(location: Location, answer: Answer, options: AuditOptions, flag: str) -> Step:
    """The command that raises one threshold. It repeats the others that the user has changed."""
    raised = float(f"{getattr(options, flag) * _RAISE:.3g}")
    changed = options.model_dump(exclude_defaults=True) | {flag: raised}
    settings = [f"audit.{name}={value}" for name, value in changed.items()]
    again = command("audit", index=location, out=answer.out, set=settings)
    return Step(f"To flag fewer, audit again with a higher threshold, such as {raised:g}.", again)


def _shown(rows: pa.Table, flag: str, limit: float) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Return the worst rows, those only just flagged, and those that only just passed."""
    name = f"{flag}_score"
    down, up = ([(name, order), ("image_id", order)] for order in ("descending", "ascending"))
    flagged = rows.filter(pc.field(name) >= limit)
    passed = rows.filter((pc.field(name) < limit) & (pc.field(name) > 0))
    barely = first_rows([flagged], up, max(0, min(_NEAR, len(flagged) - _WORST)))
    return (
        first_rows([flagged], down, _WORST),
        barely.sort_by(down),
        first_rows([passed], down, _NEAR),
    )


def _group(index: Snapshot, rows: pa.Table, flag: str, limit: float, count: int) -> Group:
    def figures(some: pa.Table, style: str) -> list[Figure]:
        if flag == "unreadable":
            return [Figure(None, row["image_id"], row["reason"]) for row in some.to_pylist()]
        pictured = zip(thumbnails(some, index.settings), some.to_pylist(), strict=True)
        return [
            Figure(uri, r["image_id"], f"{r[f'{flag}_score']:.2f}", style) for uri, r in pictured
        ]

    titles = ("The worst", "Only just flagged", "Only just passed")
    shown = zip(titles, _shown(rows, flag, limit), ("spare", "spare", ""), strict=True)
    parts = [Part(figures(some, style), title) for title, some, style in shown if len(some)]
    note = "These files could not be read. The index's table gives the details."
    if field := AuditOptions.model_fields.get(flag):
        note = f"{field.description} The threshold is {limit:g}."
    return Group(f"{flag} · {f'{count:,}' if count else 'none'}", parts, note=note)
