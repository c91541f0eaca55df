"""evaluate --model: score any saved model on any labelled archive."""

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import OK, chunks, has_status
from spark_bovw.archive.listing import list_archive
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.metrics import summarise
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages.finding import find_labelled_entries, within_limit
from spark_bovw.stages.scoring import Scorer
from spark_bovw.store.census import census, check_rejections, tally
from spark_bovw.store.models import FORMAT
from spark_bovw.store.roles import held_out_side
from spark_bovw.store.runs import METRICS, TEST_PREDICTIONS
from spark_bovw.store.stage_folders import Json


def assess(
    predictor: Predictor,
    images: Location,
    out: Location | None,
    settings: Settings,
    cluster: Cluster,
) -> Json:
    """The metrics. Where the archive has its own split, only the held-out side is scored."""
    if out and (out / "stages").stat():
        raise InputError(f"{out} holds a run, whose metrics would be lost; choose another --out")
    options, listing = settings.ingest, list_archive(images, skip=out)
    with cluster.stage("evaluate"):
        entries = _held_out(find_labelled_entries(cluster, listing, options))
        if entries["label"].null_count == len(entries):
            raise InputError(f"no image in {images} has a label to compare with")
        entries = within_limit(entries, options.limit, settings.seed)
        work = chunks(entries.append_column("true_label", entries["label"]))
        rows = pa.concat_tables(cluster.map_runs(Scorer(listing.base, options, predictor, 1), work))
    counts, accepted = census(rows), rows.filter(has_status(rows, OK))
    check_rejections(counts, options.max_rejected_fraction)
    tested = accepted.filter(accepted["true_label"].is_valid())
    labels = set(tested["true_label"].unique().to_pylist())
    if labels.isdisjoint(predictor.classes):
        raise InputError(
            f"{images} has none of the model's classes: it has {sorted(labels)[:5]}, "
            f"and the model has {list(predictor.classes[:5])}"
        )
    unknown, sizes = sorted(labels - set(predictor.classes)), tally(tested["true_label"])
    for label in unknown[:10]:
        hint = suggestion(label, predictor.classes)
        log.warning(
            "unknown label %r counts as a class, all wrong (%d)%s", label, sizes[label], hint
        )
    if unlabelled := len(accepted) - len(tested):
        log.warning("unlabelled images, left out: %s", f"{unlabelled:,}")
    classes = [*predictor.classes, *unknown]
    truth, predicted = (
        pc.index_in(tested[c], pa.array(classes)).to_numpy() for c in ("true_label", "label")
    )
    metrics = {"format": FORMAT, "model_id": predictor.model_id, "n_test": len(tested), **counts}
    metrics["unlabelled"] = unlabelled
    metrics |= summarise(classes, [(truth, predicted)])
    if out:
        columns = ["image_id", "location", "true_label", "label", "score", "probability"]
        (out / TEST_PREDICTIONS).write_table(tested.select(columns).sort_by("image_id"))
        (out / METRICS).write_json(metrics)
    return metrics


def _held_out(entries: pa.Table) -> pa.Table:
    labelled = entries["label"].is_valid().to_numpy() & has_status(entries, OK)
    splits = set(entries["split"].filter(labelled).unique().to_pylist())
    if (side := held_out_side(splits)) not in splits:
        return entries
    log.info("evaluate: the archive has its own split, so only its %s images are scored", side)
    return entries.filter(pc.field("split") == side)
