"""Counts of what an archive held: accepted, rejected and ignored."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from spark_bovw.archive.entries import FLAT, IGNORED, OK, REJECTED
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError

EXAMPLES = 20
SHOWN = ("image_id", "reason", "detail")


def tallied(
    groups: Sequence[Mapping[str, Any]],
    tallies: Iterable[str],
    first_rejected: Callable[[int], Iterable[Json]],
) -> Json:
    """Each group has a `status`, a `reason`, `flat`, a `tally_NAME` for each tally, and a `count`.

    `first_rejected` gives the `SHOWN` columns of so many rows for each reason.
    """

    def tally(column: str, status: str | None = None) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in groups:
            if row[column] is not None and status in (None, row["status"]):
                counts[row[column]] += row["count"]
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    statuses, reasons = tally("status"), tally("reason", REJECTED)
    names = {"accepted": OK, "rejected": REJECTED, "ignored": IGNORED}
    images = {name: statuses.get(status, 0) for name, status in names.items()}
    examples = first_rejected(EXAMPLES // len(reasons)) if reasons else ()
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
