"""evaluate --model: score any saved model on the labelled images that it did not train on."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import SCHEMA, is_tagged
from spark_bovw.archive.listing import Archive
from spark_bovw.common.alarms import review_metrics
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.common.records import from_json, to_json
from spark_bovw.common.types import Json
from spark_bovw.config.mistakes import suggestion
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, equals, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED, Census, census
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

_SCORED = schema_of(TESTED, VERDICT, SCHEMA, is_seen=bool)


@dataclass(frozen=True)
class Scored:
    """A model's answers for the labelled images of an archive."""

    predictor: Predictor
    images: Location
    unseen: Table
    """Rows of `_SCORED`, for the images that the model did not train on."""
    seen: int
    counts: Json
    """The counts of the archive's files, as `metrics.json` has them."""

    def figures(self, rows: Table) -> Json:
        """The figures of `metrics.json`, for some of the `unseen` rows."""
        column = "explode(true_labels)" if self.predictor.is_tagger else "true_label"
        sizes = rows.select(name=column).group_by("name", size="count(*)").rows()
        tally = _tally(dict(sorted(sizes)), self.predictor, self.images)
        tally.add(rows)
        return {"n_test": rows.count()} | tally.figures()


def evaluate_model(
    predictor: Predictor, images: Location, out: Location | None, settings: Settings, engine: Engine
) -> Json:
    """The metrics. Where the archive has its own split, only the held-out one is scored."""
    archive = Archive.at(images, out, our_names(out, "evaluation") if out else frozenset())
    if out:
        claim(out, "evaluation", images)
    metrics = engine.run(partial(_attempt, predictor, archive, out, settings, engine), out)
    review_metrics(metrics)
    replace(from_json(Census, metrics), flat=0).review()
    return metrics


def _attempt(
    predictor: Predictor, archive: Archive, out: Location | None, settings: Settings, engine: Engine
) -> Json:
    with engine.stage("evaluate"):
        scored = score(predictor, archive, settings, engine)
        require_unseen(scored)
        tested = scored.unseen
        metrics: Json = {"format": FORMAT, "engine": engine.name, "model_id": predictor.model_id}
        metrics |= scored.counts | {"seen_in_training": scored.seen} | scored.figures(tested)
        if out:
            write_table(tested, metrics["n_test"], out / TEST_PREDICTIONS, TESTED)
            (out / METRICS).write_json(metrics)
            shown = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
            write_evaluation(out, archive, metrics, _mistakes(tested, predictor), predictor, shown)
    return metrics


def score(predictor: Predictor, archive: Archive, settings: Settings, engine: Engine) -> Scored:
    options, images = settings.ingest, archive.location
    entries, _ = labels.of_archive(Listing(engine, archive, options))
    entries = with_tags(entries.cache()).cache()
    entries = within_limit(_held_out(entries, images, predictor), options.limit, settings.seed)
    if predictor.is_tagger:
        entries = entries.with_columns(true_label="first_tag", true_labels="labels")
    else:
        no_tags = engine.null(TESTED.field("labels").type)
        entries = entries.with_columns(true_label="label", true_labels=no_tags)
    work = backlog(entries)
    task = partial(from_images, predictor, 1, archive.base, options)
    rows = in_chunks(task, work.pending, work.chunks, _SCORED).cache()
    files = census(rows)
    files.require_few_rejections(options.max_rejected_fraction)
    counts = to_json(files)
    labelled = rows.where("true_label IS NOT NULL AND label IS NOT NULL")
    found = labelled.totals(count="count(*)", seen="count(if(is_seen, 1, NULL))")
    counts["unlabelled"] = counts["images"]["accepted"] - found.count
    if counts["unlabelled"]:
        log.warning("unlabelled images, left out: %s", f"{counts['unlabelled']:,}")
    if found.seen:
        log.info("images that the model trained on, left out: %s", f"{found.seen:,}")
    if not predictor.knows_training_images:
        log.warning(
            "the model %s is from an earlier release, and does not know which images it trained "
            "on. If %s has any of them, its figures are too high",
            predictor.model_id,
            images,
        )
    return Scored(predictor, images, labelled.where("NOT is_seen"), found.seen, counts)


def require_unseen(scored: Scored) -> None:
    if scored.seen and not scored.unseen.count():
        raise InputError(
            f"the model trained on all {scored.seen:,} labelled images of {scored.images}, so they "
            "cannot measure it; give labelled images that were kept out of its training"
        )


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
