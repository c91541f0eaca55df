"""predict: label an archive or an index with a saved model, scoring only what is new or changed."""

from collections.abc import Callable
from functools import partial
from posixpath import basename, dirname
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.census import check_rejections
from spark_bovw.archive.entries import IGNORED
from spark_bovw.archive.listing import Archive
from spark_bovw.cluster import incremental, tables
from spark_bovw.cluster.census import census
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.ledgers import LedgerTable, publish
from spark_bovw.cluster.listing import Listing
from spark_bovw.cluster.sampling import within_limit
from spark_bovw.cluster.tasks import OnTables
from spark_bovw.common.alarms import warn_of_flat_images, warn_of_one_class
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.settings import Settings
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages import score
from spark_bovw.store import format_1
from spark_bovw.store.formats import FORMAT, SUCCESS
from spark_bovw.store.index import INDEXED
from spark_bovw.store.ledger import Ledger, PublicTable, verdict_stands
from spark_bovw.store.ownership import claim, our_names
from spark_bovw.store.predictions import (
    COLUMNS,
    LEDGER,
    RANKING,
    SCORED,
    SUMMARY,
    TABLE,
    public_rows,
    ranking_stands,
)
from spark_bovw.store.vectors import open_finished
from spark_bovw.workflows.few import Few
from spark_bovw.workflows.restarts import persistently

_OLD_ROW_BYTES = 50

Scoring = Callable[[DataFrame, int], DataFrame]
Source = Callable[[LedgerTable, Column], tuple[DataFrame, Scoring]]
"""Gives the entries, and the way to score some of them."""


def predict_images(
    predictor: Predictor, images: Location, out: Location, settings: Settings, cluster: Cluster
) -> Json:
    """Write the predictions, and return their summary."""
    archive = Archive.at(images, out, our_names(out, "predictions"))
    claim(out, "predictions", images)
    options = settings.ingest.without_labels
    task = partial(score.from_images, predictor, settings.predict.top_k, archive.base, options)

    def source(table: LedgerTable, is_current: Column) -> tuple[DataFrame, Scoring]:
        entries = incremental.listed_entries(Listing(cluster, archive, options), table, is_current)
        return entries, partial(
            incremental.in_chunks, cluster, incremental.journalled(table, task), schema=SCORED
        )

    def attempt() -> Json:
        ledger, stands = Ledger.open(out / LEDGER), partial(_stands, predictor, settings)
        if cluster.is_optional and (few := Few.of(archive, options, ledger, stands)):
            return _here(predictor, few, task, str(images), out, settings)
        return _on_spark(predictor, source, str(images), out, settings, cluster)

    return _predict(attempt, out, settings)


def predict_index(
    predictor: Predictor, location: Location, out: Location, settings: Settings, cluster: Cluster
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

    def source(table: LedgerTable, _: Column) -> tuple[DataFrame, Scoring]:
        # Files that are no images have no chunk, and are dealt into some of their own.
        other = sql.pmod(sql.hash("image_id"), sql.lit(len(ledger.parts))).cast("string")
        columns = {
            "chunk": sql.coalesce("chunk", other),
            "should_be_image": sql.col("status") != IGNORED,
        }
        entries = LedgerTable(cluster, ledger, INDEXED).rows.withColumns(columns)
        task = incremental.journalled(
            table, partial(score.from_encodings, predictor, settings.predict.top_k, store)
        )
        return entries, partial(tables.by_chunk, cluster, task, schema=SCORED)

    job = partial(_on_spark, predictor, source, str(ledger.images), out, settings, cluster)
    try:
        return _predict(job, out, settings)
    except DamagedFileError as error:
        if not age:
            raise
        raise InputError(
            f"{location} has gained images since it had the model's settings. Run spark-bovw index "
            "with those settings, which describes only the new images; or give predict --images"
        ) from error


def _predict(attempt: Callable[[], Json], out: Location, settings: Settings) -> Json:
    summary, table = persistently(attempt), PublicTable(out / TABLE)
    check_rejections(summary, settings.ingest.max_rejected_fraction, table.folder)
    table.mark_finished()
    warn_of_flat_images(summary)
    warn_of_one_class(summary["labels"], "predictions")
    return summary


def _stands(predictor: Predictor, settings: Settings, value: Callable[[str], Any]) -> Any:
    stands = verdict_stands(settings.ingest, value)
    if settings.predict.keep_earlier:
        return stands
    top_k = min(settings.predict.top_k, len(predictor.classes))
    return stands & ranking_stands(predictor.model_id, top_k, value)


def _here(
    predictor: Predictor, few: Few, task: OnTables, images: str, out: Location, settings: Settings
) -> Json:
    few.ledger.warn_of_another_archive(images)
    new = few.scored(task)
    counts = _checked(few.census(new), images, few.ledger, settings)
    ledger, dropped = few.commit(new, images)
    PublicTable(out / TABLE).update(
        ledger, public_rows, digest(COLUMNS), lambda *work: [*map(*work)]
    )
    return _finish(predictor, counts, dropped, out)


def _on_spark(
    predictor: Predictor,
    source: Source,
    images: str,
    out: Location,
    settings: Settings,
    cluster: Cluster,
) -> Json:
    public = PublicTable(out / TABLE)
    with cluster.stage("predict"):
        table = _upgraded(LedgerTable(cluster, Ledger.open(out / LEDGER), SCORED), images, settings)
        table.ledger.warn_of_another_archive(images)
        is_own = sql.col("model_id") == predictor.model_id
        is_current = _stands(predictor, settings, incremental.value)
        entries, scoring = source(table, is_current)
        wanted = within_limit(entries, settings.ingest.limit, settings.seed)
        results = [*RANKING.names, "model_id"]
        work = incremental.backlog(
            cluster, entries, table.known(), results, is_current, wanted=wanted, preferred=is_own
        )
        was_finished = (public.folder / SUCCESS).stat()
        if work.has_images:
            public.mark_unfinished()
        rows = incremental.completed(cluster, work, scoring, SCORED)
        counts = census(
            rows,
            labels=sql.col("label"),
            decisions=sql.col("decision"),
            scored=sql.when(sql.col("is_new") & (sql.col("status") != IGNORED), "new"),
        )
        try:
            listed = _checked(counts, images, table.ledger, settings)["images"]["listed"]
        except InputError:
            if was_finished:
                public.mark_finished()
            raise
        ledger, dropped = table.commit(rows, listed, images)
        publish(cluster, ledger, public, public_rows, digest(COLUMNS))
    return _finish(predictor, counts, dropped, out)


def _checked(counts: Json, images: str, earlier: Ledger, settings: Settings) -> Json:
    """A refusal leaves earlier rows alone. With none, the table lists what was rejected."""
    if counts["images"]["listed"] == counts["images"]["ignored"]:
        raise InputError(f"{images} holds no images")
    if earlier.parts:
        check_rejections(counts, settings.ingest.max_rejected_fraction)
    return counts


def _finish(predictor: Predictor, counts: Json, dropped: int, out: Location) -> Json:
    summary = {"format": FORMAT, "model_id": predictor.model_id, **counts}
    summary |= {"scored": counts["scored"].get("new", 0), "dropped": dropped}
    (out / SUMMARY).write_json(summary)
    return summary


def _upgraded(table: LedgerTable, images: str, settings: Settings) -> LedgerTable:
    """A ledger of format 1 is rewritten once. No image is read for that."""
    cluster, ledger = table.cluster, table.ledger
    if not (files := format_1.old_tables(ledger)):
        return table
    if not ledger.parts:
        cluster.expect(sum(stat.size for file in files if (stat := file.stat())) // _OLD_ROW_BYTES)
        found = cluster.produce(partial(format_1.upgraded_rows, settings.ingest), files, SCORED)
        row = sql.struct(*SCORED.names)
        rows = found.groupBy("image_id").agg(
            sql.max_by(row, sql.struct("version", "model_id")).alias("row")
        )
        rows = cluster.keep(rows.select("row.*"), is_expected=False)
        base = format_1.base_of(files[0])  # That of a manifest or a container is its folder.
        is_same = base in (None, images) or (base == dirname(images) and "." in basename(images))
        ledger = table.commit(rows, rows.count(), images if is_same else base)[0]
    for file in files:
        file.delete()
    return LedgerTable(cluster, ledger, SCORED)
