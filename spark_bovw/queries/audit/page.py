"""For each flag, the worst images, and those just either side of its threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import distinct, first_rows
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.audit import FLAGS, AuditOptions
from spark_bovw.queries.audit.table import AuditSummary, AuditTable
from spark_bovw.report import percent
from spark_bovw.report.galleries import Figure, Group, Part, gallery_page
from spark_bovw.report.steps import Step, command, selecting
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

_WORST = 12
_NEAR = 6
_RAISE = 1.25


class _FlagExamples(NamedTuple):
    worst: pa.Table
    just_flagged: pa.Table
    just_passed: pa.Table


def candidates(rows: pa.Table, options: AuditOptions) -> pa.Table:
    """Select the rows that the page may show, from a part of the table."""
    chosen: list[pa.Table] = []
    for flag, limit in zip(FLAGS, options.thresholds, strict=True):
        chosen.extend(_examples(rows, flag, limit))
    return distinct(pa.concat_tables(chosen), "image_id")


@dataclass(frozen=True, kw_only=True)
class AuditPage:
    index: Snapshot
    location: Location
    """The user's `--index`. If that is a run, `select` takes its labels too."""
    out: Location
    options: AuditOptions
    summary: AuditSummary
    rows: pa.Table
    """The `candidates` of all parts."""

    def render(self) -> bytes:
        summary = self.summary
        limits = dict(zip(FLAGS, self.options.thresholds, strict=True))
        raised_first = sorted(FLAGS, key=lambda flag: not summary.flags[flag])
        groups = [self._group(flag, limits[flag]) for flag in raised_first]
        lead = (
            f"{summary.flagged:,} of {summary.images:,} images are flagged, or "
            f"{percent(summary.flagged / summary.images)}. Scores are measured against this "
            "archive's usual images, and a higher one is worse. Nothing has been deleted."
        )
        table = AuditTable(self.out).folder
        what = "the images that have no flag"
        steps = selecting(what, "sound", self.location, table, "size(flags) = 0")
        return gallery_page(AuditTable.page_title, self.index, lead, groups, steps)

    def _group(self, flag: str, limit: float) -> Group:
        examples = _examples(self.rows, flag, limit)
        sections = [
            ("The worst", examples.worst, "spare"),
            ("Only just flagged", examples.just_flagged, "spare"),
            ("Only just passed", examples.just_passed, ""),
        ]
        parts = [
            Part(self._figures(rows, flag, style), title)
            for title, rows, style in sections
            if len(rows)
        ]
        count = self.summary.flags[flag]
        heading = f"{flag} · {count:,}" if count else f"{flag} · none"
        setting = AuditOptions.model_fields.get(flag)
        if setting is None:
            note = "These files could not be read. The index's table gives the details."
            return Group(heading, parts, note=note)
        note = f"{setting.description} The threshold is {limit:g}."
        return Group(heading, parts, note=note, steps=[self._flag_fewer(flag)] if count else [])

    def _figures(self, rows: pa.Table, flag: str, style: str) -> list[Figure]:
        if flag == "unreadable":
            return [Figure(None, row["image_id"], row["reason"]) for row in rows.to_pylist()]
        pictured = zip(thumbnails(rows, self.index.settings), rows.to_pylist(), strict=True)
        score = f"{flag}_score"
        return [Figure(uri, row["image_id"], f"{row[score]:.2f}", style) for uri, row in pictured]

    def _flag_fewer(self, flag: str) -> Step:
        """The command that raises one threshold. It repeats the others that the user changed."""
        raised = float(f"{getattr(self.options, flag) * _RAISE:.3g}")
        changed = self.options.model_dump(exclude_defaults=True) | {flag: raised}
        settings = [f"audit.{name}={value}" for name, value in changed.items()]
        again = command("audit", index=self.location, out=self.out, set=settings)
        text = f"To flag fewer, audit again with a higher threshold, such as {raised:g}."
        text += " A lower one flags more."
        return Step(text, again)


def _examples(rows: pa.Table, flag: str, limit: float) -> _FlagExamples:
    score = f"{flag}_score"
    down = [(score, "descending"), ("image_id", "descending")]
    up = [(score, "ascending"), ("image_id", "ascending")]
    flagged = rows.filter(pc.field(score) >= limit)
    passed = rows.filter((pc.field(score) < limit) & (pc.field(score) > 0))
    beyond_the_worst = max(0, len(flagged) - _WORST)
    return _FlagExamples(
        worst=first_rows([flagged], down, _WORST),
        just_flagged=first_rows([flagged], up, min(_NEAR, beyond_the_worst)).sort_by(down),
        just_passed=first_rows([passed], down, _NEAR),
    )
