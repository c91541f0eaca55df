"""The job: choose the images, give them their labels, and write them."""

from collections.abc import Sequence
from dataclasses import dataclass

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table
from spark_bovw.errors import InputError
from spark_bovw.index.folder import Snapshot
from spark_bovw.labels.known import Labels
from spark_bovw.labels.sources import PREDICTED
from spark_bovw.queries.index_labels import labels_of_index
from spark_bovw.queries.select import labelled
from spark_bovw.queries.select.conversion import FORMAT_SQL, Conversion
from spark_bovw.queries.select.data_set import claim_data_set, write_data_set
from spark_bovw.queries.select.parts import stated
from spark_bovw.queries.select.rows import ImageFilter
from spark_bovw.queries.select.summary import SelectionSummary
from spark_bovw.queries.select.varied import most_varied
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim_file, write_named
from spark_bovw.train.opening import query_latest


@dataclass(frozen=True, kw_only=True)
class Selection:
    image_filter: ImageFilter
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
) -> SelectionSummary:
    def select(index: Snapshot) -> SelectionSummary:
        def attempt() -> SelectionSummary:
            labels = labels_of_index(engine, location, index, selection.labels, settings.ingest)
            with engine.shown("select"):
                rows, summary = _choose(index, labels, selection)
            with engine.stage("write"):
                return _write(rows, summary, selection, index.settings)

        _claim(selection, index)
        return engine.run(attempt, selection.out.parent)

    return query_latest(location, select)


def _claim(selection: Selection, index: Snapshot) -> None:
    """Refuse to write over an input. A manifest may lie in the archive, but a data set may not."""
    out = selection.out
    archive = Location.parse(str(index.ledger.images))
    inputs = [*index.folder.own_folders, *selection.image_filter.folders, *selection.labels]
    if selection.form is not None:
        claim_data_set(out, archive, *inputs)
    elif archive.resolved() == out.resolved():
        claim_file(out, archive, *inputs)
    else:
        claim_file(out, *inputs)


def _choose(
    index: Snapshot, labels: Labels, selection: Selection
) -> tuple[Table, SelectionSummary]:
    engine = labels.engine
    rows = labelled.chosen_rows(engine, index, selection.image_filter, labels)
    matching = rows.count()
    if not matching:
        raise InputError(f"none of the {index.ledger.accepted:,} images meets --where")
    count = min(matching, selection.count or matching)
    if selection.form is None and count > MAX_ROWS:
        raise InputError(f"a manifest holds up to {MAX_ROWS:,} images; use --count, or --as")
    if selection.form and rows.where("format IS NULL").count():
        raise InputError(f"run spark-bovw index on {index.folder.root} once, without --only")
    if selection.count and count < selection.count:
        log.warning("--count is %d, but only %d images are there to choose", selection.count, count)
    rows = labelled.in_one_form(most_varied(rows, matching, count, index.vector_store))
    labelled.warn_of_copies_labels(rows)
    sources = rows.group_by("label_source", count="count(*)").rows()
    by_source = dict(sorted((row.label_source or "unlabelled", row.count) for row in sources))
    summary = SelectionSummary(
        engine=engine.name, matching=matching, images=count, labels=by_source
    )
    return rows, summary


def _write(
    rows: Table, summary: SelectionSummary, selection: Selection, settings: Settings
) -> SelectionSummary:
    """`settings` are the index's, under which its images are read."""
    out = selection.out
    if selection.form is None:
        write_named(out, _manifest(rows, out.parent), overwrite=selection.overwrite)
        return summary
    conversion = Conversion(
        ending=None,
        originals=selection.originals,
        max_pixels=settings.ingest.max_pixels,
        levels=settings.image.levels,
    )
    as_shards = selection.form == "webdataset"
    rows = rows.with_columns(format=FORMAT_SQL)
    return write_data_set(rows, out, settings.ingest, conversion, summary, as_shards=as_shards)


def _manifest(rows: Table, folder: Location) -> bytes:
    """Format rows as a manifest. Predictions are marked, so they never overrule a known label."""
    rows = rows.with_columns(**{EXPORTED: f"if(label_source = '{PREDICTED}', label, NULL)"})
    optional = ("split", "group", EXPORTED)
    counts = rows.totals(**{name: f"count(`{name}`)" for name in optional})._asdict()
    columns = ["label", "label_source", *(name for name in optional if counts[name])]
    listed = sorted(rows.select("location", *columns).rows(), key=lambda row: row.location)
    cells = ([stated(value) for value in row] for row in listed)
    return as_csv(["path", *columns], cells, folder)
