"""Counts of what an archive held: accepted, rejected and ignored."""

from collections import Counter
from collections.abc import Mapping

import pyarrow.compute as pc

from spark_bovw.archive.entries import (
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
from spark_bovw.common.types import Json
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.ledger import Ledger
from spark_bovw.ledger.segments import total

EXAMPLES = 20
_SHOWN = ("image_id", "reason", "detail")

IS_ACCEPTED, IS_NOT_IGNORED = f"status = '{OK}'", f"status != '{IGNORED}'"
IS_VIDEO = f"regexp_extract(lower(image_id), '{VIDEO_ENDING}', 0) != ''"
IS_LIKELY_IMAGE = f"{IS_NOT_IGNORED} AND should_be_image"


def census(rows: Table, **tallies: str) -> Json:
    """Count cached rows by their verdict, and list some rejected ones as examples.

    Each of `tallies` is an SQL expression with few distinct values, which are counted too.
    """
    named = {f"tally_{name}": each for name, each in tallies.items()}
    detail = f"if(detail IN ('{FLAT}', '{MORE_FRAMES}'), detail, NULL)"
    keys = rows.select("status", "reason", detail=detail, **named)
    groups = [row._asdict() for row in keys.group_by(*keys.columns, count="count(*)").rows()]

    def tally(column: str, status: str | None = None) -> Counter[str]:
        counts: Counter[str] = Counter()
        for row in groups:
            if row[column] is not None and status in (None, row["status"]):
                counts[row[column]] += row["count"]
        return counts

    reasons, examples = tally("reason", REJECTED), list[Json]()
    if reasons:
        rejected = rows.where(f"status = '{REJECTED}'").select(*_SHOWN)
        firsts = rejected.first_of_each(["reason"], "image_id", count=EXAMPLES // len(reasons))
        examples = [row._asdict() for row in firsts.rows()]
    others = {name: tally(f"tally_{name}") for name in tallies}
    summary = _summary(tally("status"), reasons, tally("detail", OK), examples, others)
    return summary | _left_out(tally("reason", IGNORED))


def census_of(ledger: Ledger, **tallies: str) -> Json:
    """Like `census`, from a snapshot's counts. Only a few segments are read, for the examples."""
    statuses, reasons, details = (total(ledger.segments, n) for n in ("status", "reason", "detail"))
    examples, left_out = [], _left_out(reasons)
    for reason in LEFT_OUT:
        del reasons[reason]
    for reason in reasons:
        first = next(each for each in ledger.segments if reason in each.counts["reason"])
        rows = (ledger.folder / first.name).read_table(["status", *_SHOWN])
        rows = rows.filter((pc.field("status") == REJECTED) & (pc.field("reason") == reason))
        examples += rows.select(_SHOWN)[: EXAMPLES // len(reasons)].to_pylist()
    others = {name: total(ledger.segments, column) for name, column in tallies.items()}
    return _summary(statuses, reasons, details, examples, others) | left_out


def _left_out(reasons: Counter[str]) -> dict[str, int]:
    return {"masks": reasons[MASK], "videos": reasons[VIDEO], "raw_twins": reasons[RAW_TWIN]}


def _summary(
    statuses: Counter[str],
    reasons: Counter[str],
    details: Counter[str],
    examples: list[Json],
    others: Mapping[str, Counter[str]],
) -> Json:
    def commonest_first(counts: Counter[str]) -> dict[str, int]:
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    names = {"accepted": OK, "rejected": REJECTED, "ignored": IGNORED}
    images = {name: statuses[status] for name, status in names.items()}
    order = [*commonest_first(reasons)]
    return {
        "images": {"listed": sum(images.values())} | images,
        "reasons": commonest_first(reasons),
        "flat": details[FLAT],
        "more_frames": details[MORE_FRAMES],
        "rejected_examples": sorted(
            examples, key=lambda row: (order.index(row["reason"]), row["image_id"])
        ),
    } | {name: commonest_first(counts) for name, counts in others.items()}


def check_rejections(counts: Json, limit: float, listed_in: object = None) -> None:
    rejected = counts["images"]["rejected"]
    images = rejected + counts["images"]["accepted"]
    if rejected <= limit * images:
        return
    example = {row["reason"]: row for row in reversed(counts["rejected_examples"])}
    reasons = [
        f"{n:,} {why} (such as {example[why]['image_id']}): {example[why]['detail']}"
        for why, n in counts["reasons"].items()
    ]
    raise InputError(
        f"{rejected:,} of {images:,} images were rejected, more than "
        f"ingest.max_rejected_fraction = {limit} allows: {'; '.join(reasons[:3])}"
        + (f". All are listed in {listed_in}" if listed_in else "")
    )
