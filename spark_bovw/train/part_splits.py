"""Splitting tiles, frames and pages: by their files, or by blocks where the files are too few."""

from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.entries import FLAT
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import SOURCE_SQL, Place, split_part
from spark_bovw.common.arrow import Batches, groups, schema_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats
from spark_bovw.engine import Table, count_of, equals
from spark_bovw.errors import InputError
from spark_bovw.learning.blocks import split_in_blocks, time_steps
from spark_bovw.learning.splitting import SplitOptions
from spark_bovw.train.drawing import draw_splits
from spark_bovw.train.inventory import in_repeat

_SIDES = schema_of("image_id", trains=int, tests=int)
_BANDS = 5  # A class's only training file is cut into so many units, for cross-validation.


def with_source_files(rows: Table, options: IngestOptions) -> Table:
    """Add `source_file` to each part that is to stay with the other parts of its file."""
    if options.group_field == "":
        return rows.with_columns(source_file=rows.engine.null(pa.string()))
    return rows.with_columns(
        source_file=f"if(part IS NOT NULL AND `group` IS NULL, {SOURCE_SQL}, NULL)"
    )


def with_files_as_groups(images: Table) -> Table:
    """Many files have a flat tile or a black frame, so such a part links no file to another."""
    return images.with_columns(
        group="coalesce(`group`, 'file:' || source_file)",
        hash=f"if(part IS NOT NULL AND {equals('detail', FLAT)}, image_id, hash)",
    )


def draw_with_parts(images: Table, options: SplitOptions, seed: int, *, has_tags: bool) -> Table:
    """Like `draw_splits`. A file that has all of some class's images is split into blocks."""
    images = images.with_columns(stratum="''" if has_tags else "label").cache()
    units = images.group_by("stratum", count="count(DISTINCT unit)", unit="min(unit)")
    parts = images.where("source_file IS NOT NULL")
    lone = parts.join(units.where("count = 1"), "unit", how="semi").cache()
    splits = _drawn(images, lone, options, seed)
    if _lacks_a_side(splits, options):  # Each file that could be held out is needed for training.
        splits = _drawn(images, parts, options, seed)
    if name := _lacks_a_side(splits, options):
        raise InputError(
            f"{name} has too few tiles or frames, or they lie too close together, to hold some "
            "out with a gap between training and test. Label more of it, use smaller tiles or "
            "more frames, or train on everything with --set split.test_fraction=0"
        )
    _announce(splits)
    return splits


def with_bands_for_folds(splits: Table) -> Table:
    """Folds keep a unit together, so a class that trains on one file needs smaller units."""
    trained = splits.where(in_repeat("CAST(trains AS bigint)", 0))
    units = trained.group_by("label", is_lone="count(DISTINCT unit) = 1")
    band = f"ntile({_BANDS}) OVER (PARTITION BY unit, label ORDER BY `offset`, image_id)"
    banded = f"unit || ':' || label || ':' || CAST({band} AS string)"
    splits = splits.join(units, "label", how="left")
    return splits.with_columns(unit=f"if(is_lone AND source_file IS NOT NULL, {banded}, unit)")


def _drawn(images: Table, in_blocks: Table, options: SplitOptions, seed: int) -> Table:
    """The cached images with `trains`, `tests` and `is_in_block`."""
    whole = draw_splits(images.join(in_blocks, "image_id", how="anti"), options, seed)
    tasks = images.engine.task_count(in_blocks.select("source_file").distinct().count())
    shared = in_blocks.select("source_file", "image_id", "label", "pinned")
    shared = shared.in_groups(tasks, "source_file", "image_id")
    blocks = in_blocks.join(shared.apply(partial(_in_blocks, options, seed), _SIDES), "image_id")
    both = blocks.with_columns(is_in_block="true").union(whole.with_columns(is_in_block="false"))
    bits = {side: f"CAST({side} AS bigint)" for side in ("trains", "tests")}
    return both.with_columns(**bits).cache()


def _lacks_a_side(splits: Table, options: SplitOptions) -> str | None:
    """Name a class of parts that has no training images in some repeat, or no test images."""
    every_repeat = (1 << options.repeats) - 1
    classes = splits.group_by(
        "stratum",
        parts="count(source_file)",
        is_trained=f"bit_or(trains) = {every_repeat}",
        is_tested=f"bit_or(tests) = {every_repeat} OR count(pinned) > 0",
    )
    lacking = classes.where("parts > 0 AND NOT (is_trained AND is_tested)").top(1, "stratum").rows()
    if not lacking:
        return None
    return f"the class {lacking[0].stratum!r}" if lacking[0].stratum else "the archive"


def _announce(splits: Table) -> None:
    is_in_gap = f"NOT {in_repeat('(trains | tests)', 0)}"
    counts = splits.where("is_in_block").totals(
        files="count(DISTINCT source_file)", gap=count_of(is_in_gap)
    )
    if not counts.files:
        log.info("split: all tiles, frames or pages of a file stay on one side")
        return
    log.info(
        "split: there are too few files to hold whole ones out, so in %s of them a block at one "
        "end is held out. The %s tiles or frames in the gap beside it neither train nor test",
        f"{counts.files:,}",
        f"{counts.gap:,}",
    )


def _in_blocks(options: SplitOptions, seed: int, batches: Batches) -> Batches:
    for rows in groups(batches, "source_file"):
        ids = rows["image_id"].to_pylist()
        points = _points([Place.parse(split_part(name)[1] or "") for name in ids])
        _, labels = np.unique(rows["label"].to_numpy(), return_inverse=True)
        must_train = np.array([pin == "new" for pin in rows["pinned"].to_pylist()])
        trains = np.zeros(len(rows), np.int64)
        tests = np.zeros(len(rows), np.int64)
        for repeat in range(options.repeats):
            random = generator(seed, "blocks", repeat)
            sides = split_in_blocks(labels, points, must_train, options, random)
            trains[sides.trains] += 1 << repeat
            tests[sides.tests] += 1 << repeat
        yield pa.table([ids, trains, tests], schema=_SIDES)


def _points(places: list[Place]) -> Floats:
    """Each part's time or page, column and row, in steps of one part."""
    times = time_steps(np.array([place.seconds or 0 for place in places], float))
    pages = np.array([place.page or 0 for place in places])
    boxes = np.array([place.box or (0, 0, 1, 1) for place in places])
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=0)
    return np.column_stack([times + pages, boxes[:, :2] / sides])
