"""Tags in tables: the strata by which tagged images are split, and a tagger's counts."""

import pickle
from collections.abc import Sequence
from functools import partial

from spark_bovw.archive.entries import tags_of
from spark_bovw.common.arrow import Batches, mask_of, one_row, schema_of, with_columns
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.tag_figures import TagCounts

_LISTS = schema_of("label", "first_tag", labels=list[str])
_STRATA = schema_of("label", "stratum")
_COUNTS = schema_of(counts=bytes)
_TASKS = 16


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


def count_tags(tested: Table, tags: Sequence[str]) -> TagCounts:
    rows = tested.select("image_id", "true_labels", "labels", "probabilities")
    rows = rows.in_groups(min(_TASKS, tested.engine.cores), "image_id")
    parts = rows.apply(partial(_counted, tags), _COUNTS).rows()
    return sum((pickle.loads(part.counts) for part in parts), TagCounts.empty(len(tags)))


def _listed(batches: Batches) -> Batches:
    for rows in batches:
        lists = [tags_of(label) for label in rows["label"].to_pylist()]
        yield with_columns(rows, labels=lists, first_tag=[min(tags, default="") for tags in lists])


def _rarest(by_size: Sequence[str], batches: Batches) -> Batches:
    ranks = {tag: rank for rank, tag in enumerate(by_size)}
    for rows in batches:
        lists = [tags_of(label) for label in rows["label"].to_pylist()]
        rarest = [min(tags, key=lambda tag: ranks[tag], default="") for tags in lists]
        yield with_columns(rows, stratum=rarest)


def _counted(tags: Sequence[str], tested: Batches) -> Batches:
    counts = TagCounts.empty(len(tags))
    for rows in filter(len, tested):
        probabilities = rows["probabilities"].combine_chunks().flatten().to_numpy()
        truth = mask_of(rows["true_labels"], tags)
        given = mask_of(rows["labels"], tags)
        counts += TagCounts.of(truth, given, probabilities.reshape(len(rows), -1))
    yield one_row(_COUNTS, pickle.dumps(counts))
