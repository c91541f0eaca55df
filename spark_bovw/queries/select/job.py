"""The job: choose the images, give them their labels, and write them."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import as_label
from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.archive.listing import Archive
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Index
from spark_bovw.index.listing import Listing
from spark_bovw.queries.select.data_set import claim_data_set, write_data_set
from spark_bovw.queries.select.parts import stated
from spark_bovw.queries.select.rows import ROWS, Question
from spark_bovw.queries.select.varied import most_varied
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import SELECTION, claim_file, write_named
from spark_bovw.train import labels
from spark_bovw.train.runs import asking

_LABELLED = schema_of(ROWS, "label", "split", "group")
_SPLITS = "('train', 'validation', 'test')"


@dataclass(frozen=True)
class Selection:
    question: Question
    count: int | None
    out: Location
    form: str | None
    """`folders` or `webdataset`; None for a manifest."""
    overwrite: bool = False


def select_images(
    location: Location, selection: Selection, settings: Settings, engine: Engine
) -> Json:
    """Write the selection. Returns the count of `images`, and for a data set of files `written`."""

    def attempt(index: Index) -> Json:
        out, inputs = selection.out, [*index.folder.places, *selection.question.tables.values()]
        archive = Location.parse(str(index.ledger.images))
        if selection.form is None:
            claim_file(out, *inputs, *[archive] * (archive.resolved() == out.resolved()))
        else:
            claim_data_set(out, archive, *inputs)
        return engine.run(partial(_select, index, selection, settings, engine), out.parent)

    return asking(location, attempt)


def _select(index: Index, selection: Selection, settings: Settings, engine: Engine) -> Json:
    question, out = selection.question, selection.out
    with engine.shown("select"):
        rows = question.rows(engine, index)
        if not (matching := rows.count()):
            raise InputError(f"none of the {index.ledger.accepted:,} images meets --where")
        count = min(matching, selection.count or matching)
        if selection.form is None and count > MAX_ROWS:
            raise InputError(f"a manifest holds up to {MAX_ROWS:,} images; use --count, or --as")
        if selection.form and rows.where("format IS NULL").count():
            raise InputError(f"run spark-bovw index on {index.folder.root} once, without --only")
        if count < (selection.count or 0):
            log.warning(
                "--count is %d, but only %d images are there to choose", selection.count, count
            )
        rows = most_varied(rows, matching, count, index.vector_store)
        rows = _predicted(rows) if question.has_predictions else _as_filed(rows, index, settings)
    summary = {"format": FORMAT, "engine": engine.name, "matching": matching, "images": count}
    with engine.stage("write"):
        if selection.form is None:
            data = _manifest(rows, out.parent, are_predicted=question.has_predictions)
            write_named(out, data, overwrite=selection.overwrite)
            return summary
        as_shards = selection.form == "webdataset"
        summary |= write_data_set(rows, out, index.settings.ingest, as_shards=as_shards)
    (out / SELECTION).write_json(summary | {"finished": True})
    return summary


def _predicted(rows: Table) -> Table:
    """Return rows of `_LABELLED` that have the predicted labels, and no split or group."""
    blank = dict.fromkeys(("split", "group"), rows.engine.null(pa.string()))
    return rows.with_columns(**blank).apply(_with_tags, _LABELLED).cache()


def _with_tags(batches: Batches) -> Batches:
    for rows in batches:
        tags = [each if each is None else as_label(each) for each in rows["labels"].to_pylist()]
        yield with_columns(rows, label=pc.coalesce(pa.array(tags, pa.string()), rows["label"]))


def _as_filed(rows: Table, index: Index, settings: Settings) -> Table:
    """Return rows of `_LABELLED` with the archive's own labels, listing it as an index has none."""
    archive = Archive.at(Location.parse(str(index.ledger.images)))
    given = {name: getattr(settings.ingest, name) for name in settings.ingest.model_fields_set}
    options = index.settings.ingest.model_copy(update=given)
    entries, _ = labels.of_archive(Listing(rows.engine, archive, options))
    filed = entries.select(
        "location", "label", "group", split=f"if(split IN {_SPLITS}, split, NULL)"
    )
    filed = filed.first_of_each(["location"], "label")
    return rows.select(*ROWS.names).join(filed, "location", how="left").cache()


def _manifest(rows: Table, folder: Location, *, are_predicted: bool) -> bytes:
    """Format rows as a manifest. Predictions are marked, so they never overrule a known label."""
    counts = rows.totals(split="count(split)", group="count(`group`)")._asdict()
    used = [name for name, count in counts.items() if count]
    listed = sorted(rows.select("location", "label", *used).rows())
    cells = (
        [location, stated(label), *others, *[stated(label)] * are_predicted]
        for location, label, *others in listed
    )
    return as_csv(["path", "label", *used, *[EXPORTED] * are_predicted], cells, folder)
