"""ingest: a run's first stage. It labels the listed files, checks them, and splits the images."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from unicodedata import normalize

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import counted, log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, count_of, read_table, write_table
from spark_bovw.errors import InputError
from spark_bovw.index import inventory
from spark_bovw.index.census import EXAMPLES, IS_ACCEPTED, Census, census
from spark_bovw.index.chunks import Placed
from spark_bovw.index.folder import INDEXED
from spark_bovw.index.indexer import Indexer
from spark_bovw.index.sampling import within_limit
from spark_bovw.labels.filed import IS_IN_ARCHIVE, folders_are_classes, summary_of
from spark_bovw.labels.overlay import LabelChanges
from spark_bovw.labels.recorded import for_inventory
from spark_bovw.ledger import rows_of
from spark_bovw.storage.location import Location
from spark_bovw.train import groups, splits
from spark_bovw.train.inputs import ListedInputs, announce
from spark_bovw.train.inventory import FOR_THE_INDEX, SCHEMA
from spark_bovw.train.kinds import trainer_for
from spark_bovw.train.part_splits import with_source_files
from spark_bovw.train.runs import INVENTORY, Earlier
from spark_bovw.train.stage_records import CopySets, ExactCopies, Ingested

_SPLITS = schema_of("location", "hash", "split")
_COPIES = schema_of("hash", "group")
_COPIES_SHOWN = 4


@dataclass(frozen=True, kw_only=True)
class Ingest:
    engine: Engine
    settings: Settings
    inputs: ListedInputs
    indexer: Indexer
    """For the run's own index."""
    earlier: Earlier | None
    """The run whose splits stay."""
    copies: Location | None
    """The table of `duplicates`, whose groups stay in one split."""

    def run(self, folder: Location) -> Ingested:
        """Write the inventory to the stage's folder, and beside it the rows for the index."""
        settings = self.settings
        inputs = self.inputs
        labelled = inputs.labelled()
        summary = inputs.summary
        if summary is None:
            summary = summary_of(inputs.archive, settings.ingest, labelled.layout, labelled.entries)
            announce(summary, settings)

        entries = within_limit(labelled.entries, settings.ingest.limit, settings.seed).cache()
        placed = self._check_and_place(entries)
        counts = census(placed.rows)
        listed = counts.images.listed
        try:
            split = self._split(placed.rows, counts, labelled.overlaid, folder / INVENTORY)
        except InputError:  # The user needs the inventory most when the archive is refused.
            write_table(placed.rows.conform(SCHEMA), listed, folder / INVENTORY, SCHEMA)
            raise

        rows = for_inventory(split.rows, entries).select(*SCHEMA.names).cache()
        digests = [
            write_table(rows, listed, folder / INVENTORY, SCHEMA, is_public=True),
            write_table(placed.rows, listed, folder / FOR_THE_INDEX, INDEXED),
        ]
        return Ingested(
            result=digests,
            census=counts,
            placement=placed.placement,
            split=split.counts,
            changes=labelled.changes,
            unlabelled=self._count_unlabelled(rows, counts, split.labelled),
            duplicates=_exact_copies(rows),
            reading=list(summary.rows()),
            folders_are_classes=folders_are_classes(labelled.layout, settings.ingest),
            layout_was_kept=labelled.layout_was_kept,
            stands_for=inputs.stands_for,
        )

    def _check_and_place(self, entries: Table) -> Placed:
        """Check the files and place them in chunks. Files that an index knows are not opened."""
        indexer = self.indexer
        lent = self.inputs.lent
        ledger = indexer.ledger.without_damaged_segments()
        known = [rows_of(self.engine, ledger, INDEXED)] if ledger.segments else []
        if lent:
            known.append(lent.rows_for(entries))
        rows = inventory.check_entries(
            entries, indexer.base, self.settings, indexer.still_valid_sql, known, ledger.journal()
        )
        return indexer.place(rows, ledger, lent.ledgers if lent else ())

    def _split(
        self, rows: Table, counts: Census, overlaid: Table | None, table: Location
    ) -> splits.SplitRows:
        settings = self.settings
        counts.require_few_rejections(settings.ingest.max_rejected_fraction, table)
        if not counts.images.accepted:
            raise InputError(f"{self.inputs.archive.location} holds no images that can be read")
        history = self._history(overlaid)
        grouped = groups.with_roboflow_groups(rows, settings.ingest)
        grouped = groups.with_usual_groups(grouped, settings.split)
        grouped = with_source_files(grouped, settings.ingest)
        return trainer_for(settings).with_splits(grouped, history)

    def _history(self, overlaid: Table | None) -> splits.History:
        copies = read_table(self.engine, self.copies, _COPIES) if self.copies else None
        history = splits.History(overlaid=overlaid, copies=copies)
        if self.earlier is None:
            return history
        run = self.earlier.run
        self.engine.expect(run.stages.ingest.census.images.listed)
        return replace(
            history,
            earlier=read_table(self.engine, self.earlier.inventory, _SPLITS),
            keeps_splits=_draw_of(run.settings) == _draw_of(self.settings),
        )

    def _count_unlabelled(self, rows: Table, counts: Census, labelled: int) -> int:
        lent = self.inputs.lent
        if lent is None or self.inputs.listing:
            return counts.images.accepted - labelled
        taken = rows.where(f"{IS_ACCEPTED} AND {IS_IN_ARCHIVE}").count()
        return max(0, lent.accepted - taken)


def review(ingested: Ingested, table: Location) -> None:
    """Say what the archive held, whether or not the stage was just run."""
    log.info("images: %s", ingested.census.images)
    _review_changes(ingested.changes)
    if reasons := ingested.census.reasons:
        log.warning("rejected: %s; %s lists them", counted(reasons), table)
    ingested.census.review()
    if ingested.unlabelled:
        log.info(
            "images with no label, which are left out of training: %s", f"{ingested.unlabelled:,}"
        )
    _warn_of_copies(ingested.duplicates.two_labels, "under two labels")
    _warn_of_copies(ingested.duplicates.across_split, "in train and test")
    for alike in _look_alikes(ingested.split.classes)[:5]:
        log.warning("these labels are separate classes: %s", ", ".join(map(repr, alike)))
    if untrained := ingested.split.untrained:
        log.warning("test classes with no training image count as errors: %s", untrained[:10])


def _review_changes(changes: LabelChanges) -> None:
    if changes.label_changes:
        log.info("labels: %s", counted(changes.label_changes).replace("_", " "))
    if changes.missing_example:
        log.warning("--labels names images that are missing, such as %s", changes.missing_example)
    if changes.overruled_predictions:
        log.warning(
            "predictions in --labels that nobody changed, and that differ from a known label: "
            "%s. The known labels stay. To confirm one, empty its exported_label cell",
            f"{changes.overruled_predictions:,}",
        )


def _warn_of_copies(found: CopySets, where: str) -> None:
    if found.examples:
        example = " = ".join(found.examples[0])
        log.warning("duplicates %s: %d, such as %s", where, found.sets, example)


def _exact_copies(inventory: Table) -> ExactCopies:
    """Count exact copies, and the sets of them that have two labels or lie in both splits."""
    accepted = inventory.where(IS_ACCEPTED)
    sets = accepted.group_by(
        "hash",
        copies="count(*) - 1",
        two_labels="min(label) != max(label)",
        across_split="min(split) != max(split)",
    )
    counts = sets.totals(
        copies="sum(copies)",
        two_labels=count_of("two_labels"),
        across_split=count_of("across_split"),
    )
    return ExactCopies(
        copies=counts.copies,
        two_labels=_with_examples(counts.two_labels, sets.where("two_labels"), accepted),
        across_split=_with_examples(counts.across_split, sets.where("across_split"), accepted),
    )


def _with_examples(count: int, sets: Table, images: Table) -> CopySets:
    if not count:
        return CopySets(0, [])
    shown = images.join(sets.top(EXAMPLES, "hash"), "hash", how="semi").select("hash", "image_id")
    names = defaultdict(list)
    for row in shown.first_of_each(["hash"], "image_id", count=_COPIES_SHOWN).rows():
        names[row.hash].append(row.image_id)
    return CopySets(count, sorted(map(sorted, names.values())))


def _draw_of(settings: Settings) -> object:
    """The settings that decide which side of the split an image is drawn for."""
    return settings.seed, settings.split.plain("repeats", "train_on_new")


def _look_alikes(classes: Iterable[str]) -> list[list[str]]:
    """Return sets of labels that differ only in case, Unicode form, or stray spaces, dots or 0s."""
    spellings = defaultdict(list)
    for label in classes:
        plain = normalize("NFKC", label).casefold().strip()
        spellings[plain.rstrip(".").lstrip("0")].append(label)
    return [alike for alike in spellings.values() if len(alike) > 1]
