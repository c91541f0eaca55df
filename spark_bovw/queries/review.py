"""review: the images most worth labelling, and the page on which a person labels them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from posixpath import basename

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.delimited import delimited_rows
from spark_bovw.archive.label_tables.spreadsheet import (
    NOT_SAFE,
    as_cell,
    as_csv,
    from_cell,
    paths_from,
)
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED, PlacedReader, placed
from spark_bovw.common.arrow import padded, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import digest, generator
from spark_bovw.common.types import Floats, Mask
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.index.describer import encoded_again
from spark_bovw.index.folder import Index
from spark_bovw.index.segments import Sample, segments_of, shares
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.search.centres import doubtful, find_centres, nearest_centre, typical
from spark_bovw.predict.export import choose_rows
from spark_bovw.report import render
from spark_bovw.report.figures import thumbnails
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY, SUSPECT_COLUMNS, SUSPECTS
from spark_bovw.train.scoring import RANKING

_POOL = 10_000
_POOL_TO_DESCRIBE = 2000  # for a model whose dictionaries are not the index's
_BATCH = 256
_ONE_LABEL = "review gives an image one label, so it takes no tagger; correct what export writes"
_SIDE = 400  # What is shown enlarged. A thousand make about 25 MB.


def pick(
    index: Index, predictor: Predictor | None, runs: list[Location], count: int, seed: int
) -> pa.Table:
    """Rows of `PLACED`, with a `suggested` label or else the number of a `cluster`, in their order.

    What one of the `runs` has a label for comes only when nothing else is left.
    """
    if predictor and predictor.is_tagger:
        raise InputError(_ONE_LABEL)
    pool = Sample.join(
        [share.read() for share in shares(segments_of(index), _POOL, seed)]
    ).pictures()
    is_known = _is_labelled(pool.images["hash"], runs)
    fresh, known = (pool.take(np.flatnonzero(mask)) for mask in (~is_known, is_known))
    picked = _picked(index, predictor, fresh, count, seed) if len(fresh.images) else None
    if (room := count - len(fresh.images)) > 0 and len(known.images):
        log.warning("too few images lack a label, so labelled ones are among those picked")
        more = _picked(index, predictor, known, room, seed)
        picked = Sample.join([picked, more]) if picked else more
    assert picked
    if predictor:
        return picked.images.sort_by("suggested")
    centres = find_centres(picked.vectors, round(len(picked.images) ** 0.5), seed)
    clusters = nearest_centre(picked.vectors, centres)
    rows = with_columns(picked.images, cluster=clusters)
    return rows.take(np.lexsort((clusters, -np.bincount(clusters)[clusters])))


def suspects(run: Location, count: int) -> pa.Table:
    """The first of a run's suspects: rows of `PLACED`, with their `label` and a `suggested` one."""
    if not (file := run / SUSPECTS).stat():
        raise InputError(f"{run} has no {SUSPECTS}; --model must name a run's folder")
    with file.open() as stream:
        header, *rows = (
            row for _, row in islice(delimited_rows(stream, IngestOptions()), 1 + count)
        )
    if tuple(header) != SUSPECT_COLUMNS:
        raise InputError(f"{file} no longer has the columns {', '.join(SUSPECT_COLUMNS)}")
    if not rows:
        raise InputError(f"{run} has no suspect labels")
    found = _in_inventory([row[0] for row in rows], run)
    suggested = pa.array([from_cell(row[2]) for row in rows], pa.string())
    return with_columns(found, suggested=suggested).sort_by("suggested")


def _in_inventory(paths: list[str], run: Location) -> pa.Table:
    """The run's training image for each of these paths from its folder, which may have moved."""
    tails, names = [re.sub(r"^(\.\.?/)+", "/", path) for path in paths], defaultdict(list)
    wanted = {*map(basename, paths)}
    for batch in read_batches(run / INVENTORY, [*PLACED.names, "label", "split"]):
        for row in batch.filter(pc.field("split") == "train").to_pylist():
            if (name := basename(row["location"])) in wanted:
                names[name].append(row)
    found = []
    for path, tail in zip(paths, tails, strict=True):
        alike = [row for row in names[basename(path)] if row["location"].endswith(tail)]
        exact = [row for row in alike if row["location"] == str(run / path)]
        if not alike:
            raise InputError(f"{run / SUSPECTS} names {path}, which the run did not train on")
        found.append(min(exact or alike, key=lambda row: len(row["location"])))
    return pa.Table.from_pylist(found, PLACED.append(pa.field("label", pa.string())))


def undecided(
    table: Location, decisions: Sequence[str], count: int, options: IngestOptions
) -> tuple[pa.Table, list[str]]:
    """The least probable of the predictions with these decisions; and all labels that occur."""
    classes, counts = set[str](), []

    def noted(rows: pa.Table) -> pa.Table:
        classes.update(rows["label"].unique().drop_null().to_pylist())
        counts.append(padded(rows, RANKING).filter(pc.field("decision").isin(decisions)).num_rows)
        return rows

    rows = choose_rows(map(noted, read_batches(table)), (), count, None, decisions)[0]
    if not len(rows):
        raise InputError(f"no row of {table} has the decision {' or '.join(decisions)}")
    if rows["labels"].null_count < len(rows):
        raise InputError(_ONE_LABEL)
    if sum(counts) > count:
        log.warning("these are the %d least probable of %d; raise --count", count, sum(counts))
    found = placed(rows["location"].to_pylist(), options)
    found = with_columns(found, image_id=rows["image_id"], suggested=rows["label"])
    return found.sort_by("suggested"), sorted(classes)


def _is_labelled(hashes: pa.ChunkedArray, runs: list[Location]) -> Mask:
    is_known = np.zeros(len(hashes), bool)
    for table in (run / INVENTORY for run in runs if (run / INVENTORY).stat()):
        for rows in read_batches(table, ["hash", "label"]):
            is_known |= pc.is_in(hashes, rows.drop_null()["hash"].combine_chunks()).to_numpy()
    return is_known


def _picked(
    index: Index, predictor: Predictor | None, pool: Sample, count: int, seed: int
) -> Sample:
    if predictor is None:
        return pool.take(typical(pool.vectors, count, seed))
    parts, scores = zip(*_scored(index, predictor, pool, count, seed), strict=True)
    pool, margins = Sample.join(parts), np.vstack(scores)
    suggested = pa.array(predictor.classes).take(margins.argmax(axis=1))
    pool = pool._replace(images=with_columns(pool.images, suggested=suggested))
    return pool.take(doubtful(pool.vectors, margins, count, seed))


def _scored(
    index: Index, predictor: Predictor, pool: Sample, count: int, seed: int
) -> Iterator[tuple[Sample, Floats]]:
    if store := index.store_for(predictor.codebooks, predictor.channels):
        for some in pool.by_chunks(_BATCH):
            yield some, predictor.classifier.margins(store.read(some.images, predictor.channels))
        return
    log.info("the model was not trained with this --index, so some images are described again")
    options, codebooks = index.settings.ingest, predictor.codebooks
    with PlacedReader(options) as reader:
        order = generator(seed, "to describe").permutation(len(pool.images))
        for some in pool.take(order[: max(count, _POOL_TO_DESCRIBE)]).by_chunks(_BATCH):
            yield some, predictor.classifier.margins(encoded_again(codebooks, reader, some.images))


def review_page(
    rows: pa.Table, classes: Sequence[str], settings: Settings, folder: Location
) -> bytes:
    """From rows of `PLACED` with a `suggested` label or a `cluster`, and perhaps a `label`."""
    path_of = paths_from(folder)
    images = [
        {
            "name": row["image_id"],
            "path": path_of(row["location"]),
            "label": row.get("label"),
            "suggested": row.get("suggested"),
            "cluster": row.get("cluster"),
        }
        for row in rows.to_pylist()
    ]
    data = {
        "id": digest(images, rows["hash"].to_pylist()),
        "images": images,
        "pictures": thumbnails(rows, settings, _SIDE),
        "cells": [(name, as_cell(name)) for name in classes],
        "notSafe": NOT_SAFE.pattern,
    }
    return render("review.html", data=data)


def review_csv(rows: pa.Table, folder: Location) -> bytes:
    cells = ((row["location"], *[row.get("suggested")] * 2) for row in rows.to_pylist())
    return as_csv(("path", "label", EXPORTED), cells, folder)
