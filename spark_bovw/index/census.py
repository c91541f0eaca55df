"""Counts of what an archive held: accepted, rejected and ignored."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow.compute as pc

from spark_bovw.archive.entries import (
    BLANK,
    FLAT,
    IGNORED,
    LEFT_OUT,
    MASK,
    MORE_FRAMES,
    OK,
    RAW_TWIN,
    REJECTED,
    VIDEO,
)
from spark_bovw.archive.names import VIDEO_ENDING
from spark_bovw.common.alarms import warn_of_flat_images
from spark_bovw.common.console import log
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.ledger import Ledger
from spark_bovw.ledger.segments import total

EXAMPLES = 20
_SHOWN = ("image_id", "reason", "detail")

IS_ACCEPTED = f"status = '{OK}'"
IS_NOT_IGNORED = f"status != '{IGNORED}'"
IS_VIDEO = f"regexp_extract(lower(image_id), '{VIDEO_ENDING}', 0) != ''"
IS_LIKELY_IMAGE = f"{IS_NOT_IGNORED} AND should_be_image"


@dataclass(frozen=True)
class FileCounts:
    listed: int
    accepted: int
    rejected: int
    ignored: int

    def __str__(self) -> str:
        unused = f"{self.rejected:,} rejected, {self.ignored:,} ignored"
        return f"{self.listed:,} listed, {self.accepted:,} readable, {unused}"


@dataclass(frozen=True)
class Rejection:
    image_id: str
    reason: str
    detail: str | None


@dataclass(frozen=True, kw_only=True)
class Census:
    images: FileCounts
    reasons: dict[str, int]
    """The number of rejected files for each reason, the commonest first."""
    flat: int = 0
    more_frames: int = 0
    """The number of files with frames or pages that were not looked at."""
    rejected_examples: list[Rejection] = field(default_factory=list)
    masks: int = 0
    videos: int = 0
    raw_twins: int = 0
    blank_tiles: int = 0

    def require_few_rejections(self, limit: float, listed_in: object = None) -> None:
        """Raise if more than the share `limit` was rejected. `listed_in` is a table with them."""
        rejected = self.images.rejected
        images = rejected + self.images.accepted
        if rejected <= limit * images:
            return
        firsts = {each.reason: each for each in reversed(self.rejected_examples)}
        reasons = [
            f"{count:,} {reason} (such as {firsts[reason].image_id}): {firsts[reason].detail}"
            for reason, count in self.reasons.items()
        ]
        message = (
            f"{rejected:,} of {images:,} images were rejected, more than "
            f"ingest.max_rejected_fraction = {limit} allows: {'; '.join(reasons[:3])}"
        )
        if listed_in:
            message += f". All are listed in {listed_in}"
        raise InputError(message)

    def review(self) -> None:
        """Log what was left out, and warn if most images are flat."""
        if self.masks:
            log.info("%s masks are left out; to use them, set ingest.masks=keep", f"{self.masks:,}")
        if self.raw_twins:
            log.info(
                "%s raw files are left out, since each has a JPEG of the same name",
                f"{self.raw_twins:,}",
            )
        if self.videos:
            log.warning(
                "%s videos are left out; to use their frames, set ingest.frame_every=1",
                f"{self.videos:,}",
            )
        if self.blank_tiles:
            log.info(
                "%s tiles are left out: they have no data, or show an empty part of a slide",
                f"{self.blank_tiles:,}",
            )
        if self.more_frames:
            log.warning(
                "%s files have more frames or pages, which were not looked at; to use those, set "
                "ingest.pages=all",
                f"{self.more_frames:,}",
            )
        warn_of_flat_images(self.flat, self.images.accepted)


def census(rows: Table) -> Census:
    """Count cached rows by their verdict, and list some rejected ones as examples."""
    detail = f"if(detail IN ('{FLAT}', '{MORE_FRAMES}'), detail, NULL)"
    verdicts = rows.select("status", "reason", detail=detail)
    statuses, reasons, left_out, details = (Counter[str]() for _ in range(4))
    for row in verdicts.group_by(*verdicts.columns, count="count(*)").rows():
        statuses[row.status] += row.count
        if row.status == OK:
            details[row.detail] += row.count
        elif row.status == IGNORED:
            left_out[row.reason] += row.count
        else:
            reasons[row.reason] += row.count
    examples = []
    if reasons:
        rejected = rows.where(f"status = '{REJECTED}'").select(*_SHOWN)
        firsts = rejected.first_of_each(["reason"], "image_id", count=EXAMPLES // len(reasons))
        examples = [Rejection(*row) for row in firsts.rows()]
    return _census(statuses, reasons, left_out, details, examples)


def census_of(ledger: Ledger) -> Census:
    """Like `census`, from a snapshot's counts. Only a few segments are read, for the examples."""
    reasons = total(ledger.segments, "reason")
    left_out = Counter({reason: reasons.pop(reason, 0) for reason in LEFT_OUT})
    examples: list[Rejection] = []
    for reason in reasons:
        first = next(each for each in ledger.segments if reason in each.counts["reason"])
        rows = (ledger.folder / first.name).read_table(["status", *_SHOWN])
        rows = rows.filter((pc.field("status") == REJECTED) & (pc.field("reason") == reason))
        shown = rows.select(_SHOWN)[: EXAMPLES // len(reasons)]
        examples += [Rejection(**row) for row in shown.to_pylist()]
    statuses = total(ledger.segments, "status")
    return _census(statuses, reasons, left_out, total(ledger.segments, "detail"), examples)


def commonest_first(counts: Counter[str]) -> dict[str, int]:
    """Equal counts are in the order of their names."""
    return {name: counts[name] for name in sorted(counts, key=lambda name: (-counts[name], name))}


def _census(
    statuses: Counter[str],
    reasons: Counter[str],
    left_out: Counter[str],
    details: Counter[str],
    examples: Iterable[Rejection],
) -> Census:
    accepted, rejected, ignored = (statuses[status] for status in (OK, REJECTED, IGNORED))
    in_order = commonest_first(reasons)
    ranks = {reason: rank for rank, reason in enumerate(in_order)}
    return Census(
        images=FileCounts(accepted + rejected + ignored, accepted, rejected, ignored),
        reasons=in_order,
        flat=details[FLAT],
        more_frames=details[MORE_FRAMES],
        rejected_examples=sorted(examples, key=lambda each: (ranks[each.reason], each.image_id)),
        masks=left_out[MASK],
        videos=left_out[VIDEO],
        raw_twins=left_out[RAW_TWIN],
        blank_tiles=left_out[BLANK],
    )
