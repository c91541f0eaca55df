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
from spark_bovw.labels.filed import marked_predictions
from spark_bovw.labels.known import LabelledEntries, Labels
from spark_bovw.storage.location import Location
from spark_bovw.train.borrowing import LenderRows
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.runs import FinishedRun


@dataclass(frozen=True, kw_only=True)
class ListedInputs:
    archive: Archive
    listing: Listing | None
    """The archive's listing; None if the lender's rows replace it."""
    labels: Labels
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
            return list(self.labels.listings)
        listings = [self.listing, *self.labels.listings]
        if marked := marked_predictions(self.listing):  # Checking a prediction changes the split.
            listings.append(marked)
        return listings

    def labelled(self) -> LabelledEntries:
        if self.listing:
            return self.labels.of_archive(self.listing, self.layout)
        assert self.layout
        return self.labels.of_tables(self.layout)


def list_inputs(
    engine: Engine,
    archive: Archive,
    label_files: Sequence[Location],
    settings: Settings,
    *,
    lent: LenderRows | None,
    previous: FinishedRun | None,
    should_announce: bool,
) -> ListedInputs:
    """With `should_announce`, a local archive is summarised first, to show a mistake at once."""
    options = settings.ingest
    known_members = lent.known_members if lent else None
    labels = Labels(
        engine=engine,
        archive=archive,
        options=options,
        tables=[archive.label_table(file) for file in label_files],
        folders_were_classes=previous.folders_are_classes if previous else None,
        known_members=known_members,
    )

    layout = None
    if labels.listings and lent:  # This reads the tables, so that a bad one is refused first.
        layout = lent.unlabelled_layout(labels)
    if layout and not labels.contradicts(layout):
        log.info(
            "all labels come from --labels and name images in the index, so the archive is not "
            "listed again"
        )
        return ListedInputs(archive=archive, listing=None, labels=labels, lent=lent, layout=layout)

    summary = None
    if should_announce and not archive.base.scheme:  # A store is slow to list.
        summary = _announce_sample(labels, settings)
    return ListedInputs(
        archive=archive,
        listing=Listing(engine, archive, options, known_members),
        labels=labels,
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


def _announce_sample(labels: Labels, settings: Settings) -> ArchiveSummary | None:
    """Announce what `inspect` finds, and return that if it covers the whole archive."""
    summary = inspect(labels.archive, labels.tables, settings.ingest)
    if labels.contradicts(summary.layout):
        return None
    announce(summary, settings)
    return summary if summary.is_whole else None
