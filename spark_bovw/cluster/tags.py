"""Tags in DataFrames: the strata that stand for them in a split, and a tagger's figures."""

import pickle
from collections.abc import Iterator, Sequence
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.tags import MARK
from spark_bovw.cluster.executors import Cluster
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.sums import Sums, add
from spark_bovw.learning.tags import tag_sums
from spark_bovw.store.tables import mask_of

_SUMS, _TASKS = pa.schema({"sums": pa.binary()}), 16


def tags_in(label: str) -> Column:
    """The twin of `tags.tags_of`."""
    return sql.array_remove(sql.split(label, MARK), "")


def first_tag(tags: Column) -> Column:
    """Empty where there is none."""
    return sql.concat(tags, sql.array(sql.lit("")))[0]


def with_strata(images: DataFrame) -> DataFrame:
    """Adds `labels`. `label` becomes the image's rarest tag, by which splits and samples go."""
    images = images.withColumn("labels", tags_in("label"))
    tags = images.select(sql.explode("labels").alias("tag")).groupBy("tag").count()
    by_size = [row[0] for row in tags.orderBy("count", "tag").limit(MAX_CLASSES + 1).collect()]
    if not 1 < len(by_size) <= MAX_CLASSES:
        raise InputError(f"there are {tags.count():,} tags, and a model has 2 to {MAX_CLASSES:,}")
    own = sql.array_intersect(sql.array(*map(sql.lit, by_size)), "labels")
    return images.withColumn("label", first_tag(own))


def sums_of(cluster: Cluster, tested: DataFrame, tags: Sequence[str]) -> Sums:
    rows = tested.select("true_labels", "labels", "probabilities").coalesce(_TASKS)
    found = cluster.apply(partial(_summed, tags), rows, _SUMS).collect()
    return reduce(add, (pickle.loads(row[0]) for row in found), {})


def _summed(tags: Sequence[str], tested: Iterator[pa.Table]) -> Iterator[pa.Table]:
    sums: Sums = {}
    for rows in filter(len, tested):
        shares = rows["probabilities"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        masks = mask_of(rows["true_labels"], tags), mask_of(rows["labels"], tags)
        sums = add(sums, tag_sums(*masks, shares))
    yield pa.table([[pickle.dumps(sums)]], schema=_SUMS)
