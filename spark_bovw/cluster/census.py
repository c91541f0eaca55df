"""An archive's census and its duplicates, from DataFrames."""

from functools import partial

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.census import EXAMPLES, SHOWN, tallied
from spark_bovw.archive.entries import FLAT, OK, REJECTED
from spark_bovw.cluster.tables import count_of
from spark_bovw.common.types import Json

_COPIES_SHOWN = 4


def census(rows: DataFrame, **tallies: Column) -> Json:
    """From cached rows with a verdict. Each of `tallies` has few values, which are counted too."""
    named = [sql.when(sql.col("detail") == FLAT, FLAT).alias("flat")]
    named += [column.alias(f"tally_{name}") for name, column in tallies.items()]
    groups = [row.asDict() for row in rows.groupBy("status", "reason", *named).count().collect()]
    return tallied(groups, tallies, partial(_first_rejected, rows))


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
    shown = accepted.join(sets.orderBy("hash").limit(EXAMPLES), "hash", "semi")
    ids = sql.slice(sql.sort_array(sql.collect_list("image_id")), 1, _COPIES_SHOWN)
    return sorted(row[1] for row in shown.groupBy("hash").agg(ids).collect())


def _first_rejected(rows: DataFrame, count: int) -> list[Json]:
    rank = sql.row_number().over(Window.partitionBy("reason").orderBy("image_id"))
    rejected = rows.where(sql.col("status") == REJECTED).withColumn("rank", rank)
    return [
        row.asDict() for row in rejected.where(sql.col("rank") <= count).select(*SHOWN).collect()
    ]
