"""Scoring a run's test images. The stage `evaluate` does this for every kind of model."""

from collections.abc import Iterator
from functools import partial

from spark_bovw.common.arrow import schema_of
from spark_bovw.engine import Table, write_table
from spark_bovw.index.encode import Encoded
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.figures import Figures
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.metrics import NearCopies, RunMetrics
from spark_bovw.train.models import load_model
from spark_bovw.train.near_copies import with_near_copy_marks
from spark_bovw.train.runs import TEST_PREDICTIONS, Earlier, model_folder
from spark_bovw.train.score_columns import TESTED
from spark_bovw.train.scoring import from_encodings
from spark_bovw.train.stage_records import Trained
from spark_bovw.train.trainer import Training

_SCORED = schema_of(TESTED, POINTER)
_WRITTEN = schema_of(TESTED, has_near_copy=bool)


def tested_repeats(
    training: Training, folder: Location, near_copies: Table | None = None
) -> Iterator[Table]:
    """Yield each repeat's scored test images. Those of the first are also written to `folder`."""
    images = training.images
    if not images.test_count():
        return
    for repeat in images.repeats:
        with training.stages.engine.scope():
            predictor = load_model(model_folder(training.stages.folder("train"), repeat))
            tests = images.rows_in("tests", repeat)
            tests = tests.with_columns(true_label="label", true_labels="labels")
            tested = score_tests(tests, images, predictor, training.index.store)
            if near_copies is not None:
                tested = with_near_copy_marks(tested, near_copies, repeat).cache()
            if repeat == 0:
                file = folder / TEST_PREDICTIONS
                write_table(
                    tested.conform(_WRITTEN), images.test_count(), file, _WRITTEN, is_public=True
                )
            yield tested


def score_tests(
    tests: Table, images: Inventory, predictor: Predictor, store: EncodingStore
) -> Table:
    task = partial(from_encodings, predictor, 1, store)
    tests = tests.select("image_id", "location", "true_label", "true_labels", *POINTER.names)
    return images.by_chunk(task, tests, _SCORED).cache()


def run_metrics(
    training: Training,
    earlier: Earlier | None,
    figures: Figures,
    near_copies: NearCopies | None = None,
) -> RunMetrics:
    """Put the figures together with what the earlier stages found."""
    ingested = training.images.ingested
    encoded = training.stages.manifest("encode", Encoded)
    trained = training.stages.manifest("train", Trained)
    was_encoded_before = earlier is not None and earlier.run.stages.encode == encoded
    return RunMetrics(
        engine=training.stages.engine.name,
        model_id=trained.repeats[0].model_id,
        figures=figures,
        near_copies=near_copies,
        census=ingested.census,
        unlabelled=ingested.unlabelled,
        duplicates=ingested.duplicates,
        label_changes=ingested.changes.label_changes,
        n_train=training.images.training_count(),
        solver=trained.solver,
        c=trained.repeats[0].c,
        strangers=trained.strangers,
        described=0 if was_encoded_before else encoded.described,
    )
