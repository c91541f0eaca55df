"""encode: the encodings and the short vectors that an index lacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.common.arrow import (
    Batches,
    distinct,
    groups,
    one_row,
    schema_of,
    with_columns,
)
from spark_bovw.common.randomness import content_id
from spark_bovw.common.records import stored_as
from spark_bovw.common.sequences import split_evenly
from spark_bovw.common.types import Array
from spark_bovw.engine import Table, by_chunk
from spark_bovw.engine.checkpoints import StageRecord
from spark_bovw.index.describer import TO_DESCRIBE, Describer
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import VECTORS, Snapshot
from spark_bovw.index.sampling import seeded_sample
from spark_bovw.index.segments import load_projection, pca_file
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import pack, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vectors import (
    FEWEST_DIMENSIONS,
    SAMPLE_IMAGES,
    VectorProjection,
    draw_signs,
    folded,
)
from spark_bovw.storage.location import Location

_DONE = schema_of(images=int, bytes=int, channels=list[str])


@dataclass(frozen=True, kw_only=True)
class Encoded(StageRecord):
    described: int = 0
    """The number of images that had to be read."""
    channels: list[str] = field(default_factory=list)
    """The channels that any of those lacked."""
    taught: int = 0
    """The number of images that SigLIP described."""
    encodings: dict[str, str] = field(default_factory=dict)
    """The name of each channel's folder."""
    ledger_id: Annotated[str, stored_as("rows")] = ""
    """The id of the ledger that was committed."""
    whole_files: int = 0
    """For a run: how many files of encodings its index had, so that a loss is noticed."""


def encode_images(images: Table, chunks: int, index: Snapshot, describer: Describer) -> Encoded:
    """Compute and store the encodings that the cached `images` lack."""
    task = partial(_encode, describer, index.codebooks, index.store)
    done = by_chunk(task, images.conform(TO_DESCRIBE), chunks, _DONE)
    sums = done.group_by("channels", images="sum(images)", bytes="sum(bytes)").rows()
    lacking = {name for row in sums for name in row.channels}
    return Encoded(
        described=sum(row.images for row in sums),
        bytes=sum(row.bytes for row in sums),
        channels=[name for name in index.encodings if name in lacking],
    )


def _encode(
    describer: Describer, codebooks: Codebooks, store: EncodingStore, chunks: Batches
) -> Batches:
    with describer.reader() as reader:
        for chunk in chunks:
            images = distinct(in_reading_order(chunk), "hash")
            held = {name: store.held(images, [name]) for name in store.folders}
            wanted = {*images["hash"].to_pylist()}
            if channels := [name for name, hashes in held.items() if not wanted <= hashes]:
                images = store.missing(images, channels)
                encodings = codebooks.only(channels).encode(
                    describer.through(reader, channels, images)
                )
                yield one_row(_DONE, len(images), store.write(images, encodings), channels)


def with_pca(rows: Callable[[], Table], count: int, index: Snapshot) -> Snapshot:
    """Fit the PCA on a sample of the images, unless the stored one saw at least half as many."""
    if _has_good_pca(index, count):
        return index
    images = rows().select("image_id", *POINTER.names)
    chosen = seeded_sample(images, SAMPLE_IMAGES, index.settings.seed).collect(POINTER)
    chunks = list(groups([chosen.sort_by("chunk")], "chunk"))
    tasks = images.engine.task_count(len(chunks), per_core=1)
    shares = split_evenly(chunks, tasks)
    recipe = index.codebooks.recipe
    signs = draw_signs(recipe)
    parts = images.engine.map(partial(_folded, recipe, signs, index.store), shares)
    by_hash = pc.sort_indices(pa.concat_tables(chunks)["hash"]).to_numpy()
    projection = VectorProjection.fit(signs, unpack(np.concatenate(parts)[by_hash]))
    arrays = vars(projection) | {"images": np.array(len(chosen))}
    name = content_id([*index.encodings.values()], arrays)
    (index.roots[0].folder / name / "pca.npz").write_arrays(arrays)
    return replace(index, vectors=name)


def _has_good_pca(index: Snapshot, count: int) -> bool:
    if (file := pca_file(index)) is None:
        return False
    stored = file.read_arrays()
    fewest = min(FEWEST_DIMENSIONS, sum(index.codebooks.recipe.searched.lengths.values()))
    saw_enough = 2 * stored["images"] >= min(count, SAMPLE_IMAGES)
    return bool(saw_enough) and len(stored["directions"]) >= fewest


def add_vectors(images: Table, chunks: int, index: Snapshot) -> None:
    file = pca_file(index)
    assert file
    task = partial(_shorten, index.codebooks.recipe, file, index.store, index.vector_store)
    by_chunk(task, images.select(*POINTER.names), chunks, POINTER).rows()


def _folded(
    recipe: Recipe, signs: Array, store: EncodingStore, chunks: Sequence[pa.Table]
) -> Array:
    return np.concatenate(
        [pack(folded(recipe, signs, store.read(c, recipe.channels))) for c in chunks]
    )


def _shorten(
    recipe: Recipe, pca: Location, encodings: EncodingStore, vectors: EncodingStore, chunks: Batches
) -> list[pa.Table]:
    for chunk in chunks:
        if len(vectors.missing(chunk, [VECTORS])):
            # Project the whole chunk, so that jobs on different parts of it write the same file.
            hashes = encodings.held(chunk, recipe.channels).union(chunk["hash"].to_pylist())
            rows = with_columns(pa.table({"hash": sorted(hashes)}), chunk=chunk["chunk"][0].as_py())
            rows = vectors.missing(rows, [VECTORS])
            projected = load_projection(pca)(recipe, encodings.read(rows, recipe.channels))
            vectors.write(rows, {VECTORS: pack(projected)})
    return []
