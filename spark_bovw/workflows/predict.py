"""predict: label an archive with a saved model, opening only what is new or changed."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED, chunks, from_table, has_status
from spark_bovw.archive.listing import list_archive
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.randomness import digest
from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages.finding import check_length, find_entries, within_limit
from spark_bovw.stages.scoring import Scorer
from spark_bovw.store.census import census, check_rejections, tally
from spark_bovw.store.ledger import Ledger, record
from spark_bovw.store.models import FORMAT
from spark_bovw.store.predictions import mark_unfinished, write_predictions
from spark_bovw.store.stage_folders import Json


def predict(
    predictor: Predictor, images: Location, out: Location, settings: Settings, cluster: Cluster
) -> Json:
    """Write the predictions, and return their summary."""
    options = settings.ingest.model_copy(update={"label_field": ""})
    listing = list_archive(images, skip=out)
    scorer = Scorer(listing.base, options, predictor, settings.predict.top_k)
    relevant = options.plain("max_rejected_fraction", "limit", "label_from", "label_field")
    ledger = Ledger(out, digest(FORMAT, str(listing.base), relevant, scorer.top_k), listing.files)
    with cluster.stage("predict"):
        rows, added, scored = _bring_up_to_date(ledger, scorer, out, settings, cluster)
    ignored = has_status(rows, IGNORED)
    if ignored.all():
        raise InputError(f"{images} holds no images")
    # Ignored files go last, so that the predictions are a slice of the rows and not a copy.
    keys = pa.table({"ignored": ignored, "image_id": rows["image_id"]})
    rows = rows.take(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]))
    summary = {"format": FORMAT, "model_id": predictor.model_id, **census(rows)}
    summary |= {"scored": scored, "labels": tally(rows["label"])}
    write_predictions(out, rows.slice(0, (~ignored).sum()), summary)
    ledger.fold(rows, added)
    check_rejections(summary, options.max_rejected_fraction, out / "predictions")
    return summary


def _bring_up_to_date(
    ledger: Ledger, scorer: Scorer, out: Location, settings: Settings, cluster: Cluster
) -> tuple[pa.Table, list[str], int]:
    """A row for each entry, the names of the ledger's new tables, and how many images they hold."""
    options = scorer.options
    kept = ledger.current_rows(scorer.predictor.model_id, any_model=settings.predict.keep_earlier)
    files = ledger.files if options.limit else ledger.unfinished_files(kept)
    entries = ledger.with_sources(find_entries(cluster, scorer.base, files, options))
    entries = within_limit(entries, options.limit, settings.seed)
    check_length(entries, scorer.base, more=len(kept or ()))
    if kept is not None:
        ids = pa.array((entry.image_id for entry in from_table(entries)), pa.string())
        kept = kept.filter(pc.is_in(kept["image_id"], ids)) if options.limit else kept
        entries = entries.filter(pc.invert(pc.is_in(ids, kept["image_id"].combine_chunks())))
    if any(e.status != IGNORED and e.should_be_image for e in from_table(entries)):
        mark_unfinished(out)
    results = cluster.map_runs(partial(_commit, scorer, ledger.folder), chunks(entries))
    new = [table for _, table in results]
    scored = sum(int((~has_status(table, IGNORED)).sum()) for table in new)
    rows = pa.concat_tables(new if kept is None else [kept, *new])
    return rows, [name for name, _ in results], scored


def _commit(
    scorer: Scorer, ledger: Location, work: list[pa.Table]
) -> Iterator[tuple[str, pa.Table]]:
    return ((record(ledger, rows), rows) for rows in scorer(work))
