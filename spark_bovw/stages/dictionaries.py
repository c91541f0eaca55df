"""dictionaries: learn every channel's codebook from the stored sample."""

from spark_bovw.common.storage import Location
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.vocabulary.fitting import join, learn_dictionaries, with_idf
from spark_bovw.stages.job import CODEBOOKS, Job
from spark_bovw.store.descriptors import read_descriptors
from spark_bovw.store.stage_folders import Json, StageFolder


def depends_on(job: Job) -> object:
    later = ("pyramid", "level_weights", "sqrt", "kernel")
    channels = [(name, channel.plain(*later)) for name, channel in job.settings.channels.items()]
    return channels, job.settings.dictionaries.plain()


def run(job: Job, folder: StageFolder) -> Json:
    settings, extracted = job.settings, job.manifests["extract"]
    files = [job.folders["extract"] / name for name in extracted["shards"]]
    codebooks, rounds = learn_dictionaries(
        settings.recipe,
        job.cluster.shards(files, _read_shard),
        extracted["descriptors"],
        settings.dictionaries,
        settings.seed,
    )
    if settings.needs_idf:
        images = job.inventory.chunks(job.inventory.training(0, sample=True))
        codebooks = with_idf(codebooks, job.cluster.shards(images, job.describer))
    (folder / CODEBOOKS).write_arrays(codebooks.arrays())
    return {"rounds": rounds}


def _read_shard(file: Location) -> ImageFeatures:
    return join(list(read_descriptors(file).values()))
