"""The job: choose the images, give them their labels, and write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.labels.sources import PREDICTED
from spark_bovw.queries.index_labels import labels_of_index
from spark_bovw.queries.select import labelled
from spark_bovw.queries.select.conversion import Conversion
from spark_bovw.queries.select.data_set import claim_data_set, write_data_set
from spark_bovw.queries.select.parts import stated
from spark_bovw.queries.select.rows import Question
from spark_bovw.queries.select.varied import most_varied
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import claim_file, write_named
from spark_bovw.train.runs import asking


@dataclass(frozen=True)
class Selection:
    question: Question
    count: int | None
    out: Location
    form: str | None
    """`folders` or `webdataset`; None for a manifest."""
    overwrite: bool = False
    labels: Sequence[Location] = ()
    originals: bool = False
    """Whether to copy even the files that usual loaders cannot read."""


def select_images(
    location: Location, selection: Selection, settings: Settings, engine: Engine
) -> Json:
    """Write the selection. Returns the count of `images`, and for a data set of files `written`."""

    def attempt(index: Snapshot) -> Json:
        out = selection.out
        archive = Location.parse(str(index.ledger.images))
        inputs = [*index.folder.places, *selection.question.folders, *selection.labels]
        if selection.form is not None:
            claim_data_set(out, archive, *inputs)
        elif archive.resolved() == out.resolved():
            claim_file(out, archive, *inputs)
        else:
            claim_file(out, *inputs)
        return engine.run(
            partial(_select, location, index, selection, settings, engine), out.parent
        )

    return asking(location, attempt)


def _select(
    location: Location, index: Snapshot, selection: Selection, settings: Settings, engine: Engine
) -> Json:
    labels = labels_of_index(engine, location, index, selection.labels, settings.ingest)
    out = selection.out
    with engine.shown("select"):
        engine.expect(index.ledger.rows)
        rows = labelled.chosen_rows(engine, index, selection.question, labels)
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
        rows = labelled.in_one_form(most_varied(rows, matching, count, index.vector_store))
        labelled.warn_of_copies_labels(rows)
        sources = rows.group_by("label_source", count="count(*)").rows()
    summary = {"format": FORMAT, "engine": engine.name, "matching": matching, "images": count}
    summary["labels"] = dict(sorted((source or "unlabelled", n) for source, n in sources))
    with engine.stage("write"):
        if selection.form is None:
            write_named(out, _manifest(rows, out.parent), overwrite=selection.overwrite)
            return summary
        settings = index.settings
        conversion = Conversion(
            ending=None,
            originals=selection.originals,
            max_pixels=settings.ingest.max_pixels,
            levels=settings.image.levels,
        )
        as_shards = selection.form == "webdataset"
        return write_data_set(rows, out, settings.ingest, conversion, summary, as_shards=as_shards)


def _manifest(rows: Table, folder: Location) -> bytes:
    """Format rows as a manifest. Predictions are marked, so they never overrule a known label."""
    rows = rows.with_columns(**{EXPORTED: f"if(label_source = '{PREDICTED}', label, NULL)"})
    optional = ("split", "group", EXPORTED)
    counts = rows.totals(**{name: f"count(`{name}`)" for name in optional})._asdict()
    columns = ["label", "label_source", *(name for name in optional if counts[name])]
    listed = sorted(rows.select("location", *columns).rows(), key=lambda row: row.location)
    return as_csv(["path", *columns], ([*map(stated, row)] for row in listed), folder)
