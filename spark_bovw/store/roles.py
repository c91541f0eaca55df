"""Each image's role in each repeat, as bit masks: it trains, it tests, it is in the sample.

The sample is a bounded, stratified part of each side, for the steps that cannot afford every
image. Chunks never mix roles, so such a step reads few files, and no test image can shift the
chunks that training reads.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import OK, chunk_starts, has_status
from spark_bovw.common.arrays import Array, Integers, Mask
from spark_bovw.common.console import log
from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.splitting import SplitOptions, draw_training, link, stratified_sample

SAMPLE_IMAGES = 4096


def with_roles(table: pa.Table, options: SplitOptions, seed: int) -> pa.Table:
    """The probed entries, with `unit`, `trains`, `tests`, `samples` and `chunk`."""
    usable = has_status(table, OK) & table["label"].is_valid().to_numpy()
    images = table.filter(usable)
    classes = _classes(images)
    labels = pc.index_in(images["label"], pa.array(classes)).to_numpy()
    keys = name_keys(images["image_id"].to_numpy())
    units = link(keys, _codes(images["hash"]), _codes(images["group"]))
    if options.trains_on_everything:
        sides = [(np.ones(len(labels), bool), np.zeros(len(labels), bool))]
    elif images["split"].unique().to_pylist() not in ([None], ["train"]):
        sides = [_given_split(images, labels, options)]
    else:
        sides = list(_drawn_splits(images, classes, labels, units, options, seed))
    trains, tests, samples = np.zeros((3, len(images)), np.int64)
    for repeat, (train, test) in enumerate(sides):
        trains[train] |= 1 << repeat
        tests[test] |= 1 << repeat
        order = shuffle_keys(keys, seed, "sample", repeat)
        for rows in map(np.flatnonzero, [train] if repeat else [train, test]):
            samples[rows[stratified_sample(labels[rows], order[rows], SAMPLE_IMAGES)]] |= (
                1 << repeat
            )
    columns = {"unit": units.view(np.int64), "trains": trains, "tests": tests, "samples": samples}
    for name, values in (columns | {"chunk": _chunks(images, trains, tests, samples)}).items():
        spread = np.full(len(table), -1 if name == "chunk" else 0, np.int64)
        spread[usable] = values
        table = table.append_column(name, pa.array(spread))
    first = [pa.array(table[side].to_numpy() & 1 > 0) for side in ("trains", "tests")]
    split = pc.if_else(first[0], "train", pc.if_else(first[1], "test", None))
    return table.set_column(table.schema.get_field_index("split"), "split", split)


def held_out_side(splits: set[str | None]) -> str:
    """Validation images stand in for a test set only where there is none."""
    return "test" if "test" in splits else "validation"


def _classes(images: pa.Table) -> list[str]:
    classes = sorted(images["label"].unique().to_pylist())
    if not classes:
        raise InputError(
            "no image has a label: put the images in one folder for each class, "
            "or name their labels in a manifest, a Parquet column or WebDataset label files"
        )
    if len(classes) == 1:
        raise InputError(
            f"there is only one class, {classes[0]!r}, and training needs two: point --images at "
            "the folder that holds the class folders, or set ingest.label_from=parent_folder"
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}")
    return classes


def _codes(column: pa.ChunkedArray) -> Integers:
    """Equal numbers for equal values. A null equals nothing."""
    codes = pc.index_in(column, column.unique().drop_null()).fill_null(-1).to_numpy()
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def _given_split(images: pa.Table, labels: Integers, options: SplitOptions) -> tuple[Mask, Mask]:
    known = pc.is_in(images["split"], pa.array(["train", "test", "validation"]))
    for row in images.filter(pc.invert(known))[:1].to_pylist():
        raise InputError(
            f"the archive gives a split, but {row['image_id']} has {row['split'] or 'none'}; "
            "mark every labelled image as train, test or validation, or none of them"
        )
    side = held_out_side(set(images["split"].unique().to_pylist()))
    train, test = (pc.equal(images["split"], name).to_numpy() for name in ("train", side))
    groups = _codes(images["group"])
    for row in np.flatnonzero(test & np.isin(groups, groups[train]))[:1]:
        raise InputError(f"the group {images['group'][row].as_py()!r} is in both train and {side}")
    if len(np.unique(labels[train])) < 2:
        raise InputError("the archive's train split holds fewer than two classes")
    log.info("ingest: using the archive's own split, of train and %s", side)
    if options != SplitOptions():
        log.warning("the archive gives its own split, so the split settings do not apply")
    if unused := int((~train & ~test).sum()):
        log.warning("%s validation images are not used, as there is a test split", f"{unused:,}")
    return train, test


def _drawn_splits(
    images: pa.Table,
    classes: list[str],
    labels: Integers,
    units: Array,
    options: SplitOptions,
    seed: int,
) -> Iterator[tuple[Mask, Mask]]:
    sizes, needed = np.bincount(labels), (options.train_per_class or 1) + 1
    if (small := np.flatnonzero(sizes < needed)).size:
        listed = ", ".join(f"{classes[label]!r} has {sizes[label]}" for label in small[:5])
        example = images["image_id"][int(np.argmax(labels == small[0]))]
        remedy = ", or lower split.train_per_class" if needed > 2 else ""
        raise InputError(
            f"{len(small)} of {len(classes)} classes are too small for the split, which needs "
            f"{needed} images in each ({listed}; see {example}). "
            f"Correct the labels, remove those classes or add images{remedy}"
        )
    for repeat in range(options.repeats):
        train = draw_training(labels, shuffle_keys(units, seed, "split", repeat), options)
        counts = np.bincount(labels, train)
        for label in np.flatnonzero((counts == 0) | (counts == sizes))[:1]:
            raise InputError(
                f"the class {classes[label]!r} is too small for the split: its images are "
                "duplicates or in the same groups, which must stay on one side"
            )
        yield train, ~train


def _chunks(images: pa.Table, trains: Integers, tests: Integers, samples: Integers) -> Integers:
    first_repeat = np.where(trains, trains & -trains, 1 << 60)
    roles = np.where(trains | tests, 2 * first_repeat + (samples == 0), -1)
    chunks = np.full(len(images), -1)
    for role in np.unique(roles[roles >= 0]):
        rows = np.flatnonzero(roles == role)
        starts = chunk_starts(images.select(["size", "status"]).take(rows))
        chunks[rows] = chunks.max() + np.searchsorted(starts, np.arange(len(rows)), "right")
    return chunks
