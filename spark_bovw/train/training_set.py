"""The record of its training images that a model keeps, so that no test counts them."""

import pyarrow.compute as pc

from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.training_set import TrainingSet
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.models import find_model, load_model
from spark_bovw.train.runs import INVENTORY, MODEL, RUN, FinishedRun


def training_set_of(inventory: Location, count: int) -> TrainingSet:
    """The `count` training images of the first repeat, whose model is the one that is saved."""
    batches = read_batches(inventory, ["hash", "split"])
    trained = (rows.filter(pc.field("split") == "train") for rows in batches)
    return TrainingSet.of((rows["hash"].drop_null().to_pylist() for rows in trained), count)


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
