"""A run's inputs, listed: the archive and the label tables. They decide what is up to date."""

from collections.abc import Sequence
from dataclasses import dataclass

from spark_bovw.archive.inspection import ArchiveSummary, inspect
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.listing import Archive
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.index.listing import Listing
from spark_bovw.storage.location import Location
from spark_bovw.train import labels
from spark_bovw.train.borrowing import LenderRows
from spark_bovw.train.continuation import contradicts
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.runs import Run


@dataclass(frozen=True, kw_only=True)
class ListedInputs:
    archive: Archive
    listing: Listing | None
    """The archive's listing; None if the lender's rows replace it."""
    label_tables: Sequence[Listing]
    lent: LenderRows | None
    layout: Layout | None = None
    """The archive's layout, if that is known already."""
    summary: ArchiveSummary | None = None
    """The summary of the whole archive, if that has been logged already."""

    @property
    def stands_for(self) -> str | None:
        """The index that has the whole archive, if the archive was not listed."""
        return self.lent.whole if self.lent and self.listing is None else None

    def listings(self) -> list[Listing]:
        if self.listing is None:
            return list(self.label_tables)
        listings = [self.listing, *self.label_tables]
        if labels.marks_guesses(self.listing):  # Checking a prediction changes the split.
            listings.append(labels.with_its_marks(self.listing))
        return listings


def list_inputs(
    engine: Engine,
    archive: Archive,
    label_files: Sequence[Location],
    settings: Settings,
    *,
    lent: LenderRows | None,
    previous: Run | None,
    should_announce: bool,
) -> ListedInputs:
    """With `should_announce`, a local archive is summarised first, to show a mistake at once."""
    options = settings.ingest
    known_members = lent.known_members if lent else None
    tables = [archive.label_table(file) for file in label_files]
    label_tables = [Listing(engine, table, options, known_members) for table in tables]

    layout = lent.unlabelled_layout(archive, label_tables, options) if lent else None
    if layout and not contradicts(layout, options, previous):
        log.info(
            "all labels come from --labels and name images in the index, so the archive is not "
            "listed again"
        )
        return ListedInputs(
            archive=archive, listing=None, label_tables=label_tables, lent=lent, layout=layout
        )

    summary = None
    if should_announce and not archive.base.scheme:  # A store is slow to list.
        summary = _announce_sample(archive, tables, settings, previous)
    return ListedInputs(
        archive=archive,
        listing=Listing(engine, archive, options, known_members),
        label_tables=label_tables,
        lent=lent,
        layout=summary.layout if summary else None,
        summary=summary,
    )


def announce(summary: ArchiveSummary, settings: Settings) -> None:
    """Log how the archive was read, and refuse one that cannot be trained on."""
    say(list(summary.rows()))
    trainer_for(settings).check_archive(summary)


def say(reading: Sequence[tuple[str, str]]) -> None:
    for name, text in reading:
        log.info("%s: %s", name, text)


def _announce_sample(
    archive: Archive, tables: Sequence[Archive], settings: Settings, previous: Run | None
) -> ArchiveSummary | None:
    """Announce what `inspect` finds, and return that if it covers the whole archive."""
    summary = inspect(archive, tables, settings.ingest)
    if contradicts(summary.layout, settings.ingest, previous):
        return None
    announce(summary, settings)
    return summary if summary.is_whole else None
