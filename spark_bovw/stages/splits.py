"""splits: which images train and which test, in each repeat."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import OK
from spark_bovw.archive.tags import MARK, is_tagged
from spark_bovw.cluster.drawing import draw_sides, with_units
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.tables import count_of, read
from spark_bovw.cluster.tags import with_strata
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.splitting import SplitOptions
from spark_bovw.store.inventory import SCHEMA, Inventory

_SIDES = ("train", "test", "validation")


@dataclass(frozen=True)
class History:
    """What is known of the images from before."""

    earlier: DataFrame | None = None
    """An earlier run's inventory."""
    keeps_sides: bool = False
    overlaid: DataFrame | None = None
    """The images that have a label only through a label table."""
    copies: DataFrame | None = None
    """The `hash` and `group` of near copies."""


def with_sides(
    cluster: Cluster, rows: DataFrame, options: SplitOptions, seed: int, history: History
) -> tuple[DataFrame, Json]:
    """The cached rows with `unit`, `trains`, `tests` and the first `split`; and their counts."""
    is_usable = (sql.col("status") == OK) & sql.col("label").isNotNull()
    images = rows.where(is_usable).select("image_id", "location", "hash", "label", "split", "group")
    images = cluster.keep(_with_history(images, history, options))
    classes = _counted(images)
    if has_tags := bool(classes) and is_tagged(classes[0]["label"]):
        images = cluster.keep(with_strata(images))
        classes = _counted(images)
    else:
        images = images.withColumn("labels", sql.lit(None).cast("array<string>"))
    _check_count(images, classes)
    is_linked = any(each["grouped"] for each in classes)
    images = with_units(cluster, images, history.copies, linked=is_linked)
    repeats, is_drawn = 1, False
    if options.trains_on_everything:
        sides = images.withColumns({"trains": sql.lit(1), "tests": sql.lit(0)})
    elif _is_given(classes):
        sides = _given(images, classes, options)
        if history.copies is not None:
            _warn_of_straddling(sides)
    else:
        if not has_tags:
            _check_sizes(classes, options)
        sides, repeats, is_drawn = draw_sides(images, options, seed), options.repeats, True
    bits = [sql.col(name).cast("long").alias(name) for name in ("trains", "tests")]
    sides = cluster.settle(sides.select("image_id", "label", "labels", "unit", "pinned", *bits))
    counts = _counts(sides, repeats, is_drawn and not has_tags)
    if has_tags:
        tags = _counts(sides.withColumn("label", sql.explode("labels")), repeats, False)
        counts |= {key: tags[key] for key in ("classes", "untrained", "class_sizes")} | {
            "strata": counts["classes"]
        }
    sides = sides.drop("pinned").withColumnRenamed("label", "stratum")
    rows = rows.join(sides, "image_id", "left").fillna(0, ["trains", "tests"])
    rows = rows.withColumn("label", sql.coalesce("stratum", sql.btrim("label", sql.lit(MARK))))
    split = sql.when(in_repeat("trains", 0), "train").when(in_repeat("tests", 0), "test")
    return rows.withColumn("split", split), counts | {"labelled": sum(c["size"] for c in classes)}


def accepted_rows(cluster: Cluster, images: Inventory) -> DataFrame:
    return cluster.keep(read(cluster, images.table, SCHEMA).where(sql.col("status") == OK))


def in_repeat(side: str, repeat: int) -> Column:
    return sql.col(side).bitwiseAND(1 << repeat) != 0


def held_out_side(splits: set[str | None]) -> str:
    """Validation images stand in for a test set only where there is none."""
    return "test" if "test" in splits else "validation"


def _with_history(images: DataFrame, history: History, options: SplitOptions) -> DataFrame:
    """Adds `pinned`: a side that the image keeps, or "new" for one that must train."""
    is_overlaid, was = sql.lit(False), sql.lit(None).cast("string")
    if history.overlaid is not None:
        is_overlaid = sql.col("is_overlaid").isNotNull()
        images = images.join(
            history.overlaid.select("image_id", sql.lit(True).alias("is_overlaid")),
            "image_id",
            "left",
        )
    is_new = is_overlaid
    if history.earlier is not None:
        earlier = history.earlier.dropna(subset=["hash", "split"])
        for key in ("hash", "location"):  # A file may have been moved, or edited.
            side = earlier.groupBy(key).agg(sql.max("split").alias(f"by_{key}"))
            images = images.join(side, key, "left")
        was = sql.coalesce("by_hash", "by_location")
        is_new = was.isNull()
    pinned = sql.when(is_new & sql.lit(options.train_on_new), "new").when(
        sql.lit(history.keeps_sides), was
    )
    return images.withColumns({"pinned": pinned, "is_overlaid": is_overlaid})


def _counted(images: DataFrame) -> list[Row]:
    is_stray = ~sql.col("split").isin(*_SIDES).eqNullSafe(True) & ~(
        sql.col("is_overlaid") & sql.col("split").isNull()
    )
    counts = images.groupBy("label").agg(
        sql.count("*").alias("size"),
        sql.min("image_id").alias("example"),
        sql.count("group").alias("grouped"),
        count_of(sql.col("pinned") == "new").alias("new"),
        sql.min(sql.when(is_stray, sql.struct("image_id", "split"))).alias("stray"),
        *(count_of(sql.col("split") == side).alias(side) for side in _SIDES),
    )
    first = counts.orderBy("label").limit(MAX_CLASSES + 1).collect()
    return sorted(first, key=lambda row: row["label"])


def _check_count(images: DataFrame, classes: list[Row]) -> None:
    if not classes:
        raise InputError(
            "no image has a label: put the images in one folder for each class, or name their "
            "labels in --labels, a manifest, a Parquet column or WebDataset label files. "
            "spark-bovw index needs no labels"
        )
    if len(classes) == 1:
        raise InputError(
            f"there is only one class, {classes[0]['label']!r}, and training needs two: point "
            "--images at the folder that holds the class folders, or set "
            "ingest.label_from=parent_folder or ingest.layout"
        )
    if len(classes) > MAX_CLASSES:
        count = images.select("label").distinct().count()
        raise InputError(f"there are {count:,} classes, and the limit is {MAX_CLASSES:,}")


def _is_given(classes: list[Row]) -> bool:
    """Unless no image has a side, or all are marked to train."""
    named = {side for each in classes for side in _SIDES if each[side]}
    strays = {each["stray"]["split"] for each in classes if each["stray"]}
    return named | strays not in (set(), {None}, {"train"})


def _given(images: DataFrame, classes: list[Row], options: SplitOptions) -> DataFrame:
    for image_id, split in sorted(filter(None, (each["stray"] for each in classes)))[:1]:
        raise InputError(
            f"the archive gives a split, but {image_id} has {split or 'none'}; "
            "mark every labelled image as train, test or validation, or none of them. If its "
            "folders are not sides, state the layout, as in --set 'ingest.layout={label}'"
        )
    totals = {side: sum(each[side] for each in classes) for side in _SIDES}
    side = held_out_side({name for name, count in totals.items() if count})
    trains, tests = (
        sql.coalesce("split", sql.lit("train")) == "train",
        sql.col("split").eqNullSafe(side),
    )
    if any(each["grouped"] for each in classes):
        groups = (
            images.dropna(subset="group")
            .groupBy("group")
            .agg((sql.max(trains) & sql.max(tests)).alias("both"))
        )
        for row in groups.where("both").orderBy("group").head(1):
            raise InputError(f"the group {row['group']!r} is in both train and {side}")
    log.info("ingest: using the archive's own split, of train and %s", side)
    if options.plain("train_on_new") != SplitOptions().plain("train_on_new"):
        log.warning("the archive gives its own split, so the split settings do not apply")
    if side == "test" and (unused := totals["validation"]):
        log.warning("%s validation images are not used, as there is a test split", f"{unused:,}")
    return images.withColumns({"trains": trains, "tests": tests})


def _warn_of_straddling(sides: DataFrame) -> None:
    leaked = sides.where("tests").join(sides.where("trains"), "unit", "semi")
    count, example = leaked.agg(sql.count("*"), sql.min("image_id")).collect()[0]
    if count:
        log.warning("test images with a copy in training: %s, such as %s", f"{count:,}", example)


def _check_sizes(classes: list[Row], options: SplitOptions) -> None:
    needed = (options.train_per_class or 1) + 1
    if small := [each for each in classes if each["size"] < needed and not each["new"]]:
        listed = ", ".join(f"{each['label']!r} has {each['size']}" for each in small[:5])
        remedy = ", or lower split.train_per_class" if needed > 2 else ""
        raise InputError(
            f"{len(small)} of {len(classes)} classes are too small for the split, which needs "
            f"{needed} images in each ({listed}; see {small[0]['example']}). "
            f"Correct the labels, remove those classes or add images{remedy}"
        )


def _counts(sides: DataFrame, repeats: int, is_drawn: bool) -> Json:
    per_repeat = [
        sql.array(*(count_of(in_repeat(side, r)) for r in range(repeats)))
        for side in ("trains", "tests")
    ]
    found = sorted(sides.groupBy("label").agg(*per_repeat, sql.count("pinned")).collect())
    for label, trains, tests, pinned in found if is_drawn else ():
        if not all(trains) or not (all(tests) or pinned):
            raise InputError(
                f"the class {label!r} is too small for the split: its images are "
                "duplicates or in the same groups, which must stay on one side"
            )
    trained = [row for row in found if row[1][0]]
    if len(trained) < 2:
        raise InputError("the archive's train split holds fewer than two classes")
    return {
        "classes": [row[0] for row in trained],
        "untrained": [row[0] for row in found if row[2][0] and not row[1][0]],
        "class_sizes": [[row[1][r] for row in trained] for r in range(repeats)],
        "trains": [sum(row[1][r] for row in trained) for r in range(repeats)],
        "tests": [sum(row[2][r] for row in found) for r in range(repeats)],
    }
