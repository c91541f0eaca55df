"""encode: from image bytes, or stored descriptors, to one encoding for each image and channel."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import pyarrow as pa

from spark_bovw.common.storage import Location
from spark_bovw.learning.encoding import Codebooks, ImageFeatures
from spark_bovw.stages.extract import stored_descriptors
from spark_bovw.stages.job import Job
from spark_bovw.store.encodings import file_name, write_encodings
from spark_bovw.store.stage_folders import Json, StageFolder

Source = Callable[[pa.Table], Iterator[ImageFeatures]]


def depends_on(job: Job) -> object:
    return [(c.plain("kernel"), c.kernel.norm) for c in job.settings.channels.values()]


def run(job: Job, folder: StageFolder) -> Json:
    source: Source = job.describer
    if job.settings.extract.keep == "all":
        source = partial(stored_descriptors, job.folders["extract"].location)
    committed, chunks = folder.files(), job.inventory.chunks()
    pending = [chunk for chunk in chunks if _name(chunk) not in committed]
    job.cluster.map_runs(partial(_encode, source, job.codebooks, folder.location), pending)
    kept = len(chunks) - len(pending)
    return {"images": len(job.inventory), "chunks": len(chunks), "chunks_kept": kept}


def _encode(
    source: Source, codebooks: Codebooks, folder: Location, chunks: list[pa.Table]
) -> Iterator[int]:
    images = source(pa.concat_tables(chunks))
    for chunk in chunks:
        encodings = codebooks.encode(islice(images, len(chunk)))
        write_encodings(folder / _name(chunk), chunk["image_id"], encodings, codebooks.recipe)
        yield len(chunk)


def _name(chunk: pa.Table) -> str:
    return file_name(chunk["chunk"][0].as_py())
