"""evaluate: score each repeat's test images, and compare with an earlier model on unseen ones."""

from collections.abc import Iterator
from functools import partial

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.records import to_json
from spark_bovw.common.types import Json
from spark_bovw.engine import Stages, Table, read_table, write_table
from spark_bovw.index.encode import Encoded
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.learning.metrics import accuracies
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import FORMAT, Location
from spark_bovw.train import compare
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_sample import Training
from spark_bovw.train.models import load_model
from spark_bovw.train.near_copies import find_near_copies, marked
from spark_bovw.train.runs import METRICS, TEST_PREDICTIONS, Earlier, model_folder
from spark_bovw.train.scoring import TESTED, from_encodings
from spark_bovw.train.stage_records import Evaluated, Trained, Weighed
from spark_bovw.train.tallies import FlawTally, SplitTally, confusion

_UNTIDY = (
    *("images", "reasons", "flat", "unlabelled", "duplicates", "label_changes"),
    *("masks", "videos", "raw_twins", "more_frames"),
)
_SCORED = schema_of(TESTED, POINTER)
_WRITTEN = schema_of(TESTED, has_near_copy=bool)
_SPLITS = schema_of("image_id", "hash", "split")


def run(training: Training, stages: Stages, earlier: Earlier | None, folder: Location) -> Evaluated:
    """Write `metrics.json` and the test predictions."""
    images = training.images
    saved = stages.manifest("train", Trained).repeats[0]
    weights = stages.manifest("weights", Weighed).repeats[0].weights
    copies = find_near_copies(images, training.stored) if images.test_count() else None
    is_drawn = bool(images.ingested.split.is_drawn)
    is_our_protocol = is_drawn and training.settings.split.train_per_class is None
    tally = SplitTally(images.classes, images.untrained, images.has_tags, is_our_protocol)
    against = None
    for repeat, tested in _tested(images, training.stored.store, stages, folder, copies):
        tally.add(tested)
        if repeat == 0 and earlier and not images.has_tags:
            against = _against(tally.counted(tested), training, earlier, saved.model_id)
    figures = tally.figures() | {"weights": weights, "earlier": against}
    (folder / METRICS).write_json(_facts(images, stages, earlier) | figures)
    assert saved.c
    return Evaluated(comparison=compare.run(training, weights, saved.c, earlier, folder))


def of_flaws(
    images: Inventory,
    store: EncodingStore,
    stages: Stages,
    earlier: Earlier | None,
    folder: Location,
) -> Evaluated:
    """As `run`, for a flaw model."""
    tally = FlawTally(images.classes[0])
    for _, tested in _tested(images, store, stages, folder):
        tally.add(tested)
    (folder / METRICS).write_json(_facts(images, stages, earlier) | tally.figures())
    return Evaluated()


def _tested(
    images: Inventory,
    store: EncodingStore,
    stages: Stages,
    folder: Location,
    near_copies: Table | None = None,
) -> Iterator[tuple[int, Table]]:
    """Yield each repeat's scored test images. Those of the first repeat are also written out."""
    for repeat in images.repeats if images.test_count() else ():
        with stages.engine.scope():
            predictor = load_model(model_folder(stages.folder("train"), repeat))
            tests = images.rows_in("tests", repeat)
            tests = tests.with_columns(true_label="label", true_labels="labels")
            tested = _scored(tests, images, predictor, store)
            if near_copies is not None:
                tested = marked(tested, near_copies, repeat).cache()
            if repeat == 0:
                file = folder / TEST_PREDICTIONS
                write_table(tested.conform(_WRITTEN), images.test_count(), file, _WRITTEN)
            yield repeat, tested


def _facts(images: Inventory, stages: Stages, earlier: Earlier | None) -> Json:
    encoded = stages.manifest("encode", Encoded)
    trained = stages.manifest("train", Trained)
    saved = trained.repeats[0]
    is_as_before = earlier and earlier.run.stages.encode == encoded
    facts: Json = {"format": FORMAT, "engine": stages.engine.name, "model_id": saved.model_id}
    facts |= {"n_train": images.training_count(), "n_test": images.test_count()}
    facts |= {"solver": trained.solver, "c": saved.c, "strangers": trained.strangers}
    facts["described"] = 0 if is_as_before else encoded.described
    ingested = to_json(images.ingested)
    return facts | {key: ingested[key] for key in _UNTIDY}


def _scored(tests: Table, images: Inventory, predictor: Predictor, store: EncodingStore) -> Table:
    task = partial(from_encodings, predictor, 1, store)
    tests = tests.select("image_id", "location", "true_label", "true_labels", *POINTER.names)
    return images.by_chunk(task, tests, _SCORED).cache()


def _against(tested: Table, training: Training, earlier: Earlier, model_id: str) -> Json | None:
    """Compare with the earlier model, on the test images that it was not trained on.

    Return None if there are none, or if it is the same model, is a tagger, or needs channels
    that the index lacks.
    """
    rival = load_model(earlier.model)
    store = training.stored.store_for(rival.codebooks, rival.channels)
    if store is None or rival.is_tagger or rival.model_id == model_id:
        return None
    inventory = read_table(tested.engine, earlier.inventory, _SPLITS).cache()
    fair = tested.join(inventory.where("split = 'train'"), "hash", how="anti").cache()
    unscored, known = fair, []
    for stage in (each for each in earlier.stages("evaluate") if (each / TEST_PREDICTIONS).stat()):
        then = read_table(tested.engine, stage / TEST_PREDICTIONS, schema_of("image_id", "label"))
        then = then.join(inventory, "image_id").group_by("hash", was="min(label)").cache()
        unscored, known = fair.join(then, "hash", how="anti"), [fair.join(then, "hash")]
    scored = _scored(unscored, training.images, rival, store).select("image_id", was="label")
    then = scored.union(*known)
    outcomes = fair.join(then, "image_id").group_by("true_label", "was", "label", n="count(*)")
    found = outcomes.rows()
    if not found:
        return None
    classes = sorted({name for row in found for name in row[:3]})

    def figures(column: int) -> Json:
        summary = accuracies([confusion([(row[0], row[column], row[3]) for row in found], classes)])
        return {k: value for k, value in summary.items() if value is not None and k != "repeats"}

    return {
        "model_id": rival.model_id,
        "n_test": sum(row[3] for row in found),
        "before": figures(1),
        "after": figures(2),
        "mended": sum(n for truth, was, now, n in found if was != truth == now),
        "broken": sum(n for truth, was, now, n in found if was == truth != now),
    }
