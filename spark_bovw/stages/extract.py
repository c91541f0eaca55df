"""extract: store a bounded sample of the training images' descriptors; on request, all of them."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from spark_bovw.archive.entries import cut
from spark_bovw.common.storage import Location
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.learning.vocabulary.sampling import sample_image
from spark_bovw.stages.job import Job
from spark_bovw.stages.reading import Describer
from spark_bovw.store.descriptors import read_descriptors, write_descriptors
from spark_bovw.store.stage_folders import Json, StageFolder

# The shards are fixed by the sample alone, so that dictionaries do not depend on the cluster.
_LEAST_SHARDS, _SHARD_DESCRIPTORS = 8, 100_000
_IMAGES_PER_FILE = 16  # All descriptors of one image take megabytes.


def depends_on(job: Job) -> object:
    return job.settings.recipe.plain("channels"), job.settings.extract.plain()


def run(job: Job, folder: StageFolder) -> Json:
    options = job.settings.extract
    rows = job.inventory.thin(job.inventory.training(0), options.images)
    count = min(len(rows), max(_LEAST_SHARDS, options.sample_size // _SHARD_DESCRIPTORS))
    shards = cut(job.inventory.entries(rows), np.arange(count) * len(rows) // count)
    files = [folder / f"sample-{number:04}.parquet" for number in range(count)]
    task = partial(_sample, job.describer, options.sample_size // len(rows), job.settings.seed)
    sizes: Counter[str] = Counter()
    for counts in job.cluster.map(task, list(zip(files, shards, strict=True))):
        sizes.update(counts)
    if options.keep == "all":
        task_all = partial(_store_all, job.describer, folder.location)
        job.cluster.map_runs(task_all, job.inventory.chunks())
    return {"images": len(rows), "descriptors": dict(sizes), "shards": [f.name for f in files]}


def stored_descriptors(folder: Location, entries: pa.Table) -> Iterator[ImageFeatures]:
    """What `keep = "all"` stored for whole chunks."""
    for chunk, size in Counter(entries["chunk"].to_pylist()).items():
        for start in range(0, size, _IMAGES_PER_FILE):
            yield from read_descriptors(_file(folder, chunk, start)).values()


def _sample(
    describer: Describer, quota: int, seed: int, shard: tuple[Location, pa.Table]
) -> dict[str, int]:
    file, entries = shard
    images = zip(entries["image_id"].to_pylist(), describer(entries), strict=True)
    sample = {name: sample_image(described, quota, seed, name) for name, described in images}
    write_descriptors(file, sample.items())
    names = describer.recipe.descriptors
    return {name: sum(len(described[name]) for described in sample.values()) for name in names}


def _store_all(describer: Describer, folder: Location, chunks: list[pa.Table]) -> Iterator[int]:
    entries = pa.concat_tables(chunks)
    images = zip(entries["image_id"].to_pylist(), describer(entries), strict=True)
    for chunk in chunks:
        for start in range(0, len(chunk), _IMAGES_PER_FILE):
            some = islice(images, min(_IMAGES_PER_FILE, len(chunk) - start))
            write_descriptors(_file(folder, chunk["chunk"][0].as_py(), start), some)
        yield len(chunk)


def _file(folder: Location, chunk: int, start: int) -> Location:
    return folder / "all" / f"part-{chunk:06}-{start:04}.parquet"
