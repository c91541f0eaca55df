"""Images whose labels want checking: a run's suspects, and doubtful or sampled predictions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from datetime import datetime
from itertools import islice
from posixpath import basename

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ITEM
from spark_bovw.archive.label_tables.delimited import delimited_rows
from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.archive.locating import rows_at
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.labels.known import Answered
from spark_bovw.learning.decisions.rule import UNKNOWN
from spark_bovw.learning.flaws.normality import FLAWED
from spark_bovw.predict.export import RowFilter, choose_rows
from spark_bovw.predict.sample import drawn_sample
from spark_bovw.queries.review.picks import ALL_LABELLED, ONE_LABEL
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY, SUSPECT_COLUMNS, SUSPECTS, FinishedRun
from spark_bovw.train.score_columns import RANKING

_LABELLED = schema_of(ITEM, "label")


def run_with_suspects(folder: Location) -> FinishedRun:
    if not (folder / SUSPECTS).stat():
        raise InputError(f"{folder} has no {SUSPECTS}; --model must name a run's folder")
    return FinishedRun.read(folder)


def suspects(run: Location, count: int, answered: Answered) -> pa.Table:
    """Return a run's first `count` suspects as `ITEM` rows, with `label` and `suggested`."""
    file = run / SUSPECTS
    most = count + len(answered.locations)
    with file.open() as stream:
        numbered = islice(delimited_rows(stream, IngestOptions()), 1 + most)
        header, *lines = [cells for _, cells in numbered]
    if tuple(header) != SUSPECT_COLUMNS:
        raise InputError(f"{file} no longer has the columns {', '.join(SUSPECT_COLUMNS)}")
    if not lines:
        raise InputError(f"{run} has no suspect labels")
    rows = [dict(zip(header, cells, strict=False)) for cells in lines]
    found = _in_inventory([row["path"] for row in rows], run)
    suggested = pa.array([from_cell(row["suggested"]) for row in rows], pa.string())
    found = answered.others(with_columns(found, suggested=suggested))
    if not len(found):
        raise InputError(ALL_LABELLED)
    return found[:count].sort_by("suggested")


def _in_inventory(paths: Sequence[str], run: Location) -> pa.Table:
    """Find each path's training image. Paths are relative to the run, which may have moved."""
    candidates = _training_images_named({basename(path) for path in paths}, run)
    locations = candidates["location"].to_pylist()
    numbers_by_name = defaultdict(list)
    for number, location in enumerate(locations):
        numbers_by_name[basename(location)].append(number)
    chosen = []
    for path in paths:
        tail = re.sub(r"^(\.\.?/)+", "/", path)
        alike = [n for n in numbers_by_name[basename(path)] if locations[n].endswith(tail)]
        if not alike:
            raise InputError(f"{run / SUSPECTS} names {path}, which the run did not train on")
        exact = [number for number in alike if locations[number] == str(run / path)]
        chosen.append(min(exact or alike, key=lambda number: len(locations[number])))
    return candidates.take(chosen)


def _training_images_named(names: Set[str], run: Location) -> pa.Table:
    """Rows of `ITEM` and `label` for the run's training images with these file names."""
    found = []
    for rows in read_batches(run / INVENTORY, [*_LABELLED.names, "split"]):
        trained = rows.filter(pc.field("split") == "train").select(_LABELLED.names)
        is_named = [basename(location) in names for location in trained["location"].to_pylist()]
        found.append(trained.filter(pa.array(is_named, pa.bool_())).cast(_LABELLED))
    return pa.concat_tables(found)


def model_id_in(table: Location) -> str | None:
    """The model that wrote a table of `predict`."""
    for rows in read_batches(table):
        ids = padded(rows, schema_of("model_id"))["model_id"].drop_null()
        if len(ids):
            return str(ids[0].as_py())
    return None


def undecided(
    table: Location,
    decisions: Sequence[str],
    count: int,
    options: IngestOptions,
    answered: Answered,
) -> tuple[pa.Table, list[str]]:
    """Return the least probable predictions with these decisions, and all labels in the table."""
    classes: set[str] = set()

    def unanswered() -> Iterator[pa.Table]:
        for batch in read_batches(table):
            classes.update(batch["label"].unique().drop_null().to_pylist())
            yield _worst_flaws_first(padded(answered.others(batch), RANKING))

    chosen = choose_rows(unanswered(), RowFilter(least_confident=count, decisions=decisions))
    rows = chosen.rows
    if not len(rows):
        others = ", other than those in --labels" if len(answered.locations) else ""
        raise InputError(f"no row of {table} has the decision {' or '.join(decisions)}{others}")
    if rows["labels"].null_count < len(rows):
        raise InputError(ONE_LABEL)
    if chosen.matching > count:
        log.warning("these are the %d most doubtful of %d; raise --count", count, chosen.matching)
    found = rows_at(rows["location"].to_pylist(), options)
    found = with_columns(found, image_id=rows["image_id"], suggested=rows["label"])
    return found.sort_by("suggested"), sorted(classes)


def sampled(
    table: Location, since: datetime | None, count: int, settings: Settings
) -> tuple[pa.Table, list[str]]:
    """Like `undecided`, for a random sample. It has no suggestions, which would sway a person."""
    rows = drawn_sample(table, since, count, settings.seed)
    found = rows_at(rows["location"].to_pylist(), settings.ingest)
    labels = (batch["label"].unique().drop_null() for batch in read_batches(table, ["label"]))
    classes = {label for some in labels for label in some.to_pylist()}
    return with_columns(found, image_id=rows["image_id"]), sorted(classes)


def _worst_flaws_first(rows: pa.Table) -> pa.Table:
    """Give the images that a flaw model rejects a `probability` that sorts them by novelty."""
    is_flaw = pc.and_(pc.equal(rows["label"], FLAWED), pc.equal(rows["decision"], UNKNOWN))
    order = pc.if_else(is_flaw.fill_null(False), pc.negate(rows["novelty"]), rows["probability"])
    return with_columns(rows, probability=order)
