"""evaluate --model: score any saved model on the labelled images that it did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from spark_bovw.archive.entries import SCHEMA, is_tagged
from spark_bovw.archive.listing import Archive
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, count_of, equals, write_table
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED, Census, census
from spark_bovw.index.incremental import backlog, in_chunks
from spark_bovw.index.listing import Listing
from spark_bovw.index.sampling import within_limit
from spark_bovw.index.verdicts import VERDICT
from spark_bovw.labels.known import Labels
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.figures import Figures
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import claim, our_names
from spark_bovw.train.assessments import assessment_of
from spark_bovw.train.metrics import EvaluationMetrics
from spark_bovw.train.report.page import write_page
from spark_bovw.train.report.pictures import ImageFiles
from spark_bovw.train.runs import METRICS, TEST_PREDICTIONS
from spark_bovw.train.score_columns import TESTED
from spark_bovw.train.scoring import cut_as_in_training, from_images
from spark_bovw.train.splits import held_out_split
from spark_bovw.train.tags import with_tags
from spark_bovw.train.votes import SourceAccuracy, source_accuracy

_SCORED = schema_of(TESTED, VERDICT, SCHEMA, is_seen=bool)


@dataclass(frozen=True, kw_only=True)
class ScoredArchive:
    """A model's answers for the labelled images of an archive."""

    predictor: Predictor
    images: Location
    unseen: Table
    """Rows of `_SCORED`, for the images that the model did not train on."""
    seen: int
    census: Census
    unlabelled: int
    is_cut: bool
    """Whether its files were cut into parts."""

    def figures(self, rows: Table) -> Figures:
        """The figures for some of the `unseen` rows."""
        assessment = assessment_of(self.predictor)
        sizes = rows.select(name=assessment.true_labels).group_by("name", size="count(*)").rows()
        tally = assessment.tally({row.name: row.size for row in sizes}, self.images)
        tally.add(rows)
        return tally.figures()

    def by_source(self) -> SourceAccuracy | None:
        if (
            not self.is_cut
            or self.predictor.is_tagger
            or self.predictor.codebooks.recipe.finds_flaws
        ):
            return None
        return source_accuracy(self.unseen)

    def entries(self, image_ids: Sequence[str]) -> pa.Table:
        wanted = self.unseen.engine.table(pa.table({"image_id": image_ids}))
        return self.unseen.join(wanted, "image_id", how="semi").collect(_SCORED)


def evaluate_model(
    predictor: Predictor, images: Location, out: Location | None, settings: Settings, engine: Engine
) -> EvaluationMetrics:
    """Where the archive has its own split, only the held-out one is scored."""
    archive = Archive.at(images, out, our_names(out, "evaluation") if out else frozenset())
    if out:
        claim(out, "evaluation", images)
    metrics = engine.run(partial(_attempt, predictor, archive, out, settings, engine), out)
    metrics.warn_of_one_class()
    metrics.census.review()
    return metrics


def _attempt(
    predictor: Predictor, archive: Archive, out: Location | None, settings: Settings, engine: Engine
) -> EvaluationMetrics:
    with engine.stage("evaluate"):
        scored = score(predictor, archive, settings, engine)
        require_unseen(scored)
        metrics = EvaluationMetrics(
            engine=engine.name,
            model_id=predictor.model_id,
            figures=scored.figures(scored.unseen),
            census=scored.census,
            unlabelled=scored.unlabelled,
            seen_in_training=scored.seen,
            by_source=scored.by_source(),
        )
        if out:
            file = out / TEST_PREDICTIONS
            write_table(scored.unseen, metrics.figures.n_test, file, TESTED, is_public=True)
            (out / METRICS).write_json(metrics.to_json())
            shown = settings.model_copy(update={"image": predictor.codebooks.recipe.image})
            files = ImageFiles(str(archive.location), archive.base, shown, scored.entries)
            write_page(out, assessment_of(predictor), metrics, files)
    return metrics


def score(
    predictor: Predictor, archive: Archive, settings: Settings, engine: Engine
) -> ScoredArchive:
    options = cut_as_in_training(settings.ingest, predictor)
    labels = Labels(engine=engine, archive=archive, options=options)
    entries = labels.of_archive(Listing(engine, archive, options)).entries
    entries = with_tags(entries.cache()).cache()
    entries = _held_out(entries, archive.location, predictor)
    entries = within_limit(entries, options.limit, settings.seed)
    work = backlog(assessment_of(predictor).with_truth(entries))
    task = partial(from_images, predictor, 1, archive.base, options)
    rows = in_chunks(task, work.pending, work.chunks, _SCORED).cache()
    files = census(rows)
    files.require_few_rejections(options.max_rejected_fraction)

    labelled = rows.where("true_label IS NOT NULL AND label IS NOT NULL")
    found = labelled.totals(images="count(*)", seen=count_of("is_seen"))
    unlabelled = files.images.accepted - found.images
    if unlabelled:
        log.warning("unlabelled images, left out: %s", f"{unlabelled:,}")
    if found.seen:
        log.info("images that the model trained on, left out: %s", f"{found.seen:,}")
    if not predictor.knows_training_images:
        log.warning(
            "the model %s is from an earlier release, and does not know which images it trained "
            "on. If %s has any of them, its figures are too high",
            predictor.model_id,
            archive.location,
        )
    return ScoredArchive(
        predictor=predictor,
        images=archive.location,
        unseen=labelled.where("NOT is_seen"),
        seen=found.seen,
        census=files,
        unlabelled=unlabelled,
        is_cut=bool(options.cutting),
    )


def require_unseen(scored: ScoredArchive) -> None:
    if scored.seen and not scored.unseen.count():
        raise InputError(
            f"the model trained on all {scored.seen:,} labelled images of {scored.images}, so they "
            "cannot measure it; give labelled images that were kept out of its training"
        )


def _held_out(entries: Table, images: Location, predictor: Predictor) -> Table:
    labelled = entries.where(f"label IS NOT NULL AND {IS_ACCEPTED}")
    by_split = labelled.group_by("split", first="min(label)").rows()
    classes = labelled.select(tag="explode(labels)").distinct().count()
    splits = {row.split for row in by_split}
    first_label = min((row.first for row in by_split), default=None)
    if is_tagged(first_label) and not predictor.is_tagger:
        raise InputError(f"{images} gives an image several labels, and the model gives one")
    if not classes:
        raise InputError(f"no image in {images} has a label to compare with")
    if classes > 2 * MAX_CLASSES:
        raise InputError(
            f"{images} has {classes:,} classes, and a model has at most {MAX_CLASSES:,}"
        )
    split = held_out_split(splits)
    if split not in splits:
        return entries
    log.info("evaluate: the archive has its own split, so only its %s images are scored", split)
    return entries.where(equals("split", split))
