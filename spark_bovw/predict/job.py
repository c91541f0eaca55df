"""predict: label an archive or an index with a saved model, scoring only what is new or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import warn_of_one_class
from spark_bovw.common.arrow import Batches, with_columns
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, OnBatches, Table, equals, literal
from spark_bovw.errors import DamagedFileError, DriftError, InputError, NothingThereError
from spark_bovw.index.census import IS_ACCEPTED, IS_NOT_IGNORED, census_of
from spark_bovw.index.difference import ready_for_update, warn_of_losses
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.incremental import (
    Backlog,
    Known,
    backlog,
    completed,
    journal_rows,
    journalled,
)
from spark_bovw.index.safeguards import Move, unread_among
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.verdicts import verdict_stands
from spark_bovw.learning.predictor import Predictor
from spark_bovw.ledger import Ledger, mirrored, rewritten
from spark_bovw.predict.batches import Batch, History
from spark_bovw.predict.drift_page import drift_page, most_changed
from spark_bovw.predict.sources import ArchiveSource, Changes, IndexSource
from spark_bovw.predict.table import SCORED, PredictionCounts, PredictionSummary, PredictionTable
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import our_names_beside
from spark_bovw.tables.runner import Derivation, Findings, derive
from spark_bovw.train.opening import query_latest
from spark_bovw.train.score_columns import RANKING
from spark_bovw.train.scoring import cut_as_in_training


def predict_images(
    predictor: Predictor,
    images: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> PredictionSummary:
    """Write the predictions, or `only` those for some parts of the archive.

    `drop_missing` accepts an archive that lacks most of the images that `out` has rows for.
    """
    outputs = our_names_beside(out, PredictionTable.owned_names())
    prediction = Prediction(
        table=PredictionTable(out),
        predictor=predictor,
        source=ArchiveSource(Archive.at(images, out, outputs).restricted(only)),
        location=images,
        settings=settings.model_copy(
            update={"ingest": cut_as_in_training(settings.ingest, predictor)}
        ),
        drop_missing=drop_missing,
    )
    return prediction.run(engine)


def predict_index(
    predictor: Predictor,
    location: Location,
    out: Location,
    settings: Settings,
    engine: Engine,
    only: Sequence[str] = (),
    *,
    drop_missing: bool = False,
) -> PredictionSummary:
    """Like `predict_images`, but from an index's stored encodings."""

    def predict(index: Snapshot) -> PredictionSummary:
        source = IndexSource.of(index, predictor, only)
        if source is None:
            raise InputError(
                f"the model's dictionaries are not those of {location}; train with "
                "spark-bovw run --index, or give predict --images"
            )
        prediction = Prediction(
            table=PredictionTable(out),
            predictor=predictor,
            source=source,
            location=location,
            settings=_with_limits_of(index, settings),
            drop_missing=drop_missing,
        )
        try:
            return prediction.run(engine)
        except DamagedFileError as error:
            if source.is_latest_version:
                raise
            raise InputError(
                f"{location} has gained images since it had the model's settings. Run spark-bovw "
                "index with those settings, which describes only the new images; or give predict "
                "--images"
            ) from error

    return query_latest(location, predict)


def _with_limits_of(index: Snapshot, settings: Settings) -> Settings:
    limits = index.settings.ingest.model_dump(include={"max_pixels", "max_bytes"})
    return settings.model_copy(update={"ingest": settings.ingest.model_copy(update=limits)})


@dataclass(frozen=True, kw_only=True)
class _Draft:
    ledger: Ledger
    """Not yet committed."""
    scored: int
    dropped: int
    unread: int
    batch: Batch
    changed: pa.Table | None
    """The batch's most changed images, if it raised the alarm."""


@dataclass(frozen=True, kw_only=True)
class Prediction(Derivation[PredictionSummary]):
    table: PredictionTable
    predictor: Predictor
    source: ArchiveSource | IndexSource
    location: Location
    """The user's `--images` or `--index`."""
    settings: Settings
    drop_missing: bool
    scored_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    def run(self, engine: Engine) -> PredictionSummary:
        summary = derive(self, engine)
        summary.census.review()
        usual = self.predictor.usual_label
        warn_of_one_class(summary.labels, "predictions", usual)
        assert summary.batch
        self._sound_alarm(summary.batch)
        return summary

    def _sound_alarm(self, batch: Batch) -> None:
        """An alarm fails each job until a batch passes, so that a retry cannot hide it."""
        if batch.drift.alarm:
            log.warning("drift alarm: these images are unusual; see %s", self.table.page)
        if not self.settings.predict.fail_on_drift:
            return
        if alarming := History.read(self.table.history_file).standing_alarm(batch.model_id):
            raise DriftError(
                f"the batch of {alarming.scored_at[:16]} UTC raised the drift alarm, and "
                "predict.fail_on_drift is set. The predictions are written. The job will pass "
                f"again with a new model, or a batch that raises no alarm. See {self.table.page}"
            )

    def inputs(self) -> list[Location]:
        """The predictions may lie in the folder of the run that they come from."""
        return [] if self.location.resolved() == self.table.out.resolved() else [self.location]

    def fingerprint(self) -> None:
        """Each file's row says what it was scored with, so the ledger shows what has changed."""

    def compute(self, engine: Engine) -> Findings[PredictionSummary]:
        source = self.source
        with engine.stage("predict"):
            stored = self.table.open_ledger(engine, source.images, self.settings.ingest)
            try:
                with stored.building(), engine.explaining():
                    ledger = ready_for_update(stored, source.images, source.places)
                    draft = self._draft(engine, ledger)
            except NothingThereError:
                # An earlier job may have dropped these rows, and stopped before it wrote the table.
                if stored.segments:
                    self.check(self.table.write_from_ledger(engine))
                    self.table.mark_finished()
                raise
            page = self._recorded(draft)  # First, so that a job that is killed loses no alarm.
            stored.commit(draft.ledger).remove_journal(engine, source.places)
            counts = self.table.write_from_ledger(engine)
        summary = PredictionSummary(
            census=counts.census,
            labels=counts.labels,
            decisions=counts.decisions,
            scored=draft.scored,
            dropped=draft.dropped,
            unread=draft.unread,
            model_id=self.predictor.model_id,
            batch=draft.batch,
        )
        return Findings(summary, page)

    def _recorded(self, draft: _Draft) -> bytes | None:
        """Add a batch to the history, and draw its page. One too small to judge has neither."""
        if not draft.batch.is_judged:
            return None
        history = History.read(self.table.history_file).with_batch(draft.batch)
        history.write(self.table.history_file)
        shown = self.settings.model_copy(update={"image": self.predictor.codebooks.recipe.image})
        return drift_page(history, draft.changed, shown, self.source.images, self.table.out)

    def check(self, summary: PredictionCounts) -> None:
        limit = self.settings.ingest.max_rejected_fraction
        summary.census.require_few_rejections(limit, self.table.folder)

    def _draft(self, engine: Engine, ledger: Ledger) -> _Draft:
        """Score what has changed. A refusal leaves the ledger and the table as they were."""
        source = self.source
        changes = source.changes(engine, ledger, self.settings, self._is_current)
        move = None
        if not self.drop_missing:
            move = Move.of(ledger, changes.stale, source.images, is_folder=source.is_folder)
        if move:
            move.check_listing(changes.entries)
        journal = ledger.journal(source.places)
        work = self._backlog(engine, changes, journal)
        was_finished = self.table.is_finished()
        if work.has_images:
            self.table.mark_unfinished()
        scorer = source.scorer(self.predictor, self.settings)
        task = journalled(journal, SCORED, partial(_stamped, self.scored_at, scorer))
        rows = completed(work, partial(source.share_out, task, schema=SCORED), SCORED)
        try:
            rows, unread = self._with_unread_kept(rows, changes, ledger)
            if move:
                move.check_rows(rows)
            draft = _with_rows(ledger, changes, rows)
            self._require_usable(draft, ledger)
        except InputError:
            if was_finished:
                self.table.mark_finished()
            raise
        in_batch = rows.where(equals("scored_at", self.scored_at)).where(self._is_by_this_model)
        batch = Batch.of(in_batch, self.scored_at, self.predictor)
        return _Draft(
            ledger=replace(draft, images=source.images),
            scored=rows.where(f"is_new AND {IS_NOT_IGNORED}").count(),
            dropped=self._count_dropped(rows, changes, ledger),
            unread=unread,
            batch=batch,
            changed=most_changed(in_batch, changes.entries) if batch.drift.alarm else None,
        )

    @property
    def _is_by_this_model(self) -> str:
        return equals("model_id", self.predictor.model_id)

    @property
    def _is_current(self) -> str:
        """The SQL test that a stored row holds under these settings."""
        is_current = verdict_stands(self.settings.ingest)
        if self.settings.predict.keep_earlier:
            return is_current
        top_k = min(self.settings.predict.top_k, len(self.predictor.classes))
        has_top_k = f"(NOT {IS_ACCEPTED} OR array_size(top_labels) = {top_k})"
        return f"{is_current} AND {self._is_by_this_model} AND {has_top_k}"

    def _backlog(self, engine: Engine, changes: Changes, journal: Location) -> Backlog:
        tables = [] if changes.stale is None else [changes.stale]
        for unfinished in journal_rows(engine, journal, SCORED):  # These join this call's batch.
            tables.append(unfinished.with_columns(scored_at=literal(self.scored_at)))
        results = [*RANKING.names, "model_id", "scored_at"]
        known = Known(tables, results, self._is_current, changes.hasher, self._is_by_this_model)
        wanted = within_limit(changes.entries, self.settings.ingest.limit, self.settings.seed)
        return backlog(changes.entries, known, wanted)

    def _with_unread_kept(self, rows: Table, changes: Changes, ledger: Ledger) -> tuple[Table, int]:
        """Put back the earlier rows of files that cannot be read now, and count those files."""
        # An index has kept its own good rows, and the predictions follow it.
        earlier = changes.stale if changes.listing else None
        limit = self.settings.ingest.max_rejected_fraction
        unread = unread_among(rows, earlier, limit, ledger.accepted)
        if unread is None:
            return rows, 0
        return unread.restored(rows, is_new="false"), unread.files

    def _require_usable(self, draft: Ledger, earlier: Ledger) -> None:
        """Discard the draft and raise if it has no images, or if too many were rejected.

        A first job passes the second test here, so that its table can list the rejected images.
        """
        census = census_of(draft)
        try:
            if census.images.listed == census.images.ignored:
                raise InputError(f"{self.source.images} holds no images")
            if earlier.segments:
                census.require_few_rejections(self.settings.ingest.max_rejected_fraction)
        except InputError:
            earlier.discard(draft)
            raise

    def _count_dropped(self, rows: Table, changes: Changes, ledger: Ledger) -> int:
        if changes.stale is None:
            return 0
        lost = changes.stale.where(IS_NOT_IGNORED).join(rows, "image_id", how="anti")
        dropped = lost.count()
        if dropped:
            warn_of_losses(lost, changes.listing, ledger, self.source.images)
        return dropped


def _stamped(scored_at: str, scorer: OnBatches, chunks: Batches) -> Batches:
    return (with_columns(rows, scored_at=scored_at) for rows in scorer(chunks))


def _with_rows(ledger: Ledger, changes: Changes, rows: Table) -> Ledger:
    """Make a draft in which these rows replace the stale ones."""
    if changes.origins is None:
        return rewritten(ledger, changes.stale, rows, SCORED)
    placed = rows.join(changes.entries.select("image_id", "segment"), "image_id")
    return mirrored(ledger, placed, changes.origins, SCORED)
