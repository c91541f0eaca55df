"""evaluate --model: score any saved model on any labelled archive."""

from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import SCHEMA, is_tagged
from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import review_metrics
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.types import Json
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, equals, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED, census, check_rejections
from spark_bovw.index.incremental import backlog, in_chunks
from spark_bovw.index.listing import Listing
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.verdicts import VERDICT
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train import labels
from spark_bovw.train.report.page import write_evaluation
from spark_bovw.train.report.pictures import FLAW_MAPS, MISTAKES
from spark_bovw.train.runs import METRICS, TEST_PREDICTIONS
from spark_bovw.train.scoring import TESTED, from_images
from spark_bovw.train.splits import held_out_split
from spark_bovw.train.tags import with_tags
from spark_bovw.train.tallies import FlawTally, Tally

_SCORED = schema_of(TESTED, VERDICT, SCHEMA)


def evaluate_model(
    predictor: Predictor, images: Location, out: Location | None, settings: Settings, engine: Engine
) -> Json:
    """The metrics. Where the archive has its own split, only the held-out one is scored."""
    archive = Archive.at(images, out, our_names(out, "evaluation") if out else frozenset())
    if out:
        claim(out, "evaluation", images)
    attempt = partial(_attempt, predictor, archive, out, settings, engine)
    review_metrics(metrics := engine.run(attempt, out))
    return metrics


def _attempt(
    predictor: Predictor, archive: Archive, out: Location | None, settings: Settings, engine: Engine
) -> Json:
    options, images = settings.ingest, archive.location
    with engine.stage("evaluate"):
        entries = with_tags(labels.of_archive(Listing(engine, archive, options))[0].cache()).cache()
        entries = within_limit(_held_out(entries, images, predictor), options.limit, settings.seed)
        true_labels = "labels" if predictor.is_tagger else engine.null(TESTED.field("labels").type)
        true_label = "first_tag" if predictor.is_tagger else "label"
        work = backlog(entries.with_columns(true_label=true_label, true_labels=true_labels))
        task = partial(from_images, predictor, 1, archive.base, options)
        rows = in_chunks(task, work.pending, work.chunks, _SCORED).cache()
        counts = census(rows, sizes=f"if({IS_ACCEPTED}, true_label, NULL)")
        check_rejections(counts, options.max_rejected_fraction)
        tested = rows.where("true_label IS NOT NULL AND label IS NOT NULL")
        count = sum(counts["sizes"].values())
        if unlabelled := counts["images"]["accepted"] - count:
            log.warning("unlabelled images, left out: %s", f"{unlabelled:,}")
        sizes = counts.pop("sizes")
        if predictor.is_tagger:
            sizes = census(tested.with_columns(tag="explode(true_labels)"), tags="tag")["tags"]
        tally = _tally(sizes, predictor, images)
        tally.add(tested)
        metrics = {"format": FORMAT, "engine": engine.name, "model_id": predictor.model_id}
        metrics |= {"n_test": count, **counts, "unlabelled": unlabelled} | tally.figures()
        if out:
            write_table(tested, count, out / TEST_PREDICTIONS, TESTED)
            (out / METRICS).write_json(metrics)
            shown = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
            write_evaluation(out, archive, metrics, _mistakes(tested, predictor), predictor, shown)
    return metrics


def _held_out(entries: Table, images: Location, predictor: Predictor) -> Table:
    labelled = entries.where(f"label IS NOT NULL AND {IS_ACCEPTED}")
    firsts = dict(labelled.group_by("split", first="min(label)").rows())
    classes = labelled.select(tag="explode(labels)").distinct().count()
    splits, first = firsts.keys(), min(firsts.values(), default=None)
    if is_tagged(first) and not predictor.is_tagger:
        raise InputError(f"{images} gives an image several labels, and the model gives one")
    if not classes:
        raise InputError(f"no image in {images} has a label to compare with")
    if classes > 2 * MAX_CLASSES:
        raise InputError(
            f"{images} has {classes:,} classes, and a model has at most {MAX_CLASSES:,}"
        )
    if (split := held_out_split(set(splits))) not in splits:
        return entries
    log.info("evaluate: the archive has its own split, so only its %s images are scored", split)
    return entries.where(equals("split", split))


def _mistakes(tested: Table, predictor: Predictor) -> pa.Table:
    def surest(condition: str, count: int) -> pa.Table:
        return tested.where(condition).top(count, "probability DESC", "image_id").collect(_SCORED)

    if not predictor.finds_flaws:
        return surest("false" if predictor.is_tagger else "label != true_label", MISTAKES)
    passed, is_good = (equals(name, predictor.classes[0]) for name in ("label", "true_label"))
    kinds = f"{passed} AND NOT {is_good}", f"{is_good} AND NOT {passed}"
    return pa.concat_tables(surest(kind, FLAW_MAPS) for kind in kinds)


def _tally(sizes: dict[str, int], predictor: Predictor, images: Location) -> Tally:
    if predictor.finds_flaws and predictor.classes[0] not in sizes:
        raise InputError(
            f"{images} has no class {predictor.classes[0]!r}, so all of {sorted(sizes)[:5]} would "
            "count as defects; give its good images that label"
        )
    if sizes.keys().isdisjoint(predictor.classes):
        raise InputError(
            f"{images} has none of the model's classes: it has {sorted(sizes)[:5]}, "
            f"and the model has {list(predictor.classes[:5])}"
        )
    if predictor.finds_flaws:
        return FlawTally(predictor.classes[0])
    unknown = sorted(sizes.keys() - predictor.classes)
    for label in unknown[:10]:
        hint = suggestion(label, predictor.classes)
        fate = "is left out" if predictor.is_tagger else "counts as a class, all wrong"
        log.warning("unknown label %r %s (%d)%s", label, fate, sizes[label], hint)
    return Tally(predictor.classes, unknown, predictor.is_tagger)
