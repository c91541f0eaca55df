"""`Labels`: all that is known of the labels of an archive's images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.names import SAMPLE
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.engine import Engine, Table, equals
from spark_bovw.index.listing import Listing
from spark_bovw.labels.filed import (
    Filed,
    detected_layout,
    filed_in,
    filed_under,
    filed_without_classes,
    folders_are_classes,
    named_in_archive,
    revised_layout,
)
from spark_bovw.labels.overlay import LabelChanges, overlay
from spark_bovw.labels.recorded import (
    KNOWN,
    RecordedLabels,
    as_entries,
    under_recorded,
    where_they_are_now,
)
from spark_bovw.labels.sources import PREDICTED
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES

_ANSWER = schema_of("location", "label")


@dataclass(frozen=True, kw_only=True)
class LabelledEntries:
    entries: Table
    """Rows of `FOUND`, with their labels, their splits and a `label_source`."""
    overlaid: Table | None
    """The entries that only a table or a prediction labels, each with `is_guess`."""
    changes: LabelChanges
    layout: Layout
    layout_was_kept: bool
    """Whether the layout is the earlier run's, against what the tables suggest."""


@dataclass(frozen=True)
class Answered:
    """What people have labelled. A prediction that nobody edited does not count."""

    locations: pa.Array
    classes: Sequence[str]
    sample: pa.Table = field(default_factory=_ANSWER.empty_table)
    """The `location` and `label` of those that were drawn at random."""

    def others(self, rows: pa.Table) -> pa.Table:
        """Return the rows whose `location` no person has labelled."""
        return rows.filter(pc.invert(pc.is_in(rows["location"], self.locations)))


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Where an archive's labels are, and what they are. Use it inside one scope of the engine."""

    engine: Engine
    archive: Archive
    options: IngestOptions
    tables: Sequence[Archive] = ()
    """The label tables. Later ones win."""
    recorded: RecordedLabels | None = None
    """The labels of the run that `--index` names."""
    folders_were_classes: bool | None = None
    """What an earlier run guessed about the archive's folders, which stays. None if it did not."""
    known_members: Callable[[Table], Table] | None = None
    """Finds the tables' members of containers in an index, so that no container is opened."""

    @cached_property
    def listings(self) -> list[Listing]:
        """The tables' rows, read once."""
        return [
            Listing(self.engine, table, self.options, self.known_members) for table in self.tables
        ]

    def of_archive(self, listing: Listing, layout: Layout | None = None) -> LabelledEntries:
        """Label the archive's entries, and add those that only the tables name.

        The layout is detected, unless it is given.
        """
        filed = filed_under(listing, layout) if layout else filed_in(listing, self.listings)
        if not self.contradicts(filed.layout):
            return self._under_tables(filed)
        if filed.layout.is_overruled:
            return self._under_tables(filed_in(listing), layout_was_kept=True)
        as_before = filed_without_classes(listing, filed.layout)
        return self._under_tables(as_before, layout_was_kept=True)

    def of_tables(self, layout: Layout) -> LabelledEntries:
        """Like `of_archive`, for an archive that gives no labels, and so need not be listed."""
        entries = named_in_archive(self.listings, layout, self.options)
        return self._under_tables(Filed(entries, layout))

    def of_images(self, images: Table) -> Table:
        """Return a cached row of `KNOWN` for each `location` of all an index's cached images.

        Those have their `image_id` and `hash` too, by which a run's images are found after a move.
        """
        recorded = self.recorded.read(self.engine) if self.recorded else None
        known = images.select("location").distinct()
        known = known.join(self._filed_now(recorded), "location", how="left").cache()
        if self.recorded and recorded is not None:
            placed = where_they_are_now(recorded, images)
            placed = self.recorded.with_sources(placed, known, self.archive, self.options)
            known = under_recorded(known, placed).cache()
        if self.tables:
            rows = overlay(as_entries(known), self.listings).rows
            _warn_of_unindexed(rows.join(known, "location", how="anti"))
            known = rows.join(known, "location", how="semi")
        return known.select(*KNOWN.names).cache()

    def answered(self) -> Answered:
        """The images that people have labelled in the tables. The archive is not listed."""
        nothing = self.engine.table(FOUND.empty_table())
        nothing = nothing.with_columns(label_source=self.engine.null(pa.string()))
        stated = overlay(nothing, self.listings).rows
        answers = stated.where("label IS NOT NULL AND NOT coalesce(is_guess, false)")
        classes = answers.select("label").distinct().top(MAX_CLASSES, "label").rows()
        locations = answers.select("location").collect(schema_of("location"))["location"]
        sample = answers.where(equals("split", SAMPLE)).select(*_ANSWER.names).collect(_ANSWER)
        return Answered(locations.combine_chunks(), [row.label for row in classes], sample)

    def layout_shown_by(self, examples: Table) -> Layout:
        """Detect the layout from some entries of each folder, with no listing of the archive."""
        layout = detected_layout(self.archive, examples, self.options, is_overlaid=True)
        if not layout.may_be_overruled(self.options):
            return layout
        named = named_in_archive(self.listings, Layout(), self.options)
        return revised_layout(layout, self.options, examples, named, self.listings)

    def contradicts(self, layout: Layout) -> bool:
        """Whether new tables have turned the earlier run's guess about the folders around."""
        before = self.folders_were_classes
        now = folders_are_classes(layout, self.options)
        return before is not None and now is not None and before != now

    def _under_tables(self, filed: Filed, *, layout_was_kept: bool = False) -> LabelledEntries:
        is_guess = equals("label_source", PREDICTED)
        entries = filed.entries
        changes = LabelChanges()
        overlaid = None
        if self.tables:
            applied = overlay(entries, self.listings)
            entries = applied.rows
            changes = applied.changes
            overlaid = entries.where(f"is_overlaid OR {is_guess}").with_columns(is_guess=is_guess)
        elif self.archive.is_manifest:
            overlaid = entries.where(is_guess).with_columns(is_guess="true")
        return LabelledEntries(
            entries=entries,
            overlaid=overlaid,
            changes=changes,
            layout=filed.layout,
            layout_was_kept=layout_was_kept,
        )

    def _filed_now(self, recorded: Table | None) -> Table:
        """The archive's own labels. An index holds none, so the archive is listed."""
        if self.archive.location.stat() is None:
            return self.engine.table(KNOWN.empty_table()).with_columns(is_listed="true")
        listing = Listing(self.engine, self.archive, self.options)
        if self.folders_were_classes is None:
            had_tables = self.recorded is not None and self.recorded.had_tables
            filed = filed_in(listing, self.listings, recorded if had_tables else None)
        else:
            filed = filed_in(listing)
        if self.folders_were_classes is False and filed.layout.may_be_overruled(self.options):
            filed = filed_without_classes(listing, filed.layout)
        if filed.layout.is_overruled and self.tables:
            log.warning("%s", filed.layout.summary(self.options))
        rows = filed.entries.select(*KNOWN.names, is_listed="true")
        return rows.first_of_each(["location"], "label")


def _warn_of_unindexed(rows: Table) -> None:
    found = rows.totals(count="count(*)", example="min(location)")
    if found.count:
        log.warning(
            "images in --labels that the index lacks, and that are left out: %s, such as %s",
            f"{found.count:,}",
            found.example,
        )
