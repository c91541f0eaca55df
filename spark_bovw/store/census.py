"""Counts of what an archive held: accepted, rejected, ignored and duplicated."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED, OK, REJECTED, has_status
from spark_bovw.errors import InputError

_EXAMPLES, _COPIES_SHOWN = 20, 4


def tally(column: pa.ChunkedArray) -> dict[str, int]:
    """How often each value occurs, the commonest first."""
    counts = [
        (row["values"], row["counts"]) for row in column.drop_null().value_counts().to_pylist()
    ]
    return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))


def census(table: pa.Table) -> dict[str, Any]:
    """From any table with `image_id`, `status`, `reason` and `detail`."""
    statuses = tally(table["status"])
    names = {"accepted": OK, "rejected": REJECTED, "ignored": IGNORED}
    rejected = table.filter(has_status(table, REJECTED))
    reasons = tally(rejected["reason"])
    shown = rejected.select(["image_id", "reason", "detail"])
    each = _EXAMPLES // max(1, len(reasons))
    examples = [shown.filter(pc.field("reason") == reason)[:each] for reason in reasons]
    return {
        "images": {"listed": len(table)} | {k: statuses.get(v, 0) for k, v in names.items()},
        "reasons": reasons,
        "rejected_examples": [row for part in examples for row in part.to_pylist()],
    }


def image_counts(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{n:,} {status}" for status, n in counts["images"].items())


def check_rejections(counts: dict[str, Any], limit: float, listed_in: object = None) -> None:
    rejected = counts["images"]["rejected"]
    images = rejected + counts["images"]["accepted"]
    if rejected <= limit * images:
        return
    example = {row["reason"]: row["image_id"] for row in reversed(counts["rejected_examples"])}
    reasons = [f"{n:,} {why} (such as {example[why]})" for why, n in counts["reasons"].items()]
    raise InputError(
        f"{rejected:,} of {images:,} images were rejected, more than "
        f"ingest.max_rejected_fraction = {limit} allows: {', '.join(reasons[:3])}"
        + (f". All are listed in {listed_in}" if listed_in else "")
    )


def look_alikes(classes: Iterable[str]) -> list[list[str]]:
    """Sets of labels that differ as a typist or a spreadsheet would make them differ."""
    spellings = defaultdict(list)
    for label in classes:
        spellings[label.strip().casefold().lstrip("0")].append(label)
    return [labels for labels in spellings.values() if len(labels) > 1]


def duplicates(inventory: pa.Table) -> dict[str, Any]:
    """Images with the same bytes as another; and the sets of them that should not exist."""
    accepted = inventory.select(["image_id", "hash", "label", "split"]).filter(
        has_status(inventory, OK)
    )
    counts = [("hash", "count"), ("label", "count_distinct"), ("split", "count_distinct")]
    sets = accepted.group_by("hash", use_threads=False).aggregate(counts)
    found: dict[str, Any] = {"copies": len(accepted) - len(sets)}
    for name, column in (("two_labels", "label"), ("across_split", "split")):
        hashes = sets.filter(pc.field(f"{column}_count_distinct") > 1)["hash"]
        examples = [
            accepted.filter(pc.field("hash") == value)["image_id"][:_COPIES_SHOWN].to_pylist()
            for value in hashes[:_EXAMPLES]
        ]
        found[name] = {"sets": len(hashes), "examples": examples}
    return found
