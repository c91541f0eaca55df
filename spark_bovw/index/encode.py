"""encode: the encodings, short vectors and faiss files that an index lacks."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import OK
from spark_bovw.common.arrow import Batches, as_lists, distinct, groups, one_row, schema_of
from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Array, Json
from spark_bovw.engine import Engine, Table, by_chunk
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import VECTORS, Index
from spark_bovw.index.ledger import Ledger, PublicTable
from spark_bovw.index.sampling import seeded_sample
from spark_bovw.index.segments import PUBLIC, Segment, load_projection, pca_file, segments_of
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import at_unit_length, pack, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.search.nearest import build_faiss
from spark_bovw.learning.vectors import (
    FEWEST_DIMENSIONS,
    SAMPLE_IMAGES,
    VectorProjection,
    draw_signs,
    folded,
)
from spark_bovw.storage.location import Location

_DONE = schema_of(images=int, bytes=int, channels=list[str])
EXACT_ROWS = 100_000  # Up to here, comparing a query with every vector takes under 20 ms.
LEAST_VECTORS = 1024
_FAISS_FILE = re.compile(r"[0-9a-f]{16}\.faiss")


def encode_images(images: Table, chunks: int, index: Index, describer: Describer) -> Json:
    """`images` is cached. `described` counts those that had to be read, and `channels` says why."""
    task = partial(_encode, describer, index.codebooks, index.store)
    done = by_chunk(task, images.conform(READABLE), chunks, _DONE)
    sums = done.group_by("channels", images="sum(images)", bytes="sum(bytes)").rows()
    return {
        "described": sum(row.images for row in sums),
        "bytes": sum(row.bytes for row in sums),
        "channels": [name for name in index.encodings if any(name in row.channels for row in sums)],
    }


def _encode(
    describer: Describer, codebooks: Codebooks, store: EncodingStore, chunks: Batches
) -> Batches:
    with describer.reader() as reader:
        for chunk in chunks:
            images = distinct(in_reading_order(chunk), "hash")
            if channels := store.lacking(images):
                encodings = codebooks.only(channels).encode(
                    describer.through(reader, channels, images)
                )
                yield one_row(_DONE, len(images), store.write(images, encodings), channels)


def with_pca(images: Table, count: int, index: Index) -> Index:
    """Fit it on a sample of `count` images, unless the index's own saw half as many."""
    recipe, engine = index.codebooks.recipe, images.engine
    if file := pca_file(index):
        stored, least = file.read_arrays(), min(FEWEST_DIMENSIONS, sum(recipe.lengths.values()))
        if 2 * stored["images"] >= min(count, SAMPLE_IMAGES) and len(stored["directions"]) >= least:
            return index
    chosen = seeded_sample(
        images.select("image_id", *POINTER.names), SAMPLE_IMAGES, index.settings.seed
    ).collect(POINTER)
    signs, chunks = draw_signs(recipe), list(groups([chosen.sort_by("chunk")], "chunk"))
    runs = np.array_split(np.arange(len(chunks)), engine.task_count(len(chunks), per_core=1))
    parts = engine.map(
        partial(_folded, recipe, signs, index.store), [[chunks[n] for n in run] for run in runs]
    )
    order = pc.sort_indices(pa.concat_tables(chunks)["hash"]).to_numpy()
    arrays = vars(VectorProjection.fit(signs, unpack(np.concatenate(parts)[order]))) | {
        "images": np.array(len(chosen))
    }
    name = content_id([*index.encodings.values()], arrays)
    (index.roots[0] / name / "pca.npz").write_arrays(arrays)
    return index.saved(vectors=name)


def add_vectors(
    images: Table, chunks: int, index: Index, ledger: Ledger, table: PublicTable
) -> None:
    """Add the vectors that the chunks lack, and update the users' table and the faiss files."""
    file = pca_file(index)
    assert file and index.vectors
    store = EncodingStore(index.roots, {VECTORS: index.vectors})
    task = partial(_shorten, index.codebooks.recipe, file, index.store, store)
    by_chunk(task, images.select(*POINTER.names), chunks, POINTER).rows()
    table.update(images.engine, ledger, partial(_public_rows, store), index.vectors)
    _update_faiss_files(images.engine, index)


def _folded(recipe: Recipe, signs: Array, store: EncodingStore, chunks: list[pa.Table]) -> Array:
    return np.concatenate(
        [pack(folded(recipe, signs, store.read(c, recipe.channels))) for c in chunks]
    )


def _shorten(
    recipe: Recipe, pca: Location, encodings: EncodingStore, vectors: EncodingStore, chunks: Batches
) -> list[pa.Table]:
    for chunk in (distinct(chunk.sort_by("hash"), "hash") for chunk in chunks):
        if vectors.lacking(chunk):
            projected = load_projection(pca)(recipe, encodings.read(chunk, recipe.channels))
            vectors.write(chunk, {VECTORS: pack(projected)})
    return []


def _public_rows(store: EncodingStore, rows: pa.Table) -> pa.Table:
    if not len(rows := rows.filter(pc.field("status") == OK)):
        return PUBLIC.empty_table()
    vectors = at_unit_length(unpack(store.read(rows, [VECTORS])[VECTORS]))
    return pa.table([rows["image_id"], as_lists(vectors)], schema=PUBLIC)


def _update_faiss_files(engine: Engine, index: Index) -> None:
    segments, folder = segments_of(index), index.folder / "search"
    is_large = sum(segment.rows for segment in segments) > EXACT_ROWS
    wanted = {s.faiss_file.name: s for s in segments if is_large and s.rows >= LEAST_VECTORS}
    present = {child.name for child in folder.children()}
    if lacking := [segment for name, segment in wanted.items() if name not in present]:
        engine.map(_build, lacking)
    for name in filter(_FAISS_FILE.fullmatch, present - wanted.keys()):
        (folder / name).delete()


def _build(segment: Segment) -> None:
    if len(vectors := segment.vectors()) >= LEAST_VECTORS:
        segment.faiss_file.write(build_faiss(vectors))
