"""The record of its training images that a model keeps, so that no test counts them."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.training_set import TrainingSet, UsualImages
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.inventory import FOR_THE_INDEX
from spark_bovw.train.models import find_model, load_model
from spark_bovw.train.runs import INVENTORY, MODEL, RUN, FinishedRun

if TYPE_CHECKING:
    from spark_bovw.train.trainer import Training

_SIZES = schema_of(width=int, height=int)
_USUAL_SHARE = 0.9


def training_set_of(inventory: Location, count: int) -> TrainingSet:
    """The `count` training images of the first repeat, whose model is the one that is saved."""
    batches = read_batches(inventory, ["hash", "split"])
    trained = (rows.filter(pc.field("split") == "train") for rows in batches)
    return TrainingSet.of((rows["hash"].drop_null().to_pylist() for rows in trained), count)


def with_training_images(predictor: Predictor, training: "Training") -> Predictor:
    """Record which images a run's model trained on, and how large they were."""
    images = training.images
    trained = training_set_of(images.table, images.training_count())
    sides: Counter[int] = Counter()
    for rows in read_batches(images.table.parent / FOR_THE_INDEX, ["hash", "width", "height"]):
        measured = padded(rows, _SIZES).drop_null()
        own = measured.filter(trained.holds(measured["hash"].to_pylist()))
        sides.update(pc.max_element_wise(own["width"], own["height"]).to_pylist())
    if not sides:  # The rows came from an index that noted no sizes.
        return predictor.trained_on(trained)
    lengths = sorted(sides)
    shorter = np.cumsum([sides[length] for length in lengths])
    side = lengths[np.searchsorted(shorter, _USUAL_SHARE * shorter[-1])]
    usual = UsualImages(side=side, cutting=training.settings.ingest.cutting)
    return predictor.trained_on(trained, usual)


def load_to_test(location: Location) -> Predictor:
    """Load a model. One from an earlier release learns its training images from its run."""
    folder = find_model(location)
    predictor = load_model(folder)
    out = folder.parent
    is_in_run = folder.name == MODEL and (out / RUN).stat() and (out / INVENTORY).stat()
    if predictor.training_set or not is_in_run:
        return predictor
    return predictor.trained_on(
        training_set_of(out / INVENTORY, FinishedRun.read(out).metrics.n_train)
    )
