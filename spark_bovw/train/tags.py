"""Tags in tables: the strata by which tagged images are split, and a tagger's metrics."""

import pickle
from collections.abc import Sequence
from functools import partial, reduce

from spark_bovw.archive.entries import tags_of
from spark_bovw.common.arrow import Batches, mask_of, one_row, schema_of, with_columns
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.partitions import Sums, add
from spark_bovw.learning.tags import tag_sums

_LISTS = schema_of("label", "first_tag", labels=list[str])
_STRATA = schema_of("label", "stratum")
_SUMS, _TASKS = schema_of(sums=bytes), 16


def with_tags(images: Table) -> Table:
    """Adds `labels`, the list of tags that `label` stands for; and its `first_tag`, or ""."""
    lists = images.where("label IS NOT NULL").select("label").distinct().apply(_listed, _LISTS)
    return images.join(lists, "label", how="left")


def with_strata(images: Table) -> Table:
    """Adds `labels`. `label` becomes the image's rarest tag, by which splits and samples go."""
    images = with_tags(images).cache()
    tags = images.select(tag="explode(labels)").group_by("tag", size="count(*)")
    by_size = [row.tag for row in tags.top(MAX_CLASSES + 1, "size", "tag").rows()]
    if not 1 < len(by_size) <= MAX_CLASSES:
        raise InputError(
            f"there are {tags.count():,} tags, and a model needs from 2 to {MAX_CLASSES:,}"
        )
    strata = images.select("label").distinct().apply(partial(_rarest, by_size), _STRATA)
    return images.join(strata, "label").with_columns(label="stratum").drop("stratum")


def sums_of(tested: Table, tags: Sequence[str]) -> Sums:
    rows = tested.select("image_id", "true_labels", "labels", "probabilities")
    found = rows.in_groups(min(_TASKS, tested.engine.cores), "image_id").apply(
        partial(_summed, tags), _SUMS
    )
    return reduce(add, (pickle.loads(row.sums) for row in found.rows()), {})


def _listed(batches: Batches) -> Batches:
    for rows in batches:
        lists = [*map(tags_of, rows["label"].to_pylist())]
        yield with_columns(rows, labels=lists, first_tag=[min(tags, default="") for tags in lists])


def _rarest(by_size: Sequence[str], batches: Batches) -> Batches:
    ranks = {tag: rank for rank, tag in enumerate(by_size)}
    for rows in batches:
        tags = map(tags_of, rows["label"].to_pylist())
        yield with_columns(
            rows, stratum=[min(each, key=ranks.__getitem__, default="") for each in tags]
        )


def _summed(tags: Sequence[str], tested: Batches) -> Batches:
    sums: Sums = {}
    for rows in filter(len, tested):
        shares = rows["probabilities"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        masks = mask_of(rows["true_labels"], tags), mask_of(rows["labels"], tags)
        sums = add(sums, tag_sums(*masks, shares))
    yield one_row(_SUMS, pickle.dumps(sums))
