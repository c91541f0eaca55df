"""Counts of what an archive held: accepted, rejected, ignored and duplicated."""

from collections import Counter
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import FLAT, IGNORED, OK, REJECTED
from spark_bovw.cluster.tables import count_of
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError

_EXAMPLES, _COPIES_SHOWN = 20, 4


def census(rows: DataFrame, **tallies: Column) -> Json:
    """From cached rows with a verdict. Each of `tallies` has few values, which are counted too."""
    is_flat = (sql.col("status") == OK) & (sql.col("detail") == FLAT)
    named = [sql.when(is_flat, FLAT).alias("flat")]
    named += [column.alias(f"tally_{name}") for name, column in tallies.items()]
    found = rows.groupBy("status", "reason", *named).count().collect()

    def tally(column: str, status: str | None = None) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in found:
            if row[column] is not None and status in (None, row["status"]):
                counts[row[column]] += row["count"]
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    statuses, reasons = tally("status"), tally("reason", REJECTED)
    names = {"accepted": OK, "rejected": REJECTED, "ignored": IGNORED}
    images = {name: statuses.get(status, 0) for name, status in names.items()}
    return {
        "images": {"listed": sum(images.values())} | images,
        "reasons": reasons,
        "flat": tally("flat").get(FLAT, 0),
        "rejected_examples": _rejected_examples(rows, reasons) if reasons else [],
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


def duplicates(inventory: DataFrame) -> Json:
    """Images with the same bytes as another; and the sets of them that should not exist."""
    kinds = {"two_labels": "label", "across_split": "split"}
    accepted = inventory.where(sql.col("status") == OK)
    differs = [(sql.min(column) != sql.max(column)).alias(kind) for kind, column in kinds.items()]
    sets = accepted.groupBy("hash").agg((sql.count("*") - 1).alias("copies"), *differs)
    copies, *counts = sets.agg(sql.sum("copies"), *(count_of(sql.col(k)) for k in kinds)).collect()[
        0
    ]
    found: Json = {"copies": copies}
    for kind, count in zip(kinds, counts, strict=True):
        examples = _copies(accepted, sets.where(kind)) if count else []
        found[kind] = {"sets": count, "examples": examples}
    return found


def _copies(accepted: DataFrame, sets: DataFrame) -> list[list[str]]:
    shown = accepted.join(sets.orderBy("hash").limit(_EXAMPLES), "hash", "semi")
    ids = sql.slice(sql.sort_array(sql.collect_list("image_id")), 1, _COPIES_SHOWN)
    return sorted(row[1] for row in shown.groupBy("hash").agg(ids).collect())


def _rejected_examples(rows: DataFrame, reasons: Mapping[str, int]) -> list[Json]:
    rank = sql.row_number().over(Window.partitionBy("reason").orderBy("image_id"))
    rejected = rows.where(sql.col("status") == REJECTED).withColumn("rank", rank)
    shown = rejected.where(sql.col("rank") <= _EXAMPLES // len(reasons))
    examples = [row.asDict() for row in shown.select("image_id", "reason", "detail").collect()]
    return sorted(examples, key=lambda row: ([*reasons].index(row["reason"]), row["image_id"]))
