"""evaluate --model: score any saved model on any labelled archive."""

from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.census import check_rejections
from spark_bovw.archive.entries import OK, SCHEMA
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.tags import is_tagged
from spark_bovw.cluster import incremental, tables
from spark_bovw.cluster.census import census
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.listing import Listing
from spark_bovw.cluster.sampling import within_limit
from spark_bovw.cluster.tags import first_tag, tags_in
from spark_bovw.common.alarms import review_metrics
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Json
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.predictor import Predictor
from spark_bovw.report.page import write_evaluation
from spark_bovw.report.pictures import MISTAKES
from spark_bovw.stages import evaluate, labels, score
from spark_bovw.stages.splits import held_out_side
from spark_bovw.store.formats import FORMAT
from spark_bovw.store.ledger import VERDICT
from spark_bovw.store.ownership import claim, our_names
from spark_bovw.store.predictions import TESTED
from spark_bovw.store.runs import METRICS, TEST_PREDICTIONS

_SCORED = pa.unify_schemas([TESTED, VERDICT, SCHEMA])


def evaluate_model(
    predictor: Predictor,
    images: Location,
    out: Location | None,
    settings: Settings,
    cluster: Cluster,
) -> Json:
    """The metrics. Where the archive has its own split, only the held-out side is scored."""
    archive = Archive.at(images, out, our_names(out, "evaluation") if out else frozenset())
    if out:
        claim(out, "evaluation", images)
    options = settings.ingest
    with cluster.stage("evaluate"):
        entries = cluster.keep(labels.of_archive(Listing(cluster, archive, options))[0])
        entries = within_limit(_held_out(entries, images, predictor), options.limit, settings.seed)
        entries = cluster.keep(_with_truth(entries, predictor))
        chunks = entries.agg(tables.chunks_of_work()).collect()[0][0]
        task = partial(score.from_images, predictor, 1, archive.base, options)
        rows = cluster.keep(incremental.in_chunks(cluster, task, entries, chunks, _SCORED))
        counts = census(rows, sizes=sql.when(sql.col("status") == OK, sql.col("true_label")))
        check_rejections(counts, options.max_rejected_fraction)
        tested, count = rows.dropna(subset=["true_label", "label"]), sum(counts["sizes"].values())
        if unlabelled := counts["images"]["accepted"] - count:
            log.warning("unlabelled images, left out: %s", f"{unlabelled:,}")
        sizes = counts.pop("sizes")
        if predictor.is_tagger:
            sizes = census(
                tested.withColumn("tag", sql.explode("true_labels")), tags=sql.col("tag")
            )["tags"]
        tally = evaluate.Tally(
            predictor.classes, _unknown(sizes, predictor, images), predictor.is_tagger
        )
        tally.add(cluster, tested)
        metrics = {"format": FORMAT, "model_id": predictor.model_id, "n_test": count, **counts}
        metrics |= {"unlabelled": unlabelled} | tally.figures()
        if out:
            tables.write(cluster, tested, count, out / TEST_PREDICTIONS, TESTED)
            (out / METRICS).write_json(metrics)
            wrong = tested.where("label != true_label" if not predictor.is_tagger else "false")
            surest = wrong.orderBy(sql.desc("probability"), "image_id").limit(MISTAKES)
            shown = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
            write_evaluation(out, archive, metrics, tables.collect(surest, _SCORED), shown)
    review_metrics(metrics)
    return metrics


def _with_truth(entries: DataFrame, predictor: Predictor) -> DataFrame:
    if not predictor.is_tagger:
        none = sql.lit(None).cast("array<string>")
        return entries.withColumns({"true_label": sql.col("label"), "true_labels": none})
    first = first_tag(tags_in("label"))
    return entries.withColumns({"true_label": first, "true_labels": tags_in("label")})


def _held_out(entries: DataFrame, images: Location, predictor: Predictor) -> DataFrame:
    labelled = entries.where(sql.col("label").isNotNull() & (sql.col("status") == OK))
    each = labelled.select("split", "label", sql.explode_outer(tags_in("label")).alias("tag"))
    found = each.agg(sql.collect_set("split"), sql.count_distinct("tag"), sql.min("label"))
    splits, classes, first = found.collect()[0]
    if is_tagged(first) and not predictor.is_tagger:
        raise InputError(f"{images} gives an image several labels, and the model gives one")
    if not classes:
        raise InputError(f"no image in {images} has a label to compare with")
    if classes > 2 * MAX_CLASSES:
        raise InputError(
            f"{images} has {classes:,} classes, and a model has at most {MAX_CLASSES:,}"
        )
    if (side := held_out_side(set(splits))) not in splits:
        return entries
    log.info("evaluate: the archive has its own split, so only its %s images are scored", side)
    return entries.where(sql.col("split") == side)


def _unknown(sizes: dict[str, int], predictor: Predictor, images: Location) -> list[str]:
    if sizes.keys().isdisjoint(predictor.classes):
        raise InputError(
            f"{images} has none of the model's classes: it has {sorted(sizes)[:5]}, "
            f"and the model has {list(predictor.classes[:5])}"
        )
    unknown = sorted(sizes.keys() - predictor.classes)
    for label in unknown[:10]:
        hint = suggestion(label, predictor.classes)
        fate = "is left out" if predictor.is_tagger else "counts as a class, all wrong"
        log.warning("unknown label %r %s (%d)%s", label, fate, sizes[label], hint)
    return unknown
