"""A flaw model's own steps: which images are good, and the threshold that they give."""

from dataclasses import replace
from functools import partial

from spark_bovw.archive.entries import is_tagged
from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, equals, literal
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.sampling import seeded_sample
from spark_bovw.learning.classifiers.classifier import MAX_CLASSES
from spark_bovw.learning.decisions.normality import FLAWED, GOOD, SUSPECT, Normality
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES
from spark_bovw.learning.encoders.distances import HELD_OUT
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train import splits, suspects
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.models import save_model
from spark_bovw.train.runs import SUSPECT_COLUMNS, SUSPECTS, model_folder
from spark_bovw.train.stage_records import RepeatModel, Trained
from spark_bovw.train.training_set import training_set_of

_SCORED = schema_of("location", score=float)


def with_splits(rows: Table, settings: Settings, history: splits.History) -> splits.SplitRows:
    """As `splits.with_splits`. Only good images are split, and every defect is a test image."""
    rows, normal = _with_good_class(rows, settings.decision.normal, history.overlaid)
    is_defect = f"{IS_ACCEPTED} AND label IS NOT NULL AND NOT {equals('label', normal)}"
    defects = rows.where(is_defect).select("hash", is_apart="true").distinct()
    rows = rows.join(defects, "hash", how="left")  # A defect's copy is not trained on either.
    rows = rows.with_columns(apart=f"if(is_apart AND {IS_ACCEPTED}, label, NULL)")
    rows = rows.with_columns(label="if(apart IS NULL, label, NULL)").cache()
    apart = rows.totals(count="count(apart)").count
    good = splits.with_splits(rows, settings.split, settings.seed, history, fewest_classes=1)
    rows = good.rows.with_columns(
        label="coalesce(apart, label)",
        split="if(apart IS NULL, split, 'test')",
        tests="if(apart IS NULL, tests, CAST(1 AS bigint))",
    )
    counts = replace(good.counts, tests=[good.counts.tests[0] + apart])
    return splits.SplitRows(rows, counts, good.labelled + apart)


def _with_good_class(rows: Table, stated: str | None, overlaid: Table | None) -> tuple[Table, str]:
    """Return the rows and the good class's name. Unlabelled images may be labelled as good."""
    labelled = rows.where(f"{IS_ACCEPTED} AND label IS NOT NULL")
    found = labelled.group_by("label", trains="max(split = 'train')").top(MAX_CLASSES + 1, "label")
    trains = {row.label: row.trains for row in found.rows()}
    if len(trains) > MAX_CLASSES or any(map(is_tagged, trains)):
        raise InputError(f"a flaw model takes one label an image, of at most {MAX_CLASSES:,} kinds")
    classes, unlabelled = [*trains], rows.where(f"{IS_ACCEPTED} AND label IS NULL").count()
    trained = [name for name in classes if trains[name]]
    only = next((some[0] for some in (trained, classes * (not unlabelled)) if len(some) == 1), GOOD)
    if (normal := only if stated is None else stated) == FLAWED:
        raise InputError(f"the good images' class cannot be named {FLAWED!r}; rename it")
    filed = labelled if overlaid is None else labelled.join(overlaid, "image_id", how="anti")
    if unlabelled and not filed.count():
        log.info("ingest: the %s images with no label are taken as good", f"{unlabelled:,}")
        label = f"coalesce(label, if({IS_ACCEPTED}, {literal(normal)}, NULL))"
        return rows.with_columns(label=label), normal
    if normal not in classes:
        raise InputError(
            f"no class is named {normal!r}. Name the good one of {classes[:20]} with --set "
            "decision.normal=CLASS; or, if all images are good, --set ingest.label_from=no_folder"
        )
    log.info("ingest: the good images are those of the class %r", normal)
    return rows, normal


def fit_model(images: Inventory, index: Snapshot, out: Location, folder: Location) -> Trained:
    settings, (normal,) = index.settings, images.classes
    rows = images.rows_in("trains").select("image_id", "location", *POINTER.names)
    some = seeded_sample(rows, EVIDENCE_IMAGES, settings.seed).collect(POINTER)
    normality = Normality.fit(index.store.read(some, settings.channels))
    predictor = Predictor.for_flaws(index.codebooks, normal, normality, settings.decision)
    predictor = predictor.trained_on(training_set_of(images.table, images.training_count()))
    save_model(predictor, model_folder(folder, 0))
    scored = images.by_chunk(partial(_held_out, predictor, index.store), rows, _SCORED)
    worst = scored.where(f"score > {SUSPECT}").top(suspects.MOST, "score DESC", "location").rows()
    (folder / SUSPECTS).write(
        data := as_csv(SUSPECT_COLUMNS, ((row.location, normal, FLAWED) for row in worst), out)
    )
    assert predictor.rule
    return Trained(
        solver=None,
        repeats=[RepeatModel(predictor.model_id, c=None)],
        suspects=content_hash(data),
        shortfalls=list(predictor.rule.shortfalls),
    )


def _held_out(predictor: Predictor, store: EncodingStore, chunks: Batches) -> Batches:
    assert predictor.normality
    for chunk in chunks:
        scores = predictor.normality.scored(store.read(chunk, predictor.channels), HELD_OUT)
        yield with_columns(chunk, score=scores)
