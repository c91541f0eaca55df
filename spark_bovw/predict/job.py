"""predict: label an archive or an index with a saved model, scoring only what is new or changed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from posixpath import basename, dirname

from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import warn_of_flat_images, warn_of_one_class
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, by_chunk, equals
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.index.census import IS_ACCEPTED, IS_NOT_IGNORED, census, check_rejections
from spark_bovw.index.folder import INDEXED
from spark_bovw.index.incremental import (
    LedgerTable,
    backlog,
    completed,
    in_chunks,
    journalled,
    listed_entries,
)
from spark_bovw.index.ledger import Ledger, PublicTable, verdict_stands
from spark_bovw.index.listing import Listing
from spark_bovw.index.sampling import within_limit
from spark_bovw.learning.predictor import Predictor
from spark_bovw.predict.table import (
    COLUMNS,
    LEDGER,
    SCORED,
    SUMMARY,
    TABLE,
    base_of,
    old_tables,
    public_rows,
    upgraded_rows,
)
from spark_bovw.storage.location import FORMAT, SUCCESS, Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train.runs import open_finished
from spark_bovw.train.scoring import RANKING, from_encodings, from_images

_OLD_ROW_BYTES = 50

Scoring = Callable[[Table, int], Table]
Source = Callable[[LedgerTable, str], tuple[Table, Scoring]]
"""Gives the entries, and the way to score some of them."""


def predict_images(
    predictor: Predictor, images: Location, out: Location, settings: Settings, engine: Engine
) -> Json:
    """Write the predictions, and return their summary."""
    archive = Archive.at(images, out, our_names(out, "predictions"))
    claim(out, "predictions", images)
    options = settings.ingest.without_labels
    task = partial(from_images, predictor, settings.predict.top_k, archive.base, options)

    def source(table: LedgerTable, is_current: str) -> tuple[Table, Scoring]:
        entries = listed_entries(Listing(engine, archive, options), table, is_current)
        return entries, partial(in_chunks, journalled(table, task), schema=SCORED)

    return Prediction(predictor, out, settings, engine).of(source, str(images))


def predict_index(
    predictor: Predictor, location: Location, out: Location, settings: Settings, engine: Engine
) -> Json:
    """The same, from an index's encodings."""
    claim(out, "predictions", None if location.resolved() == out.resolved() else location)
    index = open_finished(location, with_vectors=False)
    stores = (each.store_for(predictor.codebooks, predictor.channels) for each in index.versions())
    age, store = next(((age, store) for age, store in enumerate(stores) if store), (0, None))
    if store is None:
        raise InputError(
            f"the model's dictionaries are not those of {location}; train with "
            "spark-bovw run --index, or give predict --images"
        )
    ledger = index.folder.ledger()
    limits = index.settings.ingest.model_dump(include={"max_pixels", "max_bytes"})
    settings = settings.model_copy(update={"ingest": settings.ingest.model_copy(update=limits)})

    def source(table: LedgerTable, _: str) -> tuple[Table, Scoring]:
        # Files that are no images have no chunk, and are dealt into some of their own.
        rows, digits = LedgerTable(engine, ledger, INDEXED).rows, len(f"{len(ledger.parts):x}")
        chunk = f"coalesce(chunk, substr(md5(image_id), 1, {digits}))"
        entries = rows.with_columns(chunk=chunk, should_be_image=IS_NOT_IGNORED)
        task = journalled(table, partial(from_encodings, predictor, settings.predict.top_k, store))
        return entries, partial(by_chunk, task, schema=SCORED)

    try:
        return Prediction(predictor, out, settings, engine).of(source, str(ledger.images))
    except DamagedFileError as error:
        if not age:
            raise
        raise InputError(
            f"{location} has gained images since it had the model's settings. Run spark-bovw index "
            "with those settings, which describes only the new images; or give predict --images"
        ) from error


@dataclass(frozen=True)
class Prediction:
    predictor: Predictor
    out: Location
    settings: Settings
    engine: Engine

    def of(self, source: Source, images: str) -> Json:
        summary = self.engine.run(partial(self._attempt, source, images), self.out / LEDGER)
        check_rejections(summary, self.settings.ingest.max_rejected_fraction, self.out / TABLE)
        PublicTable(self.out / TABLE).mark_finished()
        warn_of_flat_images(summary)
        warn_of_one_class(summary["labels"], "predictions")
        return summary

    def _attempt(self, source: Source, images: str) -> Json:
        predictor, out, settings, engine = self.predictor, self.out, self.settings, self.engine
        is_current, is_own = verdict_stands(settings.ingest), equals("model_id", predictor.model_id)
        if not settings.predict.keep_earlier:
            top_k = min(settings.predict.top_k, len(predictor.classes))
            is_current += (
                f" AND {is_own} AND (NOT {IS_ACCEPTED} OR array_size(top_labels) = {top_k})"
            )
        public = PublicTable(out / TABLE)
        with engine.stage("predict"):
            table = _upgraded(
                LedgerTable(engine, Ledger.open(out / LEDGER), SCORED), images, settings
            )
            table.ledger.warn_of_another_archive(images)
            entries, scoring = source(table, is_current)
            wanted = within_limit(entries, settings.ingest.limit, settings.seed)
            results = [*RANKING.names, "model_id"]
            work = backlog(
                entries, table.known(), results, is_current, wanted=wanted, preferred=is_own
            )
            was_finished = (public.folder / SUCCESS).stat()
            if work.has_images:
                public.mark_unfinished()
            rows = completed(work, scoring, SCORED)
            scored = f"if(is_new AND {IS_NOT_IGNORED}, 'new', NULL)"
            counts = census(rows, labels="label", decisions="decision", scored=scored)
            try:
                listed = _checked(counts, images, table.ledger, settings)["images"]["listed"]
            except InputError:
                if was_finished:
                    public.mark_finished()
                raise
            ledger, dropped = table.commit(rows, listed, images)
            public.update(engine, ledger, public_rows, digest(COLUMNS))
        summary = {
            "format": FORMAT,
            "engine": engine.name,
            "model_id": predictor.model_id,
            **counts,
        }
        summary |= {"scored": counts["scored"].get("new", 0), "dropped": dropped}
        (out / SUMMARY).write_json(summary)
        return summary


def _checked(counts: Json, images: str, earlier: Ledger, settings: Settings) -> Json:
    """A refusal leaves earlier rows alone. With none, the table lists what was rejected."""
    if counts["images"]["listed"] == counts["images"]["ignored"]:
        raise InputError(f"{images} holds no images")
    if earlier.parts:
        check_rejections(counts, settings.ingest.max_rejected_fraction)
    return counts


def _upgraded(table: LedgerTable, images: str, settings: Settings) -> LedgerTable:
    """A ledger of format 1 is rewritten once. No image is read for that."""
    engine, ledger = table.engine, table.ledger
    if not (files := old_tables(ledger)):
        return table
    if not ledger.parts:
        engine.expect(sum(stat.size for file in files if (stat := file.stat())) // _OLD_ROW_BYTES)
        found = engine.produce(partial(upgraded_rows, settings.ingest), files, SCORED)
        rows = found.first_of_each(["image_id"], "version DESC", "model_id DESC").cache(
            may_be_long=True
        )
        base = base_of(files[0])  # That of a manifest or a container is its folder.
        is_same = base in (None, images) or (base == dirname(images) and "." in basename(images))
        ledger = table.commit(rows, rows.count(), images if is_same else base)[0]
    for file in files:
        file.delete()
    return LedgerTable(engine, ledger, SCORED)
