"""Seeded samples of tables. A row's chance depends on its own name, not on its place."""

from collections.abc import Sequence
from functools import partial

from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import chained_hash
from spark_bovw.engine import Table, count_of
from spark_bovw.index.census import IS_LIKELY_IMAGE
from spark_bovw.learning.splitting import FIRST_FEW

_KEYED = schema_of("image_id", sample_key=int)


def seeded_order(column: str, seed: int) -> str:
    """An SQL expression to sort by, which shuffles the column's values by the seed."""
    return f"sha2('{seed}:' || {column}, 256)"


def distinct_images(images: Table) -> Table:
    """Keep the first image, by id, of each set of exact copies."""
    return images.first_of_each(["hash"], "image_id")


def seeded_sample(images: Table, count: int, seed: int) -> Table:
    """At most `count` distinct images, chosen by their content."""
    return distinct_images(images).top(count, seeded_order("hash", seed))


def stratified(images: Table, strata: Sequence[str], key: str, count: int) -> Table:
    """At most `count` rows, chosen as `splitting.stratified_sample` chooses them in memory."""
    stratum = f"PARTITION BY {', '.join(strata)}"
    ranked = images.with_columns(
        rank=f"row_number() OVER ({stratum} ORDER BY {key}, image_id) - 1",
        members=f"count(*) OVER ({stratum})",
    )
    priority = f"if(rank < {FIRST_FEW}, rank - {FIRST_FEW}, (rank + 5e-1) / members)"
    return ranked.top(count, priority, key, "image_id").select(*images.columns)


def within_limit(entries: Table, limit: int | None, seed: int) -> Table:
    """For `ingest.limit`: a sample of the likely images, stratified by label and split."""
    if limit is None:
        return entries
    count, likely = entries.totals(count="count(*)", likely=count_of(IS_LIKELY_IMAGE))
    if count <= limit:
        return entries
    count = likely or count
    log.info("ingest.limit: taking %s of %s images", f"{min(limit, count):,}", f"{count:,}")
    keys = entries.select("image_id").distinct().apply(partial(_keyed, seed), _KEYED)
    keyed = entries.where(IS_LIKELY_IMAGE if likely else "true").join(keys, "image_id")
    return stratified(keyed, ["label", "split"], "sample_key", limit).drop("sample_key")


def _keyed(seed: int, batches: Batches) -> Batches:
    for rows in batches:
        keys = [chained_hash(seed, name) for name in rows["image_id"].to_pylist()]
        yield with_columns(rows, sample_key=keys)
