"""evaluate, for an SVM: score each repeat's test images, and compare with the earlier model."""

from dataclasses import replace

from spark_bovw.storage.location import Location
from spark_bovw.train.compare import compare_channels
from spark_bovw.train.earlier_model import against_earlier
from spark_bovw.train.metrics import SvmMetrics
from spark_bovw.train.near_copies import find_near_copies
from spark_bovw.train.runs import METRICS
from spark_bovw.train.stage_records import Evaluated, Trained, Weighed
from spark_bovw.train.tallies import ClassTally, SplitTally, TagTally, Tally
from spark_bovw.train.testing import run_metrics, tested_repeats
from spark_bovw.train.trainer import Training
from spark_bovw.train.votes import source_accuracy


def run(training: Training, folder: Location) -> Evaluated:
    """Write `metrics.json` and the test predictions."""
    images = training.images
    earlier = training.find_earlier()
    saved = training.stages.manifest("train", Trained).repeats[0]
    weights = training.stages.manifest("weights", Weighed).repeats[0].weights

    copies = find_near_copies(images, training.index) if images.test_count() else None
    tally = _tally(training)
    against = None
    by_source = None
    for repeat, tested in enumerate(tested_repeats(training, folder, copies)):
        tally.add(tested)
        if repeat == 0 and training.settings.ingest.cutting and not images.has_tags:
            by_source = source_accuracy(tested)
        if repeat == 0 and earlier and not images.has_tags:
            against = against_earlier(tally.counted(tested), training, earlier, saved.model_id)

    figures, near_copies = tally.figures()
    shared = replace(run_metrics(training, earlier, figures, near_copies), by_source=by_source)
    metrics = SvmMetrics(**vars(shared), weights=weights, earlier=against, chosen=training.choice)
    (folder / METRICS).write_json(metrics.to_json())
    assert saved.c
    return Evaluated(comparison=compare_channels(training, weights, saved.c, earlier, folder))


def _tally(training: Training) -> SplitTally:
    """Near copies are left out only where we chose the split."""
    images = training.images

    def new_tally() -> Tally:
        if images.has_tags:
            return TagTally(images.classes)
        return ClassTally([*images.classes, *images.untrained])

    is_drawn = bool(images.ingested.split.is_drawn)
    is_our_protocol = is_drawn and training.settings.split.train_per_class is None
    return SplitTally(new_tally, leaves_out=is_our_protocol)
