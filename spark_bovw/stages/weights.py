"""weights: look up the triplets' similarities in the blocks, and learn the channels' weights."""

from spark_bovw.learning.fusion.opa import choose_weights
from spark_bovw.stages.job import Job
from spark_bovw.store.stage_folders import Json, StageFolder


def depends_on(job: Job) -> object:
    return job.settings.weights.plain(), job.settings.classifier.folds


def run(job: Job, folder: StageFolder) -> Json:
    channels, repeats = list(job.settings.channels), []
    for repeat in job.repeats:
        similarities = job.blocks.look_up(job.triplet_pairs(repeat), channels)
        triplets, folds = job.triplets(repeat), job.folds(job.compared(repeat), repeat)
        learned = choose_weights(similarities, triplets, folds, job.settings.weights)
        weights = dict(zip(channels, learned.values.tolist(), strict=True))
        repeats.append({"weights": weights, "aggressiveness": learned.aggressiveness})
        if repeat == 0:
            path = dict(zip(channels, learned.path.T.round(4).tolist(), strict=True))
            first = {"triplets": len(triplets), "path": path}
    return first | {"repeats": repeats}
