"""Using the unlabelled images of `--index` to estimate how many images fit no class."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from spark_bovw.common.arrow import distinct
from spark_bovw.index.encodings import POINTER
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Share, segments_of, shares
from spark_bovw.learning.classifiers.predictors import SvmPredictor
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.learning.decisions.strangers import FEWEST_IMAGES, SAMPLE_IMAGES, Strangers
from spark_bovw.train.trainer import Training


def with_strangers(predictor: SvmPredictor, training: Training, index: Snapshot) -> SvmPredictor:
    """Add a `Strangers` estimate, from a sample of unlabelled images and so of no test image."""
    novelty = predictor.novelty
    store = index.store_for(predictor.codebooks, predictor.channels)
    knows_strangers = predictor.is_tagger or OTHER in predictor.classes
    has_unlabelled = training.images.ingested.unlabelled >= FEWEST_IMAGES
    if knows_strangers or not (novelty and store and has_unlabelled):
        return predictor
    pointers = _unlabelled_sample(training, index)
    if len(pointers) < FEWEST_IMAGES:
        return predictor
    scores = [
        novelty.scored(predictor.summaries(batch), predictor.classifier.margins(batch))
        for batch in store.batches(pointers, predictor.channels, training.sample.longest)
    ]
    found = Strangers.among(np.concatenate(scores), novelty)
    return replace(predictor, strangers=found).under(training.settings.decision)


def _unlabelled_sample(training: Training, index: Snapshot) -> pa.Table:
    """Rows of `POINTER`, in the order in which they are stored."""
    labelled = training.images.accepted().where("label IS NOT NULL")
    drawn = shares(segments_of(index), SAMPLE_IMAGES, training.settings.seed)
    rows = labelled.engine.produce(Share.pictures, drawn, POINTER)
    pointers = rows.join(labelled, "hash", how="anti").collect(POINTER)
    return distinct(pointers.sort_by([("chunk", "ascending"), ("hash", "ascending")]), "hash")
