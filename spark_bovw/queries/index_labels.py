"""The labels of an index's images. The index holds none, so they come from its archive and run."""

from collections.abc import Sequence

from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.engine import Engine
from spark_bovw.index.folder import Snapshot
from spark_bovw.labels.known import Labels
from spark_bovw.labels.recorded import RecordedLabels
from spark_bovw.storage.location import Location
from spark_bovw.train.runs import Earlier


def labels_of_index(
    engine: Engine,
    location: Location,
    index: Snapshot,
    tables: Sequence[Location] = (),
    given: IngestOptions | None = None,
) -> Labels:
    """`location` is what `--index` names, and may be a run. `index` was opened from it.

    The options that were set in `given` replace those of the run, or else of the index.
    """
    earlier = Earlier.elsewhere(location) or Earlier.in_place(location)
    options = earlier.run.settings.ingest if earlier else index.settings.ingest
    images = Location.parse(str(index.ledger.images))
    is_only_recorded = earlier is not None and not images.stat()
    archive = Archive(images, index.base) if is_only_recorded else Archive.at(images)
    return Labels(
        engine=engine,
        archive=archive,
        options=with_given(options, given) if given else options,
        tables=[archive.label_table(table) for table in tables],
        recorded=_recorded_by(earlier) if earlier else None,
        folders_were_classes=earlier.run.folders_are_classes if earlier else None,
    )


def with_given(stored: IngestOptions, given: IngestOptions) -> IngestOptions:
    """Lay the options that the user has set over the stored ones."""
    changes = {name: getattr(given, name) for name in given.model_fields_set}
    return stored.model_copy(update=changes)


def _recorded_by(earlier: Earlier) -> RecordedLabels:
    return RecordedLabels(
        run=earlier.run.out,
        inventory=earlier.inventory,
        had_tables=bool(earlier.run.stages.ingest.changes.label_changes),
        tables=earlier.run.labels,
    )
