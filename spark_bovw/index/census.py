"""Counts of what an archive held: accepted, rejected and ignored."""

from collections import Counter

from spark_bovw.archive.entries import FLAT, IGNORED, OK, REJECTED
from spark_bovw.common.types import Json
from spark_bovw.engine import Table
from spark_bovw.errors import InputError

EXAMPLES = 20
_SHOWN = ("image_id", "reason", "detail")

IS_ACCEPTED, IS_NOT_IGNORED = f"status = '{OK}'", f"status != '{IGNORED}'"
IS_LIKELY_IMAGE = f"{IS_NOT_IGNORED} AND should_be_image"


def census(rows: Table, **tallies: str) -> Json:
    """From cached rows with a verdict. Each of `tallies` has few values, which are counted too."""
    named = {f"tally_{name}": each for name, each in tallies.items()}
    keys = rows.select("status", "reason", flat=f"if(detail = '{FLAT}', detail, NULL)", **named)
    groups = [row._asdict() for row in keys.group_by(*keys.columns, count="count(*)").rows()]

    def tally(column: str, status: str | None = None) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in groups:
            if row[column] is not None and status in (None, row["status"]):
                counts[row[column]] += row["count"]
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    statuses, reasons = tally("status"), tally("reason", REJECTED)
    names = {"accepted": OK, "rejected": REJECTED, "ignored": IGNORED}
    images = {name: statuses.get(status, 0) for name, status in names.items()}
    rejected, examples = rows.where(f"status = '{REJECTED}'").select(*_SHOWN), list[Json]()
    if reasons:
        firsts = rejected.first_of_each(["reason"], "image_id", count=EXAMPLES // len(reasons))
        examples = [row._asdict() for row in firsts.rows()]
    return {
        "images": {"listed": sum(images.values())} | images,
        "reasons": reasons,
        "flat": tally("flat", OK).get(FLAT, 0),
        "rejected_examples": sorted(
            examples, key=lambda row: ([*reasons].index(row["reason"]), row["image_id"])
        ),
    } | {name: tally(f"tally_{name}") for name in tallies}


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
