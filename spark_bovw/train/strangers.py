"""Using the unlabelled images of `--index` to estimate how many images fit no class."""

from dataclasses import replace

import numpy as np

from spark_bovw.common.arrow import distinct
from spark_bovw.index.encodings import POINTER
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Share, segments_of, shares
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.learning.decisions.strangers import FEWEST_IMAGES, SAMPLE_IMAGES, Strangers
from spark_bovw.learning.predictor import Predictor
from spark_bovw.train.kernel_sample import Training


def with_strangers(predictor: Predictor, training: Training, index: Snapshot) -> Predictor:
    """Add a `Strangers` estimate, from a sample of unlabelled images and so of no test image."""
    images, _, _, settings = training
    store = index.store_for(predictor.codebooks, predictor.channels)
    is_told = predictor.is_tagger or OTHER in predictor.classes
    if is_told or not (store and predictor.novelty) or images.ingested.unlabelled < FEWEST_IMAGES:
        return predictor
    labelled = images.accepted().where("label IS NOT NULL")
    drawn = shares(segments_of(index), SAMPLE_IMAGES, settings.seed)
    rows = labelled.engine.produce(Share.pictures, drawn, POINTER).join(
        labelled, "hash", how="anti"
    )
    pointers = distinct(
        rows.collect(POINTER).sort_by([("chunk", "ascending"), ("hash", "ascending")]), "hash"
    )
    if len(pointers) < FEWEST_IMAGES:
        return predictor
    batches = store.batches(pointers, predictor.channels, max(settings.lengths.values()))
    scores = [
        predictor.novelty.scored(predictor.summaries(b), predictor.classifier.margins(b))
        for b in batches
    ]
    found = Strangers.among(np.concatenate(scores), predictor.novelty)
    return replace(predictor, strangers=found).under(settings.decision)
