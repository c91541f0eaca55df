"""neighbours: each image's nearest few, by a join on the cell that their vectors fall in.

It is done twice: with the index's vectors, which suit edited copies, and with the signatures, which
suit mirrored, turned and tiny ones.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as sql

from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PlacedReader
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import seeded_order, shelf_sample
from spark_bovw.common.randomness import name_keys
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats
from spark_bovw.config.settings import Settings
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import pack, unpack
from spark_bovw.learning.search import nearest
from spark_bovw.learning.search.copies import Cells
from spark_bovw.learning.unit_length import at_unit_length
from spark_bovw.store.describer import encoded_again
from spark_bovw.store.encodings import from_column, to_column
from spark_bovw.store.index import Index
from spark_bovw.store.tables import distinct, groups, with_columns
from spark_bovw.store.vectors import Shelf, load_shortener, require_pca, shelves_of
from spark_bovw.vision.signature import as_rows, glance, signature

NEAREST = 3
# Neighbours as similar as this do not count, or a few versions of a thumbnail would take each
# other's places, and never meet the original.
_TWINS, _MOST = 0.85, 16
_BATCH = 8192
_SIGNATURES = pa.schema({"hash": pa.string(), "signature": pa.binary()})
_BY_SIGNATURE, _ALIKE = 4, 0.8  # neighbours at most, and the least similarity of their signatures
_DEALT = pa.schema(
    {
        "cell": pa.int64(),
        "hash": pa.string(),
        "vector": pa.binary(),
        **dict.fromkeys(("lives", "seeks"), pa.bool_()),
    }
)
_NEAR = pa.schema({"left": pa.string(), "right": pa.string(), "similarity": pa.float64()})


def within(cluster: Cluster, index: Index, images: DataFrame, seed: int) -> DataFrame:
    """Pairs of hashes, `left` and `right`, each once. `images` has the index's distinct ones."""
    shelves = shelves_of(index)
    cells = _cells(cluster, shelves, seed)
    dealt = cluster.produce(partial(_from_shelf, cells, True, True), shelves, _DEALT)
    ends = (each("left", "right") for each in (sql.least, sql.greatest))
    signed = _signed(cluster, images, index.settings)
    near = _joined(cluster, dealt, cells).union(_by_signature(cluster, signed, signed, seed))
    return near.select(*ends).toDF("left", "right").distinct()


def across(
    cluster: Cluster, index: Index, images: DataFrame, other: Index, originals: DataFrame, seed: int
) -> DataFrame:
    """Pairs of a `left` hash among cached images of the index, and a `right` among the other's."""
    shelves = shelves_of(other)
    cells = _cells(cluster, shelves, seed)
    if index.vectors == other.vectors:
        task = partial(_from_shelf, cells, False, True)
        seekers = cluster.produce(task, shelves_of(index), _DEALT).join(images, "hash", "semi")
    else:  # Vectors from other dictionaries cannot be compared.
        encode = partial(
            _described, cells, other.codebooks, require_pca(other), index.settings.ingest
        )
        chunks = images.select("chunk").distinct().count()
        seekers = tables.by_chunk(cluster, encode, images, chunks, _DEALT)
    members = cluster.produce(partial(_from_shelf, cells, True, False), shelves, _DEALT)
    members = members.join(originals, "hash", "semi")
    signed = _signed(cluster, images, index.settings), _signed(cluster, originals, other.settings)
    near = _joined(cluster, members.unionByName(seekers), cells)
    return near.union(_by_signature(cluster, *signed, seed)).select("left", "right").distinct()


def _signed(cluster: Cluster, images: DataFrame, settings: Settings) -> DataFrame:
    """Rows of `_SIGNATURES`. Images that were indexed without one are read for it."""
    lacking, known = images.where("signature is null"), images.dropna(subset="signature")
    if not (chunks := lacking.select("chunk").distinct().count()):
        return known.select(_SIGNATURES.names)
    made = tables.by_chunk(cluster, partial(_sign, settings), lacking, chunks, _SIGNATURES)
    return cluster.keep(known.select(_SIGNATURES.names).union(made.dropna()))


def _sign(settings: Settings, chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    def signed(data: bytes) -> bytes:
        return signature(glance(data, settings.ingest.max_pixels, settings.image.levels))

    with PlacedReader(settings.ingest) as reader:
        for chunk in chunks:
            yield with_columns(chunk, signature=reader.results(chunk, signed))


def _by_signature(cluster: Cluster, seekers: DataFrame, members: DataFrame, seed: int) -> DataFrame:
    count = members.count()
    sample = members.orderBy(seeded_order("hash", seed)).limit(Cells.sample_size(count))
    vectors = _as_vectors(tables.collect(sample, _SIGNATURES))
    # With no member, any one vector gives the one cell.
    cells = Cells.fit(
        vectors if count else np.ones((1, vectors.shape[1]), "f"), max(count, 1), seed
    )
    dealt = [
        cluster.apply(partial(_from_signatures, cells, lives), rows, _DEALT)
        for lives, rows in ((True, members), (False, seekers))
    ]
    near = _joined(cluster, dealt[0].union(dealt[1]), cells)
    return near.where((sql.col("similarity") >= _ALIKE) & (sql.col("rank") <= _BY_SIGNATURE))


def _from_signatures(cells: Cells, lives: bool, batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for rows in filter(len, batches):
        yield from _dealt(cells, lives, not lives, rows["hash"], _as_vectors(rows))


def _as_vectors(rows: pa.Table) -> Floats:
    return at_unit_length(as_rows(rows["signature"].to_pylist()))


def _cells(cluster: Cluster, shelves: Sequence[Shelf], seed: int) -> Cells:
    images = sum(shelf.rows for shelf in shelves)
    sample = shelf_sample(cluster, shelves, Cells.sample_size(images), seed).pictures()
    return Cells.fit(sample.vectors, images, seed)


def _joined(cluster: Cluster, dealt: DataFrame, cells: Cells) -> DataFrame:
    tasks = cluster.task_count(int(cells.cuts.sum()))
    met = dealt.repartition(tasks, "cell").sortWithinPartitions("cell", "hash")
    in_order = Window.partitionBy("left").orderBy(sql.desc("similarity"), "right")
    counted = tables.count_of(sql.col("similarity") < _TWINS).over(in_order)
    ranks = {"rank": sql.row_number().over(in_order), "counted": counted}
    near = cluster.apply(_nearest_in_cells, met, _NEAR).withColumns(ranks)
    return near.where((sql.col("counted") <= NEAREST) & (sql.col("rank") <= _MOST))


def _from_shelf(cells: Cells, lives: bool, seeks: bool, shelf: Shelf) -> Iterator[pa.Table]:
    images, vectors = shelf.whole().pictures()
    for rows in (slice(start, start + _BATCH) for start in range(0, len(images), _BATCH)):
        yield from _dealt(cells, lives, seeks, images["hash"][rows], vectors[rows])


def _described(
    cells: Cells,
    codebooks: Codebooks,
    pca: Location,
    options: IngestOptions,
    chunks: Iterator[pa.Table],
) -> Iterator[pa.Table]:
    with PlacedReader(options) as reader:
        for chunk in chunks:
            vectors = load_shortener(pca)(codebooks.recipe, encoded_again(codebooks, reader, chunk))
            yield from _dealt(cells, False, True, chunk["hash"], vectors)


def _dealt(
    cells: Cells, lives: bool, seeks: bool, hashes: pa.ChunkedArray, vectors: Floats
) -> Iterator[pa.Table]:
    table = pa.table({"hash": hashes, "vector": to_column(pack(cells.whitened(vectors)))})
    places = cells.of(vectors, name_keys(hashes.to_pylist()))
    for probe, cell in enumerate(places.T[: None if seeks else 1]):
        yield with_columns(table, cell=cell, lives=lives and not probe, seeks=seeks)


def _nearest_in_cells(dealt: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for cell in groups(dealt, "cell"):
        members, seekers = (
            distinct(cell.filter(cell[role]), "hash") for role in ("lives", "seeks")
        )
        if len(members) and len(seekers):
            similarities, places = nearest.for_many(_vectors(members), _vectors(seekers), _MOST + 1)
            counted = np.cumsum(similarities < _TWINS, axis=1)
            rows, columns = np.nonzero((places >= 0) & (counted <= NEAREST))
            pairs = [seekers["hash"].take(rows), members["hash"].take(places[rows, columns])]
            found = pa.table([*pairs, similarities[rows, columns]], names=_NEAR.names)
            yield found.filter(pc.field("left") != pc.field("right"))


def _vectors(rows: pa.Table) -> Floats:
    return unpack(from_column(rows["vector"].cast(pa.binary(len(rows["vector"][0].as_py())))))
