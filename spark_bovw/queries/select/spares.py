"""What `select` owes to spare copies: that they are still spare, and that their labels live on."""

from concurrent.futures import ThreadPoolExecutor
from math import ceil

from spark_bovw.archive.presence import stamp_of
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.engine import Table, read_table
from spark_bovw.errors import InputError
from spark_bovw.labels.sources import ARCHIVE, PREDICTED, TABLE
from spark_bovw.learning.search.spares import VARIANT
from spark_bovw.queries.duplicates.table import RULES, DuplicatesTable
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location

_JUDGED = schema_of("image_id", "location", "group", "copy_of", "stamp", keep=bool)
_STAMPED = schema_of("location", "now")
_FILES_PER_TASK = 4096
_RANK = f"CASE label_source WHEN '{TABLE}' THEN 0 WHEN '{ARCHIVE}' THEN 1 ELSE 2 END"


def with_spares_checked(rows: Table, duplicates: Location) -> Table:
    """Keep each spare file that was edited since, or whose kept file has gone or changed."""
    judged = read_table(rows.engine, duplicates, _JUDGED).cache()
    files = judged.join(_stamps_now(judged), "location").cache()
    sources = files.where("keep").select(
        "group", copy_of="image_id", is_intact="coalesce(stamp = now, false)"
    )
    sources = sources.group_by("group", "copy_of", is_intact="min(is_intact)")
    spares = files.where("NOT keep").join(sources, "group", "copy_of", how="left")
    needed = spares.where("NOT coalesce(is_intact, false) OR now != stamp")
    needed = needed.select("location", is_needed="true").distinct().cache()
    count, example = needed.totals(count="count(*)", example="min(location)")
    if not count:
        return rows
    log.warning(
        "files that are no longer spare, as they or their kept files have changed or gone: %s, "
        "such as %s. They count as kept; run spark-bovw index and duplicates again",
        f"{count:,}",
        example,
    )
    revised = rows.join(needed, "location", how="left").with_columns(
        keep="if(is_needed, true, keep)",
        kind=f"if(is_needed, '{VARIANT}', kind)",
        copy_of="if(is_needed, NULL, copy_of)",
    )
    return revised.drop("is_needed").cache()


def check_rules(chosen: Table, duplicates: DuplicatesTable) -> None:
    """An earlier release judged by pixels alone, so what it called spare may not be."""
    if duplicates.summary().rules == RULES:
        return
    cause = (
        f"{duplicates.folder} is from an earlier release, which may have called a file spare that "
        "holds more than its kept file; run spark-bovw duplicates again"
    )
    if chosen.where("NOT keep").count():
        raise InputError(cause)
    log.warning("%s", cause)


def _stamps_now(judged: Table) -> Table:
    files = judged.select("location").distinct().cache()
    tasks = files.engine.task_count(ceil(files.count() / _FILES_PER_TASK))
    return files.in_groups(tasks, "location").apply(_stamped, _STAMPED)


def _stamped(batches: Batches) -> Batches:
    with ThreadPoolExecutor(THREADS) as pool:
        for rows in batches:
            yield with_columns(rows, now=list(pool.map(stamp_of, rows["location"].to_pylist())))


def with_labels_of_copies(rows: Table, duplicates: Location | None) -> Table:
    """Give a kept file the label of its spare copy, where that is the better known.

    The rows have `label` and `label_source`. They gain `is_inherited`, and `rival_labels`: how
    many different labels the copies of the picture have, from the best source that gives any.
    """
    rows = rows.with_columns(label_rank=f"if(label IS NULL, 3, {_RANK})")
    if duplicates is None:
        rows = rows.with_columns(picture="hash", may_inherit="false").cache()
    else:
        rows = _with_pictures(rows, duplicates).cache()
    by_source = rows.where("label IS NOT NULL").group_by(
        "picture",
        "label_rank",
        picture_source="min(label_source)",
        picture_label="min(label)",
        picture_labels="count(DISTINCT label)",
    )
    best = by_source.first_of_each(["picture"], "label_rank")
    best = best.with_columns(picture_rank="label_rank").drop("label_rank")
    inherits = "coalesce(may_inherit AND picture_rank < label_rank, false)"
    revised = rows.join(best, "picture", how="left").with_columns(
        label=f"if({inherits}, picture_label, label)",
        label_source=f"if({inherits}, picture_source, label_source)",
        is_inherited=inherits,
        rival_labels=f"if(picture_source != '{PREDICTED}', picture_labels, 0)",
    )
    return revised.drop(*best.columns, "label_rank", "may_inherit")


def _with_pictures(rows: Table, duplicates: Location) -> Table:
    """Add `picture`: the hash of the file, or for a spare one that of its kept file."""
    judged = read_table(rows.engine, duplicates, _JUDGED).where("keep")
    kept = judged.join(rows.select("location", "hash"), "location")
    kept = kept.select("group", copy_of="image_id", kept_hash="hash").distinct()
    both = rows.join(kept, "group", "copy_of", how="left")
    both = both.with_columns(picture="coalesce(kept_hash, hash)", may_inherit="keep")
    return both.drop("kept_hash")
