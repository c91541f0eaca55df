"""The labels that an archive gives its own images, and the layout by which it gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import ceil

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import SCHEMA, UNTOUCHED, from_table, to_table
from spark_bovw.archive.inspection import ArchiveSummary, layout_of
from spark_bovw.archive.label_tables.columns import EXPORTED, plain_name
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.layouts.sample_paths import sample_paths
from spark_bovw.archive.layouts.sidecars import Sidecars
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches
from spark_bovw.engine import Table, equals
from spark_bovw.index.census import IS_ACCEPTED, IS_VIDEO
from spark_bovw.index.listing import Listing
from spark_bovw.labels.overlay import overlay, stated_rows, under_layout, with_fields
from spark_bovw.labels.sources import ARCHIVE, PREDICTED
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.storage.location import Location

IS_IN_ARCHIVE = "image_id != location"

_SHOWN = 10_000
_FILES_PER_TASK = 10_000
_MOST_NAMES = 100_000  # of folders or labels that are compared; far more than a model has classes


@dataclass(frozen=True)
class Filed:
    entries: Table
    """Rows of `FOUND`, with their labels, their splits and a `label_source`."""
    layout: Layout


def filed_in(
    listing: Listing, tables: Sequence[Listing] = (), recorded: Table | None = None
) -> Filed:
    """Detect the archive's layout, and label its entries by it.

    The tables are not applied. They only show whether the folders are classes, as does `recorded`,
    the `location` and `label` of a run's images.
    """
    entries = _entries_of(listing)
    if listing.archive.is_manifest:
        return _filed(listing, entries, Layout())
    is_overlaid = bool(tables) or recorded is not None
    layout = detected_layout(listing.archive, entries, listing.options, is_overlaid=is_overlaid)
    if is_overlaid and layout.may_be_overruled(listing.options):
        layout = revised_layout(layout, listing.options, entries, entries, tables, recorded)
    return _filed(listing, entries, layout)


def filed_under(listing: Listing, layout: Layout) -> Filed:
    """Label the archive's entries by a layout that is known."""
    return _filed(listing, _entries_of(listing), layout)


def filed_without_classes(listing: Listing, layout: Layout) -> Filed:
    """Like `filed_under`, but the layout's folders are not taken for classes."""
    return filed_under(listing, replace(layout, labels=None, is_overruled=True))


def named_in_archive(tables: Sequence[Listing], layout: Layout, options: IngestOptions) -> Table:
    """The entries that the tables name, as an archive with no labels would list them."""
    named = stated_rows(tables).where(f"{IS_IN_ARCHIVE} AND NOT {equals('reason', 'missing')}")
    blank = dict.fromkeys(("label", "split", "group"), named.engine.null(pa.string()))
    entries = named.first_of_each(["location"], "number").with_columns(**blank)
    return _with_source(under_layout(entries.select(*FOUND.names), layout, options))


def detected_layout(
    archive: Archive, entries: Table, options: IngestOptions, *, is_overlaid: bool
) -> Layout:
    """Detect the layout from a few sample entries. `is_overlaid` says that there are tables."""
    samples = entries.apply(_sample_paths, SCHEMA).collect(SCHEMA)
    return layout_of(archive, sample_paths(from_table(samples)), options, is_overlaid=is_overlaid)


def revised_layout(
    layout: Layout,
    options: IngestOptions,
    entries: Table,
    named: Table,
    tables: Sequence[Listing],
    recorded: Table | None = None,
) -> Layout:
    """Return the layout, revised if the label tables show that its folders are not classes.

    `entries` has some entries from each folder, and `named` all those that the tables name.
    `recorded` counts as one more table. "None of these" says nothing of what the folders are.
    """

    def in_classes(rows: Table) -> Table:
        labelled = under_layout(rows, layout, options)
        return labelled.where("should_be_image AND label IS NOT NULL").select("location", "label")

    evidence = [] if recorded is None else [recorded]
    if tables:
        evidence.append(stated_rows(tables))
    stated = Table.union(*(rows.select("location", "label") for rows in evidence))
    own = in_classes(entries).cache()
    named_in_classes = own if named is entries else in_classes(named)
    if not named_in_classes.join(stated, "location", how="semi").count():
        return layout
    folder_names = _distinct_labels(own)
    stated_labels = _distinct_labels(stated)
    return layout if stated_labels == [OTHER] else layout.under_tables(folder_names, stated_labels)


def folders_are_classes(layout: Layout, options: IngestOptions) -> bool | None:
    """What was guessed about the archive's folders; None if there was nothing to guess."""
    if layout.is_overruled:
        return False
    return True if layout.may_be_overruled(options) else None


def marked_predictions(listing: Listing) -> Listing | None:
    """If the archive is a manifest that marks unchecked predictions, list it with those marks."""
    archive = listing.archive
    if not archive.is_manifest:
        return None
    header = archive.tables[0].columns(listing.options).header
    if plain_name(EXPORTED) not in map(plain_name, header):
        return None
    return Listing(listing.engine, replace(archive, role="beside"), listing.options)


def summary_of(
    archive: Archive, options: IngestOptions, layout: Layout, entries: Table
) -> ArchiveSummary:
    """Build the summary that `inspect` gives, for an archive that is too large for `inspect`."""
    images = entries.where(f"{IS_ACCEPTED} AND should_be_image")
    classes = images.group_by("split", "label", count="count(*)").top(_SHOWN, "label", "split")
    counts = {(row.split, row.label): row.count for row in classes.rows()}
    reasons = entries.where("reason IS NOT NULL").group_by("reason", count="count(*)")
    videos = entries.where(f"{IS_ACCEPTED} AND {IS_VIDEO} AND label IS NOT NULL").select("label")
    only_filmed = videos.distinct().join(images, "label", how="anti").top(_SHOWN, "label")
    return ArchiveSummary(
        archive,
        layout,
        options,
        counts,
        left_out={row.reason: row.count for row in reasons.rows()},
        labels_of_videos=[row.label for row in only_filmed.rows()],
    )


def _filed(listing: Listing, entries: Table, layout: Layout) -> Filed:
    entries = _with_source(under_layout(entries, layout, listing.options))
    if layout.tables:
        beside = Listing(listing.engine, listing.archive.beside(layout.tables), listing.options)
        entries = _with_source(overlay(entries, [beside]).rows, is_guess="is_guess")
    elif marked := marked_predictions(listing):
        guesses = marked.entries().where(equals("detail", UNTOUCHED))
        guesses = guesses.select("location", is_guess="true").distinct()
        entries = _with_source(entries.join(guesses, "location", how="left"), is_guess="is_guess")
    return Filed(entries, layout)


def _with_source(entries: Table, is_guess: str = "false") -> Table:
    source = f"""CASE WHEN label IS NULL THEN NULL
        WHEN {is_guess} THEN '{PREDICTED}' ELSE '{ARCHIVE}' END"""
    return entries.select(*FOUND.names, label_source=source)


def _distinct_labels(rows: Table) -> list[str]:
    return [row.label for row in rows.select("label").distinct().top(_MOST_NAMES, "label").rows()]


def _entries_of(listing: Listing) -> Table:
    """The entries, with the labels of any sidecar files.

    An image meets its sidecar in one task, since their names agree up to the first dot.
    """
    entries = listing.entries()
    if not listing.has_sidecars:
        return entries
    loose = entries.where("member IS NULL")
    loose = loose.with_columns(stem="regexp_extract(file, '(?s)^((.*/)?[^./]*)', 1)")
    shared = loose.in_groups(ceil(listing.files / _FILES_PER_TASK), "stem", "file")
    labelled = shared.apply(partial(_read_sidecars, listing.archive.base, listing.options), FOUND)
    return labelled.union(entries.where("member IS NOT NULL")).cache()


def _read_sidecars(base: Location, options: IngestOptions, entries: Batches) -> Batches:
    table = pa.concat_tables(list(entries) or [FOUND.empty_table()])
    with Reader(base, options) as reader:
        found = Sidecars(options.label_field, reader.raw).applied(list(from_table(table)))
    yield with_fields(table, found, "label", "status", "reason")


def _sample_paths(entries: Batches) -> Batches:
    yield to_table(sample_paths(chain.from_iterable(map(from_table, entries))))
