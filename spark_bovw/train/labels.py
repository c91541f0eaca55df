"""labels: the labels that an archive gives its entries, overridden by any label tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import (
    IGNORED,
    MAYBE_UNTOUCHED,
    SCHEMA,
    UNTOUCHED,
    Entry,
    from_table,
    to_table,
)
from spark_bovw.archive.inspection import ArchiveSummary, layout_of
from spark_bovw.archive.label_tables.columns import EXPORTED, NOT_SHOWN, plain_name
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.layouts.sample_paths import sample_paths
from spark_bovw.archive.layouts.sidecars import Sidecars
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, with_columns
from spark_bovw.engine import Table, equals, quoted
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED, IS_VIDEO
from spark_bovw.index.listing import Listing
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.storage.location import Location
from spark_bovw.train.stage_records import LabelChanges

CHANGES = ("relabelled", "newly_labelled", "added", "unchanged", "missing")

IS_IN_ARCHIVE = "image_id != location"

TABLE, ARCHIVE, PREDICTED = "table", "archive", "predicted"
"""The values of `label_source`, the best first. It is null where there is no label."""

_SHOWN, _FILES_PER_TASK = 10_000, 10_000
_MOST_NAMES = 100_000  # of folders or labels that are compared; far more than a model has classes


def of_archive(
    listing: Listing,
    layout: Layout | None = None,
    label_tables: Sequence[Listing] = (),
    recorded: Table | None = None,
) -> tuple[Table, Layout]:
    """Rows of `FOUND`, with their labels, splits and `label_source`; and the archive's layout.

    The layout is found, unless it is given. The label tables bear only on that, as does `recorded`,
    the `location` and `label` of a run's images. `overlaid` applies the tables.
    """
    engine, archive, options = listing.engine, listing.archive, listing.options
    entries = _with_sidecars(listing) if listing.has_sidecars else listing.entries()
    if layout is None and not archive.is_manifest:
        is_overlaid = bool(label_tables) or recorded is not None
        layout = layout_of(archive, shown_by(entries), options, is_overlaid=is_overlaid)
        if is_overlaid and layout.may_be_overruled(options):
            layout = under_tables(layout, options, entries, entries, label_tables, recorded)
    layout = layout or Layout()
    entries = entries.apply(partial(_labelled, layout, options), FOUND)
    entries = _as_archives_own(entries)
    if layout.tables:
        beside = Listing(engine, archive.beside(layout.tables), options)
        entries = _as_archives_own(overlaid(entries, [beside])[0], is_guess="is_guess")
    elif marks_guesses(listing):
        guesses = with_its_marks(listing).entries().where(equals("detail", UNTOUCHED))
        guesses = guesses.select("location", is_guess="true").distinct()
        entries = _as_archives_own(entries.join(guesses, "location", how="left"), "is_guess")
    return entries, layout


def _as_archives_own(entries: Table, is_guess: str = "false") -> Table:
    source = f"""CASE WHEN label IS NULL THEN NULL
        WHEN {is_guess} THEN '{PREDICTED}' ELSE '{ARCHIVE}' END"""
    return entries.select(*FOUND.names, label_source=source)


def marks_guesses(listing: Listing) -> bool:
    """Whether the archive is a table that shows which of its labels are unchecked predictions."""
    if not listing.archive.is_manifest:
        return False
    header = listing.archive.tables[0].columns(listing.options).header
    return plain_name(EXPORTED) in map(plain_name, header)


def with_its_marks(manifest: Listing) -> Listing:
    """List a manifest as a label table, whose rows keep the mark of a prediction."""
    return Listing(manifest.engine, replace(manifest.archive, role="beside"), manifest.options)


def with_sources(rows: Table, entries: Table) -> Table:
    """Add the entries' `label_source` to a run's rows, and their split as `given_split`."""
    sources = entries.where("label IS NOT NULL").group_by(
        "image_id", label_source="max(label_source)", given_split="min(split)"
    )
    return rows.drop("label_source", "given_split").join(sources, "image_id", how="left")


def shown_by(entries: Table) -> list[Entry]:
    """Return a few sample entries, from which the layout can be detected."""
    return sample_paths(from_table(entries.apply(_sample_paths, SCHEMA).collect(SCHEMA)))


def named_in_archive(
    label_tables: Sequence[Listing], layout: Layout, options: IngestOptions
) -> Table:
    """The entries that the tables name, as an archive with no labels would list them."""
    named = _stated(label_tables).where(f"{IS_IN_ARCHIVE} AND NOT {equals('reason', 'missing')}")
    blank = dict.fromkeys(("label", "split", "group"), named.engine.null(pa.string()))
    entries = named.first_of_each(["location"], "number").with_columns(**blank)
    entries = entries.select(*FOUND.names).apply(partial(_labelled, layout, options), FOUND)
    return _as_archives_own(entries)


def summary_of(
    archive: Archive, options: IngestOptions, layout: Layout, entries: Table
) -> ArchiveSummary:
    """Build the summary that `inspect` gives, for an archive that is too large for `inspect`."""
    images = entries.where(f"{IS_ACCEPTED} AND should_be_image")
    counts = images.group_by("split", "label", count="count(*)").top(_SHOWN, "label", "split")
    found = {(split, label): count for split, label, count in counts.rows()}
    left_out = entries.where("reason IS NOT NULL").group_by("reason", count="count(*)").rows()
    videos = entries.where(f"{IS_ACCEPTED} AND {IS_VIDEO} AND label IS NOT NULL").select("label")
    only_filmed = videos.distinct().join(images, "label", how="anti").top(_SHOWN, "label").rows()
    return ArchiveSummary(
        archive,
        layout,
        options,
        found,
        left_out=dict(map(tuple, left_out)),
        labels_of_videos=[row.label for row in only_filmed],
    )


def overlaid(entries: Table, label_tables: Sequence[Listing]) -> tuple[Table, LabelChanges]:
    """Apply the label tables to the entries. Return the rows, and counts of what changed.

    Later tables win, and tables add the images that the archive lacks. A prediction that nobody
    edited only labels an image that has no label yet. Each row gains `is_overlaid`, which is true
    if only a table gives it a label, and `is_guess`, if that label is such a prediction. The
    entries have a `label_source`, which is brought up to date.
    """
    names = [name for name in FOUND.names if name != "location"]
    is_typed, image = f"NOT {equals('detail', UNTOUCHED)}", "OVER (PARTITION BY location)"
    by_person = f"if({is_typed}, label, NULL)"
    stated = _stated(label_tables).with_columns(
        first_label="first_value(label) OVER (PARTITION BY location ORDER BY number)",
        tables_differ=f"min({by_person}) {image} != max({by_person}) {image}",
    )
    winners = stated.first_of_each(["location"], f"if({is_typed}, -1 - number, number)", "image_id")
    new = winners.select(
        "location", "first_label", "tables_differ", **{f"new_{n}": quoted(n) for n in names}
    )
    both = entries.select(*FOUND.names, "label_source").join(new, "location", how="full")
    gives_way = f"{equals('new_detail', UNTOUCHED)} AND label IS NOT NULL"
    differs = "(coalesce(label, first_label) != new_label OR tables_differ)"
    change = f"""CASE
        WHEN new_image_id IS NULL THEN NULL
        WHEN new_reason = 'missing' THEN 'missing'
        WHEN {gives_way} THEN if(label != new_label, 'overruled', 'unchanged')
        WHEN {differs} AND new_detail = '{MAYBE_UNTOUCHED}' THEN 'doubtful'
        WHEN {differs} THEN 'relabelled'
        WHEN image_id IS NULL THEN 'added'
        WHEN label IS NULL THEN 'newly_labelled'
        ELSE 'unchanged' END"""
    is_new = f"image_id IS NULL OR (new_image_id IS NOT NULL AND status = '{IGNORED}')"
    columns = {name: f"if({is_new}, new_{name}, `{name}`)" for name in names}
    columns |= {name: f"coalesce(new_{name}, `{name}`)" for name in ("label", "split", "group")}
    columns["label"] = f"if({gives_way}, label, {columns['label']})"
    columns["detail"] = f"nullif(nullif({columns['detail']}, '{UNTOUCHED}'), '{MAYBE_UNTOUCHED}')"
    columns |= {"change": change, "is_overlaid": "new_image_id IS NOT NULL AND label IS NULL"}
    columns["is_guess"] = f"{equals('new_detail', UNTOUCHED)} AND label IS NULL"
    columns["label_source"] = f"""CASE
        WHEN new_label IS NULL THEN label_source
        WHEN new_detail = '{UNTOUCHED}' THEN coalesce(label_source, '{PREDICTED}')
        WHEN new_detail = '{MAYBE_UNTOUCHED}' THEN coalesce(label_source, '{TABLE}')
        ELSE '{TABLE}' END"""
    rows = both.select("location", **columns).cache()
    return rows, _changes(rows)


def _changes(rows: Table) -> LabelChanges:
    found = rows.group_by("change", count="count(*)", example="min(location)").rows()
    counts = Counter({row.change: row.count for row in found})
    examples = {row.change: row.example for row in found}
    if counts["doubtful"]:
        raise InputError(
            f"--labels has predictions that differ from known labels ({counts['doubtful']:,}, such "
            f"as {examples['doubtful']}), but {NOT_SHOWN}"
        )
    counts["unchanged"] += counts["overruled"]
    return LabelChanges(
        label_changes={name: counts[name] for name in CHANGES},
        missing_example=examples.get("missing"),
        overruled_predictions=counts["overruled"],
    )


def under_tables(
    layout: Layout,
    options: IngestOptions,
    entries: Table,
    met: Table,
    label_tables: Sequence[Listing],
    recorded: Table | None = None,
) -> Layout:
    """Return the layout, revised if the label tables overrule the labels that it gives.

    `entries` has some entries from each folder, and `met` all those that the tables name.
    `recorded` counts as one more table. "None of these" says nothing of what the folders are.
    """

    def in_classes(rows: Table) -> Table:
        labelled = rows.apply(partial(_labelled, layout, options), FOUND)
        return labelled.where("should_be_image AND label IS NOT NULL").select("location", "label")

    tables = [] if recorded is None else [recorded]
    if label_tables:
        tables.append(_stated(label_tables))
    stated = Table.union(*(each.select("location", "label") for each in tables))
    own = in_classes(entries).cache()
    if (
        not (own if met is entries else in_classes(met))
        .join(stated, "location", how="semi")
        .count()
    ):
        return layout
    names, labels = (
        [row.label for row in each.select("label").distinct().top(_MOST_NAMES, "label").rows()]
        for each in (own, stated)
    )
    return layout if labels == [OTHER] else layout.under_tables(names, labels)


def _stated(label_tables: Sequence[Listing]) -> Table:
    """The tables' rows, each with the `number` of its table."""
    tables = (
        each.entries().apply(partial(_labelled, Layout(), each.options.for_tables), FOUND)
        for each in label_tables
    )
    return Table.union(*(rows.with_columns(number=str(n)) for n, rows in enumerate(tables)))


def _with_sidecars(listing: Listing) -> Table:
    """Apply sidecar label files, grouping the files whose names agree up to their first dot."""
    entries, stem = listing.entries(), "regexp_extract(file, '(?s)^((.*/)?[^./]*)', 1)"
    loose = entries.where("member IS NULL").with_columns(stem=stem)
    task = partial(_read_sidecars, listing.archive.base, listing.options)
    labelled = loose.in_groups(-(-listing.files // _FILES_PER_TASK), "stem", "file").apply(
        task, FOUND
    )
    return labelled.union(entries.where("member IS NOT NULL")).cache()


def _read_sidecars(base: Location, options: IngestOptions, entries: Batches) -> Batches:
    table = pa.concat_tables([*entries] or [FOUND.empty_table()])
    with Reader(base, options) as reader:
        found = Sidecars(options.label_field, reader.raw).applied(list(from_table(table)))
    yield _with_fields(table, found, "label", "status", "reason")


def _sample_paths(entries: Batches) -> Batches:
    yield to_table(sample_paths(chain.from_iterable(map(from_table, entries))))


def _labelled(layout: Layout, options: IngestOptions, entries: Batches) -> Batches:
    for table in entries:
        found = [layout.labelled(entry, options) for entry in from_table(table)]
        yield _with_fields(table, found, "label", "split", "group", "status", "reason")


def _with_fields(table: pa.Table, entries: Sequence[Entry], *names: str) -> pa.Table:
    return with_columns(table, **{name: [getattr(e, name) for e in entries] for name in names})
