"""train, for a flaw model: the threshold that the good images give."""

from functools import partial

from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.engine import Table
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.sampling import seeded_sample
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES
from spark_bovw.learning.encoders.distances import HELD_OUT
from spark_bovw.learning.flaws.normality import FLAWED, SUSPECT, Normality
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.storage.location import Location
from spark_bovw.train.models import save_model
from spark_bovw.train.runs import model_folder
from spark_bovw.train.stage_records import RepeatModel, Trained
from spark_bovw.train.suspects import MOST_SUSPECTS, Suspect, write_suspects
from spark_bovw.train.trainer import Training
from spark_bovw.train.training_set import with_training_images

_SCORED = schema_of("location", score=float)


def fit_model(training: Training, folder: Location) -> Trained:
    images = training.images
    index = training.index
    settings = training.settings
    (good,) = images.classes
    rows = images.rows_in("trains").select("image_id", "location", *POINTER.names)
    some = seeded_sample(rows, EVIDENCE_IMAGES, settings.seed).collect(POINTER)
    normality = Normality.fit(settings, index.store.read(some, settings.channels))
    predictor = FlawPredictor.fit(index.codebooks, good, normality, settings.decision)
    save_model(with_training_images(predictor, training), model_folder(folder, 0))
    return Trained(
        solver=None,
        repeats=[RepeatModel(predictor.model_id, c=None)],
        suspects=write_suspects(_suspects(training, predictor, rows), folder, training.out),
        shortfalls=predictor.shortfalls,
    )


def _suspects(training: Training, predictor: FlawPredictor, rows: Table) -> list[Suspect]:
    """The training images that look like defects, the oddest first."""
    task = partial(_held_out_scores, predictor, training.index.store)
    odd = training.images.by_chunk(task, rows, _SCORED).where(f"score > {SUSPECT}")
    oddest = odd.top(MOST_SUSPECTS, "score DESC", "location").rows()
    return [Suspect(row.location, predictor.usual_label, FLAWED) for row in oddest]


def _held_out_scores(predictor: FlawPredictor, store: EncodingStore, chunks: Batches) -> Batches:
    for chunk in chunks:
        scores = predictor.normality.scored(store.read(chunk, predictor.channels), HELD_OUT)
        yield with_columns(chunk, score=scores)
