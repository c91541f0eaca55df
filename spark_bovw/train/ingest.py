"""ingest: a run's first stage, which is `labels`, `inventory` and `splits` together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from unicodedata import normalize

from spark_bovw.archive.inspection import ArchiveSummary
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import review_images
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import counted, log
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, count_of, equals, read_table, write_table
from spark_bovw.errors import InputError
from spark_bovw.index import chunks, inventory
from spark_bovw.index.census import EXAMPLES, IS_ACCEPTED, census, check_rejections
from spark_bovw.index.folder import INDEXED, IndexFolder
from spark_bovw.index.listing import Listing
from spark_bovw.index.sampling import within_limit
from spark_bovw.ledger import rows_of
from spark_bovw.storage.location import Location
from spark_bovw.train import flaws, groups, labels, splits
from spark_bovw.train.borrowing import Loan
from spark_bovw.train.continuation import contradicts, folders_are_classes
from spark_bovw.train.inventory import SCHEMA
from spark_bovw.train.runs import Earlier, Run

FOR_THE_INDEX = "indexed.parquet"
"""A file beside the inventory, with the rows that `encode` commits to the run's own index."""

_SPLITS = schema_of("location", "hash", "split")
_COPIES = schema_of("hash", "group")
_COPIES_SHOWN = 4


@dataclass(frozen=True)
class Inputs:
    listing: Listing | None
    """The archive's listing, or None if the index replaces it."""
    label_tables: Sequence[Listing]
    understood: ArchiveSummary | None
    """The summary of the whole archive, if it has been logged already."""
    loan: Loan | None
    earlier: Earlier | None
    """The run whose splits stay."""
    previous: Run | None
    """The run whose layout stays."""
    copies: Location | None


def run(
    archive: Archive, inputs: Inputs, settings: Settings, folder: IndexFolder, table: Location
) -> Json:
    options, earlier = settings.ingest, inputs.earlier
    entries, overlaid, facts = _labelled(archive, inputs, settings)
    engine, entries = entries.engine, within_limit(entries, options.limit, settings.seed).cache()
    placed = _placed(entries, archive, settings, folder, inputs.loan)
    counts = (found := census(placed.rows))["images"]
    if earlier:
        engine.expect(earlier.run.manifests["ingest"]["images"]["listed"])
    history = splits.History(
        read_table(engine, earlier.inventory, _SPLITS) if earlier else None,
        earlier is not None and _draws_alike(earlier.run.settings, settings),
        overlaid,
        read_table(engine, inputs.copies, _COPIES) if inputs.copies else None,
    )
    try:
        check_rejections(found, options.max_rejected_fraction, table)
        if not counts["accepted"]:
            raise InputError(f"{archive.location} holds no images that can be read")
        grouped = groups.with_roboflow_groups(placed.rows, options)
        grouped = groups.with_usual_groups(grouped, settings.split)
        rows, split_counts = (
            flaws.with_splits(grouped, settings, history)
            if settings.finds_flaws
            else splits.with_splits(grouped, settings.split, settings.seed, history)
        )
    except InputError:  # The user needs the inventory most when the archive is refused.
        write_table(placed.rows.conform(SCHEMA), counts["listed"], table, SCHEMA)
        raise
    rows = labels.with_sources(rows, entries).select(*SCHEMA.names).checkpoint()
    facts |= found | placed.counts | split_counts | {"duplicates": _exact_copies(rows)}
    facts["unlabelled"] = counts["accepted"] - facts.pop("labelled")
    if inputs.loan and not inputs.listing:
        labelled = rows.where(f"{IS_ACCEPTED} AND {labels.IS_IN_ARCHIVE}").count()
        facts["unlabelled"] = max(0, inputs.loan.accepted - labelled)
    written = [
        write_table(rows, counts["listed"], table, SCHEMA),
        write_table(placed.rows, counts["listed"], table.parent / FOR_THE_INDEX, INDEXED),
    ]
    return facts | {"result": written}


def _labelled(
    archive: Archive, inputs: Inputs, settings: Settings
) -> tuple[Table, Table | None, Json]:
    """Return the labelled entries, those that only a table or a guess labels, and facts."""
    understood, tables, options = inputs.understood, inputs.label_tables, settings.ingest
    was_kept = False
    if inputs.listing:
        known = understood.layout if understood else None
        entries, layout = labels.of_archive(inputs.listing, known, tables)
        if contradicts(layout, options, inputs.previous):
            was_kept = True
            entries, layout = _as_before(inputs.listing, layout)
    else:
        assert inputs.loan
        layout = inputs.loan.layout
        entries = labels.named_in_archive(tables, layout, options)
    facts: Json = {
        "folders_are_classes": folders_are_classes(layout, options),
        "layout_was_kept": was_kept,
    }
    is_guess = equals("label_source", labels.PREDICTED)
    overlaid = None
    if tables:
        entries, changes = labels.overlaid(entries, tables)
        facts |= changes
        overlaid = entries.where(f"is_overlaid OR {is_guess}").with_columns(is_guess=is_guess)
    elif archive.is_manifest:
        overlaid = entries.where(is_guess).with_columns(is_guess="true")
    if understood is None:
        announce(understood := labels.summary_of(archive, options, layout, entries), settings)
    return entries, overlaid, facts | {"reading": [*understood.rows()]}


def _as_before(listing: Listing, layout: Layout) -> tuple[Table, Layout]:
    """Label the entries with the opposite guess about the folders: the previous run's."""
    if layout.is_overruled:
        return labels.of_archive(listing)
    return labels.of_archive(listing, replace(layout, labels=None, is_overruled=True))


def _placed(
    entries: Table, archive: Archive, settings: Settings, folder: IndexFolder, loan: Loan | None
) -> chunks.Placed:
    """Check the files and place them in chunks. Files that an index knows are not opened."""
    stored = folder.ledger()
    ledger, index = stored.mended(), folder.read(stored)
    known = [rows_of(entries.engine, ledger, INDEXED)] if ledger.segments else []
    known += [loan.rows_for(entries)] if loan else []
    stands = inventory.is_current(settings, index)
    rows = inventory.checked(entries, archive.base, settings, stands, known, ledger.journal())
    store = index.store_under(settings) if index else None
    return chunks.place(rows, folder, ledger, store, loan.ledgers if loan else ())


def announce(summary: ArchiveSummary, settings: Settings) -> None:
    """Log how the archive was read, and refuse one that cannot be trained on."""
    say(summary.rows())
    if settings.finds_flaws:  # It needs neither labels nor classes that all splits share.
        return
    summary.check()
    if summary.is_whole and summary.counts and not summary.has_labels:
        raise InputError(summary.without_labels())


def say(rows: Iterable[Sequence[str]]) -> None:
    for name, text in rows:
        log.info("%s: %s", name, text)


def review(facts: Json, table: Location) -> None:
    """Say what the archive held, whether or not the stage was just run."""
    log.info("images: %s", counted(facts["images"]))
    if changes := facts.get("label_changes"):
        log.info("labels: %s", counted(changes).replace("_", " "))
        if example := facts["missing_example"]:
            log.warning("--labels names images that are missing, such as %s", example)
        if overruled := facts.get("overruled_predictions"):
            log.warning(
                "predictions in --labels that nobody changed, and that differ from a known label: "
                "%s. The known labels stay. To confirm one, empty its exported_label cell",
                f"{overruled:,}",
            )
    if facts["reasons"]:
        log.warning("rejected: %s; %s lists them", counted(facts["reasons"]), table)
    review_images(facts)
    if facts["unlabelled"]:
        log.warning("unlabelled images, left out of training: %s", f"{facts['unlabelled']:,}")
    for kind, where in (("two_labels", "under two labels"), ("across_split", "in train and test")):
        if (found := facts["duplicates"][kind])["sets"]:
            example = " = ".join(found["examples"][0])
            log.warning("duplicates %s: %d, such as %s", where, found["sets"], example)
    for alike in _look_alikes(facts["classes"])[:5]:
        log.warning("these labels are separate classes: %s", ", ".join(map(repr, alike)))
    if untrained := facts["untrained"]:
        log.warning("test classes with no training image count as errors: %s", untrained[:10])


def _exact_copies(inventory: Table) -> Json:
    """Count exact copies, and the sets of them that have two labels or lie in both splits."""
    kinds, accepted = {"two_labels": "label", "across_split": "split"}, inventory.where(IS_ACCEPTED)
    differs = {kind: f"min({column}) != max({column})" for kind, column in kinds.items()}
    sets = accepted.group_by("hash", copies="count(*) - 1", **differs)
    copies, *counts = sets.totals(copies="sum(copies)", **{kind: count_of(kind) for kind in kinds})
    found: Json = {"copies": copies}
    for kind, count in zip(kinds, counts, strict=True):
        shown = accepted.join(sets.where(kind).top(EXAMPLES, "hash"), "hash", how="semi")
        firsts = shown.select("hash", "image_id").first_of_each(
            ["hash"], "image_id", count=_COPIES_SHOWN
        )
        by_hash = groupby(sorted(firsts.rows() if count else ()), itemgetter(0))
        examples = sorted([row.image_id for row in rows] for _, rows in by_hash)
        found[kind] = {"sets": count, "examples": examples}
    return found


def _draws_alike(earlier: Settings, now: Settings) -> bool:
    first, second = (
        (each.seed, each.split.plain("repeats", "train_on_new")) for each in (earlier, now)
    )
    return first == second


def _look_alikes(classes: Iterable[str]) -> list[list[str]]:
    """Return sets of labels that differ only in case, Unicode form, or stray spaces, dots or 0s."""
    spellings = defaultdict(list)
    for label in classes:
        plain = normalize("NFKC", label).casefold().strip()
        spellings[plain.rstrip(".").lstrip("0")].append(label)
    return [alike for alike in spellings.values() if len(alike) > 1]
