"""predict: label an archive or an index with a saved model, scoring only what is new or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from posixpath import basename, dirname

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import warn_of_one_class
from spark_bovw.common.records import from_json
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, equals
from spark_bovw.errors import DamagedFileError, InputError, NothingThereError
from spark_bovw.index.census import IS_ACCEPTED, IS_NOT_IGNORED, Census
from spark_bovw.index.difference import opened, warn_of_losses
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.incremental import Known, backlog, completed, journal_rows, journalled
from spark_bovw.index.safeguards import Move, unread_among
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.verdicts import verdict_stands
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.learning.predictor import Predictor
from spark_bovw.ledger import Ledger, NoState, PublicTable, mirrored, rewritten
from spark_bovw.predict.sources import ArchiveSource, Due, IndexSource, Source
from spark_bovw.predict.table import (
    LEDGER,
    SCORED,
    SUMMARY,
    TABLE,
    base_of,
    old_tables,
    publish_table,
    summary_of,
    upgraded_rows,
)
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train.runs import asking
from spark_bovw.train.scoring import RANKING

_OLD_ROW_BYTES = 50


def predict_images(
    predictor: Predictor,
    images: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> Json:
    """Write the predictions, or `only` those for some parts of the archive; give their summary.

    `drop_missing` accepts an archive that lacks most of the images that `out` has rows for.
    """
    archive = Archive.at(images, out, our_names(out, "predictions")).restricted(only)
    claim(out, "predictions", images)
    return Prediction(predictor, ArchiveSource(archive), out, settings, engine, drop_missing).run()


def predict_index(
    predictor: Predictor,
    location: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> Json:
    """Like `predict_images`, but from an index's stored encodings."""
    claim(out, "predictions", None if location.resolved() == out.resolved() else location)

    def predict(index: Snapshot) -> Json:
        stores = (v.store_for(predictor.codebooks, predictor.channels) for v in index.versions())
        age, store = next(((age, store) for age, store in enumerate(stores) if store), (0, None))
        if store is None:
            raise InputError(
                f"the model's dictionaries are not those of {location}; train with "
                "spark-bovw run --index, or give predict --images"
            )
        limits = index.settings.ingest.model_dump(include={"max_pixels", "max_bytes"})
        own = settings.model_copy(update={"ingest": settings.ingest.model_copy(update=limits)})
        source = IndexSource.of(index, store, only)
        try:
            return Prediction(predictor, source, out, own, engine, drop_missing).run()
        except DamagedFileError as error:
            if not age:
                raise
            raise InputError(
                f"{location} has gained images since it had the model's settings. Run spark-bovw "
                "index with those settings, which describes only the new images; or give predict "
                "--images"
            ) from error

    return asking(location, predict)


@dataclass(frozen=True)
class Prediction:
    predictor: Predictor
    source: Source
    out: Location
    settings: Settings
    engine: Engine
    drop_missing: bool

    def run(self) -> Json:
        self._finish(summary := self.engine.run(self._attempt, self.out / LEDGER))
        from_json(Census, summary).review()
        usual = self.predictor.classes[0] if self.predictor.finds_flaws else OTHER
        warn_of_one_class(summary["labels"], "predictions", usual)
        return summary

    def _finish(self, summary: Json) -> None:
        from_json(Census, summary).require_few_rejections(
            self.settings.ingest.max_rejected_fraction, self.out / TABLE
        )
        PublicTable(self.out / TABLE).mark_finished()

    def _attempt(self) -> Json:
        with self.engine.stage("predict"):
            stored = Ledger.open(self.out / LEDGER, NoState)
            stored = upgraded(self.engine, stored, self.source.images, self.settings)
            try:
                with stored.building(), self.engine.explaining():
                    ledger = opened(stored, self.source.images, self.source.places)
                    draft, counts = self._draft(ledger)
            # An earlier job may have dropped these rows, and stopped before it wrote the table.
            except NothingThereError:
                if stored.segments:
                    self._finish(summary_of(publish_table(self.engine, self.out)))
                raise
            stored.commit(draft).remove_journal(self.source.places)
            summary = summary_of(publish_table(self.engine, self.out)) | counts
        summary |= {"engine": self.engine.name, "model_id": self.predictor.model_id}
        (self.out / SUMMARY).write_json(summary)
        return summary

    def _draft(self, ledger: Ledger) -> tuple[Ledger, Json]:
        """Score what is due. Returns the draft, and counts: `scored`, `dropped` and `unread`."""
        settings, source, public = self.settings, self.source, PublicTable(self.out / TABLE)
        is_current, is_own = (
            verdict_stands(settings.ingest),
            equals("model_id", self.predictor.model_id),
        )
        if not settings.predict.keep_earlier:
            top_k = min(settings.predict.top_k, len(self.predictor.classes))
            is_current += (
                f" AND {is_own} AND (NOT {IS_ACCEPTED} OR array_size(top_labels) = {top_k})"
            )
        due, journal = (
            source.due(self.engine, ledger, settings, is_current),
            ledger.journal(source.places),
        )
        move = None
        if not self.drop_missing:
            move = Move.of(ledger, due.stale, source.images, is_folder=source.is_folder)
        if move:
            move.check_listing(due.entries)
        tables = [*filter(None, [due.stale]), *journal_rows(self.engine, journal, SCORED)]
        known = Known(tables, [*RANKING.names, "model_id"], is_current, due.hasher, is_own)
        wanted = within_limit(due.entries, settings.ingest.limit, settings.seed)
        work, was_finished = backlog(due.entries, known, wanted), (public.folder / SUCCESS).stat()
        if work.has_images:
            public.mark_unfinished()
        task = journalled(journal, SCORED, source.scorer(self.predictor, settings))
        rows = completed(work, partial(source.share_out, task, schema=SCORED), SCORED)
        try:
            limit = settings.ingest.max_rejected_fraction
            # An index has kept its own good rows, and the predictions follow it.
            earlier = due.stale if due.listing else None
            if unread := unread_among(rows, earlier, limit, ledger.accepted):
                rows = unread.restored(rows, is_new="false")
            if move:
                move.check_rows(rows)
            draft = self._checked_draft(ledger, due, rows)
        except InputError:
            if was_finished:
                public.mark_finished()
            raise
        counts = {"scored": rows.where(f"is_new AND {IS_NOT_IGNORED}").count(), "dropped": 0}
        counts["unread"] = unread.files if unread else 0
        if due.stale:
            lost = due.stale.where(IS_NOT_IGNORED).join(rows, "image_id", how="anti")
            if dropped := lost.count():
                counts["dropped"] = dropped
                warn_of_losses(lost, due.listing, ledger, source.images)
        return replace(draft, images=source.images), counts

    def _checked_draft(self, ledger: Ledger, due: Due, rows: Table) -> Ledger:
        if due.origins is None:
            draft = rewritten(ledger, due.stale, rows, SCORED)
        else:
            placed = rows.join(due.entries.select("image_id", "segment"), "image_id")
            draft = mirrored(ledger, placed, due.origins, SCORED)
        try:
            self._check(summary_of(draft), ledger)
        except InputError:
            ledger.discard(draft)
            raise
        return draft

    def _check(self, counts: Json, earlier: Ledger) -> None:
        """Raise before committing if there are no images, or if too many were rejected.

        A first job passes the second test here, so that its table can list the rejected images.
        """
        if counts["images"]["listed"] == counts["images"]["ignored"]:
            raise InputError(f"{self.source.images} holds no images")
        if earlier.segments:
            from_json(Census, counts).require_few_rejections(
                self.settings.ingest.max_rejected_fraction
            )


def upgraded(engine: Engine, ledger: Ledger, images: str, settings: Settings) -> Ledger:
    """A ledger of format 1 is rewritten once. No image is read for that."""
    if (files := old_tables(ledger)) and not ledger.segments:
        engine.expect(sum(stat.size for file in files if (stat := file.stat())) // _OLD_ROW_BYTES)
        found = engine.produce(partial(upgraded_rows, settings.ingest), files, SCORED)
        rows = found.first_of_each(["image_id"], "version DESC", "model_id DESC")
        base = base_of(files[0])  # For a manifest or a container, this is its folder.
        is_same = base in (None, images) or (base == dirname(images) and "." in basename(images))
        draft = rewritten(ledger, None, rows.cache(may_be_long=True), SCORED)
        ledger = ledger.commit(replace(draft, images=images if is_same else base))
    for file in files:
        file.delete()
    return ledger
