"""vectors: one short vector an image, from its encodings."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from spark_bovw.archive.entries import OK
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.ledgers import publish
from spark_bovw.cluster.sampling import seeded_sample
from spark_bovw.common.randomness import content_id
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Array
from spark_bovw.learning.packing import pack, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.unit_length import at_unit_length
from spark_bovw.learning.vectors import (
    FEWEST_DIMENSIONS,
    SAMPLE_IMAGES,
    Shortener,
    draw_signs,
    folded,
)
from spark_bovw.stages import search
from spark_bovw.store.encodings import POINTER, EncodingStore
from spark_bovw.store.index import VECTORS, Index
from spark_bovw.store.ledger import Ledger, PublicTable
from spark_bovw.store.tables import as_lists, distinct, groups
from spark_bovw.store.vectors import PUBLIC, load_shortener, pca_file


def with_pca(cluster: Cluster, images: DataFrame, count: int, index: Index) -> Index:
    """Fit it on a sample of `count` images, unless the index's own saw half as many."""
    recipe = index.codebooks.recipe
    if file := pca_file(index):
        stored, least = file.read_arrays(), min(FEWEST_DIMENSIONS, sum(recipe.lengths.values()))
        if 2 * stored["images"] >= min(count, SAMPLE_IMAGES) and len(stored["directions"]) >= least:
            return index
    chosen = tables.collect(seeded_sample(images, SAMPLE_IMAGES, index.settings.seed), POINTER)
    signs, chunks = draw_signs(recipe), list(groups([chosen.sort_by("chunk")], "chunk"))
    runs = np.array_split(np.arange(len(chunks)), cluster.task_count(len(chunks), per_core=1))
    parts = cluster.map(
        partial(_folded, recipe, signs, index.store), [[chunks[n] for n in run] for run in runs]
    )
    order = pc.sort_indices(pa.concat_tables(chunks)["hash"]).to_numpy()
    arrays = vars(Shortener.fit(signs, unpack(np.concatenate(parts)[order]))) | {
        "images": np.array(len(chosen))
    }
    name = content_id([*index.encodings.values()], arrays)
    (index.roots[0] / name / "pca.npz").write_arrays(arrays)
    return index.saved(vectors=name)


def run(
    cluster: Cluster,
    images: DataFrame,
    chunks: int,
    index: Index,
    ledger: Ledger,
    table: PublicTable,
) -> None:
    """Add the vectors that the chunks lack, and update the users' table and the shards."""
    file = pca_file(index)
    assert file and index.vectors
    store = EncodingStore(index.roots, {VECTORS: index.vectors})
    task = partial(_shorten, index.codebooks.recipe, file, index.store, store)
    tables.by_chunk(cluster, task, images.select(POINTER.names), chunks, POINTER).collect()
    publish(cluster, ledger, table, partial(_public_rows, store), index.vectors)
    search.run(cluster, index)


def _folded(recipe: Recipe, signs: Array, store: EncodingStore, chunks: list[pa.Table]) -> Array:
    return np.concatenate(
        [pack(folded(recipe, signs, store.read(c, recipe.channels))) for c in chunks]
    )


def _shorten(
    recipe: Recipe,
    pca: Location,
    encodings: EncodingStore,
    vectors: EncodingStore,
    chunks: Iterator[pa.Table],
) -> list[pa.Table]:
    for chunk in (distinct(chunk.sort_by("hash"), "hash") for chunk in chunks):
        if vectors.lacking(chunk):
            vectors.write(
                chunk,
                {
                    VECTORS: pack(
                        load_shortener(pca)(recipe, encodings.read(chunk, recipe.channels))
                    )
                },
            )
    return []


def _public_rows(store: EncodingStore, rows: pa.Table) -> pa.Table:
    if not len(rows := rows.filter(pc.field("status") == OK)):
        return PUBLIC.empty_table()
    vectors = at_unit_length(unpack(store.read(rows, [VECTORS])[VECTORS]))
    return pa.table([rows["image_id"], as_lists(vectors)], schema=PUBLIC)
