"""Images whose labels are in doubt: a run's suspects, and predictions that were not accepted."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from posixpath import basename

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.items import ITEM
from spark_bovw.archive.label_tables.delimited import delimited_rows
from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.archive.locating import rows_at
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, with_columns
from spark_bovw.common.console import log
from spark_bovw.errors import InputError
from spark_bovw.labels.known import Answered
from spark_bovw.learning.decisions.rule import UNKNOWN
from spark_bovw.learning.flaws.normality import FLAWED
from spark_bovw.predict.export import choose_rows
from spark_bovw.queries.review.picks import ALL_LABELLED, ONE_LABEL
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY, SUSPECT_COLUMNS, SUSPECTS, Run
from spark_bovw.train.scoring import RANKING


def run_with_suspects(folder: Location) -> Run:
    if not (folder / SUSPECTS).stat():
        raise InputError(f"{folder} has no {SUSPECTS}; --model must name a run's folder")
    return Run.read(folder)


def suspects(run: Location, count: int, answered: Answered) -> pa.Table:
    """Return a run's first `count` suspects as `ITEM` rows, with `label` and `suggested`."""
    file, most = run / SUSPECTS, count + len(answered.locations)
    with file.open() as stream:
        header, *rows = (
            row for _, row in islice(delimited_rows(stream, IngestOptions()), 1 + most)
        )
    if tuple(header) != SUSPECT_COLUMNS:
        raise InputError(f"{file} no longer has the columns {', '.join(SUSPECT_COLUMNS)}")
    if not rows:
        raise InputError(f"{run} has no suspect labels")
    found = _in_inventory([row[0] for row in rows], run)
    suggested = pa.array([from_cell(row[2]) for row in rows], pa.string())
    found = answered.others(with_columns(found, suggested=suggested))
    if not len(found):
        raise InputError(ALL_LABELLED)
    return found[:count].sort_by("suggested")


def _in_inventory(paths: list[str], run: Location) -> pa.Table:
    """Find each path's training image. Paths are relative to the run, which may have moved."""
    tails, names = [re.sub(r"^(\.\.?/)+", "/", path) for path in paths], defaultdict(list)
    wanted = {*map(basename, paths)}
    for batch in read_batches(run / INVENTORY, [*ITEM.names, "label", "split"]):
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
    return pa.Table.from_pylist(found, ITEM.append(pa.field("label", pa.string())))


def model_id_in(table: Location) -> str | None:
    """The model that wrote a table of `predict`."""
    for rows in read_batches(table):
        if "model_id" in rows.column_names and len(ids := rows["model_id"].drop_null()):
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
    classes, counts = set[str](), []

    def noted(rows: pa.Table) -> pa.Table:
        classes.update(rows["label"].unique().drop_null().to_pylist())
        rows = padded(answered.others(rows), RANKING)
        counts.append(rows.filter(pc.field("decision").isin(decisions)).num_rows)
        # Of a flaw model's predictions, the worst come first.
        is_flaw = pc.and_(pc.equal(rows["label"], FLAWED), pc.equal(rows["decision"], UNKNOWN))
        order = pc.if_else(
            is_flaw.fill_null(False), pc.negate(rows["novelty"]), rows["probability"]
        )
        return with_columns(rows, probability=order)

    rows = choose_rows(map(noted, read_batches(table)), (), count, None, decisions)[0]
    if not len(rows):
        others = ", other than those in --labels" if len(answered.locations) else ""
        raise InputError(f"no row of {table} has the decision {' or '.join(decisions)}{others}")
    if rows["labels"].null_count < len(rows):
        raise InputError(ONE_LABEL)
    if sum(counts) > count:
        log.warning("these are the %d most doubtful of %d; raise --count", count, sum(counts))
    found = rows_at(rows["location"].to_pylist(), options)
    found = with_columns(found, image_id=rows["image_id"], suggested=rows["label"])
    return found.sort_by("suggested"), sorted(classes)
