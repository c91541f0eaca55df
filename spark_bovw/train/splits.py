"""splits: which images train and which test, in each repeat."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from spark_bovw.archive.entries import MARK, is_tagged
from spark_bovw.archive.names import SAMPLE
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.engine import Row, Table, count_of, equals, literal
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.splitting import SplitOptions
from spark_bovw.train.drawing import draw_splits, with_units
from spark_bovw.train.inventory import SCHEMA, in_repeat
from spark_bovw.train.part_splits import draw_with_parts, with_bands_for_folds, with_files_as_groups
from spark_bovw.train.stage_records import SplitCounts
from spark_bovw.train.tags import with_strata

_SPLITS = ("train", "test", "validation")
_USABLE = schema_of(
    *("image_id", "location", "hash", "label", "split", "group", "part", "detail", "source_file"),
    offset=int,
)


@dataclass(frozen=True)
class History:
    """What earlier runs, label tables and `duplicates` say about the images."""

    earlier: Table | None = None
    """An earlier run's inventory."""
    keeps_splits: bool = False
    overlaid: Table | None = None
    """The images that have a label only through a label table, each with `is_guess`."""
    copies: Table | None = None
    """The `hash` and `group` of near copies."""


class SplitRows(NamedTuple):
    rows: Table
    """With `unit`, `trains`, `tests`, and the first repeat's `split`."""
    counts: SplitCounts
    labelled: int


def with_splits(
    rows: Table, options: SplitOptions, seed: int, history: History, fewest_classes: int = 2
) -> SplitRows:
    """Split the labelled images among the cached rows."""
    usable = rows.where(f"{IS_ACCEPTED} AND label IS NOT NULL")
    usable = usable.conform(_USABLE)
    images = _with_history(usable, history, options).cache()
    classes = _counted(images)
    has_tags = bool(classes) and is_tagged(classes[0].label)
    if has_tags:
        images = with_strata(images).cache()
        classes = _counted(images)
    else:
        images = images.with_columns(labels=rows.engine.null(SCHEMA.field("labels").type))
    _check_count(images, classes, fewest_classes)
    labelled = sum(each.size for each in classes)
    has_groups = any(each.grouped for each in classes)
    has_parts = any(each.parts for each in classes)
    if has_parts:
        images = with_files_as_groups(images)
    images = with_units(images, labelled, history.copies, linked=has_groups or has_parts)

    is_drawn = not (options.trains_on_everything or _is_given(classes) or _has_sample(classes))
    if is_drawn and not has_tags:
        _check_sizes(classes, options)
    if is_drawn and has_parts:
        splits = draw_with_parts(images, options, seed, has_tags=has_tags)
    elif is_drawn:
        splits = draw_splits(images, options, seed)
    elif options.trains_on_everything:
        splits = _around_sample(images)
    else:
        splits = _given(images, classes, options)
        if history.copies is not None:
            _warn_of_straddling(splits)
    if has_parts:
        splits = with_bands_for_folds(splits)
    splits = splits.select(
        *("image_id", "label", "labels", "unit", "pinned"),
        trains="CAST(trains AS bigint)",
        tests="CAST(tests AS bigint)",
    ).cache()

    counts = _count_splits(splits, options, is_drawn=is_drawn, has_tags=has_tags)
    if len(counts.strata or counts.classes) < fewest_classes:
        raise InputError(
            "the archive's train split holds too few classes. To train on good images alone, use "
            f"--config flaws{_pooling(splits)}"
        )
    return SplitRows(_joined(rows, splits), counts, labelled)


def _joined(rows: Table, splits: Table) -> Table:
    """Give all the rows their splits. An image with tags gets its rarest one as `label`."""
    splits = splits.select("image_id", "labels", "unit", "trains", "tests", stratum="label")
    return rows.join(splits, "image_id", how="left").with_columns(
        label=f"coalesce(stratum, btrim(label, {literal(MARK)}))",
        split=f"CASE WHEN {in_repeat('trains', 0)} THEN 'train' "
        f"WHEN {in_repeat('tests', 0)} THEN 'test' END",
        trains="coalesce(trains, 0)",
        tests="coalesce(tests, 0)",
    )


def held_out_split(splits: set[str | None]) -> str:
    """Validation images stand in for a test set only where there is none."""
    return "test" if "test" in splits else "validation"


def _with_history(images: Table, history: History, options: SplitOptions) -> Table:
    """Adds `pinned`: a split that the image keeps, or "new" for one that must train.

    An unchecked prediction is never a new test image, since a model would be scored on a guess.
    """
    is_overlaid = "false"
    is_guess = "false"
    was = "CAST(NULL AS string)"
    if history.overlaid is not None:
        marked = history.overlaid.select("image_id", guessed="is_guess")
        is_overlaid = "guessed IS NOT NULL"
        is_guess = "coalesce(guessed, false)"
        images = images.join(marked, "image_id", how="left")
    is_new = is_overlaid
    if history.earlier is not None:
        earlier = history.earlier.where("hash IS NOT NULL AND split IS NOT NULL")
        for key in ("hash", "location"):  # A file may have been moved, or edited.
            images = images.join(
                earlier.group_by(key, **{f"by_{key}": "max(split)"}), key, how="left"
            )
        was = "coalesce(by_hash, by_location)"
        is_new = f"{was} IS NULL"
    is_sample = equals("split", SAMPLE)
    pinned = f"CASE WHEN {is_sample} THEN 'test' "
    pinned += f"WHEN {is_new} AND {options.train_on_new} THEN 'new' "
    pinned += f"WHEN {is_guess} AND NOT {equals(was, 'test')} THEN 'new' "
    pinned += f"WHEN {history.keeps_splits} THEN {was} END"
    return images.with_columns(
        pinned=pinned,
        is_overlaid=f"{is_overlaid} OR {is_sample}",
        is_guess=is_guess,
        is_sample=is_sample,
        split=f"nullif(split, '{SAMPLE}')",
    )


def _counted(images: Table) -> list[Row]:
    """Each class's counts. A *stray* is an image that is in none of the usual splits."""
    is_stray = f"if(split IS NULL, NOT is_overlaid, split NOT IN {_SPLITS})"
    counts = images.group_by(
        "label",
        size="count(*)",
        example="min(image_id)",
        grouped="count(`group`)",
        parts="count(source_file)",
        new=count_of("pinned = 'new'"),
        sample=count_of("is_sample"),
        stray=f"min(if({is_stray}, image_id, NULL))",
        stray_split=f"min(if({is_stray}, split, NULL))",
        **{split: count_of(f"split = '{split}'") for split in _SPLITS},
    )
    return counts.top(MAX_CLASSES + 1, "label").rows()


def _check_count(images: Table, classes: list[Row], fewest: int) -> None:
    if not classes:
        raise InputError(
            "no image has a label: put the images in one folder for each class, or name their "
            "labels in --labels, a manifest, a Parquet column or WebDataset label files. "
            "spark-bovw index needs no labels"
        )
    if len(classes) < fewest:
        raise InputError(
            f"there is only one class, {classes[0].label!r}, and training needs two: point "
            "--images at the folder that holds the class folders, or set "
            "ingest.label_from=parent_folder or ingest.layout. To find flaws after training on "
            "good images alone, use --config flaws"
        )
    if len(classes) > MAX_CLASSES:
        count = images.select("label").distinct().count()
        raise InputError(f"there are {count:,} classes, and the limit is {MAX_CLASSES:,}")


def _is_given(classes: list[Row]) -> bool:
    """Whether the archive gives a split. It does, unless no image has one or all are `train`."""
    named = {split for each in classes for split in _SPLITS if getattr(each, split)}
    strays = {each.stray_split for each in classes if each.stray}
    return named | strays not in (set(), {None}, {"train"})


def _has_sample(classes: list[Row]) -> bool:
    """Whether `serve`'s random sample is the test set. The archive must have given no label."""
    return any(each.sample for each in classes) and not any(each.stray for each in classes)


def _given(images: Table, classes: list[Row], options: SplitOptions) -> Table:
    if stray := min((each.stray for each in classes if each.stray), default=None):
        named = images.where(equals("image_id", stray)).totals(split="min(split)").split
        raise InputError(
            f"the archive gives a split, but {stray} has {named or 'none'}; "
            "mark every labelled image as train, test or validation, or none of them. If its "
            "folders are not splits, state the layout, as in --set 'ingest.layout={label}'"
        )
    totals = {split: sum(getattr(each, split) for each in classes) for split in _SPLITS}
    split = held_out_split({name for name, count in totals.items() if count})
    if not totals[split]:
        log.info("ingest: testing on the random sample, and training on all other labels")
        return _around_sample(images)
    trains = "coalesce(split, 'train') = 'train' AND NOT is_sample"
    tests = f"({equals('split', split)} AND NOT is_guess OR is_sample)"
    if any(each.grouped for each in classes):
        grouped = images.where("`group` IS NOT NULL").group_by(
            "group", in_both=f"max({trains}) AND max({tests})"
        )
        if in_both := grouped.where("in_both").top(1, "`group`").rows():
            raise InputError(f"the group {in_both[0].group!r} is in both train and {split}")
    log.info("ingest: using the archive's own split, of train and %s", split)
    if options.plain("train_on_new") != SplitOptions().plain("train_on_new"):
        log.warning("the archive gives its own split, so the split settings do not apply")
    unused = totals["validation"]
    if split == "test" and unused:
        log.warning("%s validation images are not used, as there is a test split", f"{unused:,}")
    return images.with_columns(trains=trains, tests=tests)


def _around_sample(images: Table) -> Table:
    """All else trains. A sampled image is unused if its copy or group trains, as it flatters."""
    is_apart = "min(is_sample) OVER (PARTITION BY unit)"
    return images.with_columns(trains="NOT is_sample", tests=f"is_sample AND {is_apart}")


def _warn_of_straddling(splits: Table) -> None:
    leaked = splits.where("tests").join(splits.where("trains"), "unit", how="semi")
    count, example = leaked.totals(count="count(*)", example="min(image_id)")
    if count:
        log.warning("test images with a copy in training: %s, such as %s", f"{count:,}", example)


def _check_sizes(classes: list[Row], options: SplitOptions) -> None:
    needed = (options.train_per_class or 1) + 1
    if small := [each for each in classes if each.size < needed and not each.new]:
        listed = ", ".join(f"{each.label!r} has {each.size}" for each in small[:5])
        remedy = ", or lower split.train_per_class" if needed > 2 else ""
        raise InputError(
            f"{len(small)} of {len(classes)} classes are too small for the split, which needs "
            f"{needed} images in each ({listed}; see {small[0].example}). "
            f"Correct the labels, remove those classes or add images{remedy}"
        )


def _pooling(splits: Table) -> str:
    """Advice for an inspection set, whose defects are all among the test images."""
    ((path, label),) = splits.select("image_id", "label").top(1, "image_id").rows()
    folders = re.split("[/!]", path)[:-1]
    if label not in folders:
        return ""
    pattern = "*/" * folders.index(label) + "{label}"
    return f". To pool its splits and draw a new one, add --set 'ingest.layout={pattern}'"


class _ClassCounts(NamedTuple):
    label: str
    trains: list[int]
    tests: list[int]
    """For each repeat, the number of images."""
    pinned: int


def _count_splits(
    splits: Table, options: SplitOptions, *, is_drawn: bool, has_tags: bool
) -> SplitCounts:
    repeats = range(options.repeats if is_drawn else 1)
    strata = _count_classes(splits, repeats)
    if is_drawn and not has_tags:
        _require_both_sides(strata)
    trained_strata = [each for each in strata if each.trains[0]]
    classes = strata
    if has_tags:
        classes = _count_classes(splits.with_columns(label="explode(labels)"), repeats)
    trained = [each for each in classes if each.trains[0]]
    return SplitCounts(
        classes=[each.label for each in trained],
        strata=[each.label for each in trained_strata] if has_tags else None,
        untrained=[each.label for each in classes if each.tests[0] and not each.trains[0]],
        class_sizes=[[each.trains[repeat] for each in trained] for repeat in repeats],
        trains=[sum(each.trains[repeat] for each in trained_strata) for repeat in repeats],
        tests=[sum(each.tests[repeat] for each in strata) for repeat in repeats],
        is_drawn=is_drawn,
    )


def _count_classes(splits: Table, repeats: range) -> list[_ClassCounts]:
    trains = {f"trains_{repeat}": count_of(in_repeat("trains", repeat)) for repeat in repeats}
    tests = {f"tests_{repeat}": count_of(in_repeat("tests", repeat)) for repeat in repeats}
    rows = splits.group_by("label", **trains, **tests, pinned="count(pinned)").rows()
    return sorted(
        _ClassCounts(
            row.label,
            [getattr(row, name) for name in trains],
            [getattr(row, name) for name in tests],
            row.pinned,
        )
        for row in rows
    )


def _require_both_sides(classes: list[_ClassCounts]) -> None:
    for each in classes:
        if not all(each.trains) or not (all(each.tests) or each.pinned):
            raise InputError(
                f"the class {each.label!r} is too small for the split: its images are duplicates "
                "or in the same groups, which must stay in one split. To draw it without groups, "
                "set ingest.group_field=''"
            )
