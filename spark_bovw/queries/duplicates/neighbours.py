"""Each image's nearest few, by a join on the cell that their vectors fall in.

It is done twice: with the index's vectors, which suit edited copies, and with the signatures, which
suit mirrored, turned and tiny ones.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PlacedReader
from spark_bovw.common.arrow import Batches, distinct, groups, schema_of, with_columns
from spark_bovw.common.randomness import name_keys
from spark_bovw.common.types import Floats
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table, by_chunk, count_of
from spark_bovw.index.describer import encoded_again
from spark_bovw.index.encodings import from_column, to_column
from spark_bovw.index.folder import Index
from spark_bovw.index.sampling import seeded_order
from spark_bovw.index.segments import (
    Segment,
    load_projection,
    require_pca,
    segment_sample,
    segments_of,
)
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import at_unit_length, pack, unpack
from spark_bovw.learning.search import nearest
from spark_bovw.learning.search.copies import Cells
from spark_bovw.storage.location import Location
from spark_bovw.vision.signature import as_rows, glance, signature

NEAREST = 3
# Neighbours as similar as this do not count, or a few versions of a thumbnail would take each
# other's places, and never meet the original.
_TWINS, _MOST = 0.85, 16
_BATCH = 8192
_SIGNATURES = schema_of("hash", signature=bytes)
_BY_SIGNATURE, _ALIKE = 4, 0.8  # neighbours at most, and the least similarity of their signatures
_DEALT = schema_of("hash", cell=int, vector=bytes, lives=bool, seeks=bool)
_NEAR = schema_of("left", "right", similarity=float)


def within(index: Index, images: Table, seed: int) -> Table:
    """Pairs of hashes, `left` and `right`, each once. `images` has the index's distinct ones."""
    engine, segments = images.engine, segments_of(index)
    cells = _cells(engine, segments, seed)
    dealt = engine.produce(partial(_from_segment, cells, True, True), segments, _DEALT)
    signed = _signed(images, index.settings)
    near = _joined(dealt, cells).union(_by_signature(signed, signed, seed))
    return near.select(left="least(`left`, `right`)", right="greatest(`left`, `right`)").distinct()


def across(index: Index, images: Table, other: Index, originals: Table, seed: int) -> Table:
    """Pairs of a `left` hash among cached images of the index, and a `right` among the other's."""
    engine, segments = images.engine, segments_of(other)
    cells = _cells(engine, segments, seed)
    if index.vectors == other.vectors:
        task = partial(_from_segment, cells, False, True)
        seekers = engine.produce(task, segments_of(index), _DEALT).join(images, "hash", how="semi")
    else:  # Vectors from other dictionaries cannot be compared.
        encode = partial(
            _described, cells, other.codebooks, require_pca(other), index.settings.ingest
        )
        seekers = by_chunk(encode, images, images.select("chunk").distinct().count(), _DEALT)
    members = engine.produce(partial(_from_segment, cells, True, False), segments, _DEALT)
    near = _joined(members.join(originals, "hash", how="semi").union(seekers), cells)
    signed = _signed(images, index.settings), _signed(originals, other.settings)
    return near.union(_by_signature(*signed, seed)).select("left", "right").distinct()


def _signed(images: Table, settings: Settings) -> Table:
    """Rows of `_SIGNATURES`. Images that were indexed without one are read for it."""
    lacking = images.where("signature IS NULL")
    known = images.where("signature IS NOT NULL").select(*_SIGNATURES.names)
    if not (chunks := lacking.select("chunk").distinct().count()):
        return known
    made = by_chunk(partial(_sign, settings), lacking, chunks, _SIGNATURES)
    return known.union(made.where("signature IS NOT NULL")).cache()


def _sign(settings: Settings, chunks: Batches) -> Batches:
    def signed(data: bytes) -> bytes:
        return signature(glance(data, settings.ingest.max_pixels, settings.image.levels))

    with PlacedReader(settings.ingest) as reader:
        for chunk in chunks:
            yield with_columns(chunk, signature=reader.results(chunk, signed))


def _by_signature(seekers: Table, members: Table, seed: int) -> Table:
    count = members.count()
    sample = members.top(Cells.sample_size(count), seeded_order("hash", seed))
    vectors = _as_vectors(sample.collect(_SIGNATURES))
    # With no member, any one vector gives the one cell.
    cells = Cells.fit(
        vectors if count else np.ones((1, vectors.shape[1]), "f"), max(count, 1), seed
    )
    dealt = [
        rows.apply(partial(_from_signatures, cells, lives), _DEALT)
        for lives, rows in ((True, members), (False, seekers))
    ]
    near = _joined(dealt[0].union(dealt[1]), cells)
    return near.where(f"similarity >= {_ALIKE}e0 AND rank <= {_BY_SIGNATURE}")


def _from_signatures(cells: Cells, lives: bool, batches: Batches) -> Batches:
    for rows in filter(len, batches):
        yield from _dealt(cells, lives, not lives, rows["hash"], _as_vectors(rows))


def _as_vectors(rows: pa.Table) -> Floats:
    return at_unit_length(as_rows(rows["signature"].to_pylist()))


def _cells(engine: Engine, segments: Sequence[Segment], seed: int) -> Cells:
    images = sum(segment.rows for segment in segments)
    sample = segment_sample(engine, segments, Cells.sample_size(images), seed).pictures()
    return Cells.fit(sample.vectors, images, seed)


def _joined(dealt: Table, cells: Cells) -> Table:
    met = dealt.in_groups(dealt.engine.task_count(int(cells.cuts.sum())), "cell", "hash")
    in_order = "OVER (PARTITION BY `left` ORDER BY similarity DESC, `right`)"
    near = met.apply(_nearest_in_cells, _NEAR).with_columns(
        rank=f"row_number() {in_order}",
        counted=f"{count_of(f'similarity < {_TWINS}e0')} {in_order}",
    )
    return near.where(f"counted <= {NEAREST} AND rank <= {_MOST}")


def _from_segment(cells: Cells, lives: bool, seeks: bool, segment: Segment) -> Batches:
    images, vectors = segment.whole().pictures()
    for rows in (slice(start, start + _BATCH) for start in range(0, len(images), _BATCH)):
        yield from _dealt(cells, lives, seeks, images["hash"][rows], vectors[rows])


def _described(
    cells: Cells, codebooks: Codebooks, pca: Location, options: IngestOptions, chunks: Batches
) -> Batches:
    with PlacedReader(options) as reader:
        for chunk in chunks:
            vectors = load_projection(pca)(
                codebooks.recipe, encoded_again(codebooks, reader, chunk)
            )
            yield from _dealt(cells, False, True, chunk["hash"], vectors)


def _dealt(
    cells: Cells, lives: bool, seeks: bool, hashes: pa.ChunkedArray, vectors: Floats
) -> Batches:
    table = pa.table({"hash": hashes, "vector": to_column(pack(cells.whitened(vectors)))})
    places = cells.of(vectors, name_keys(hashes.to_pylist()))
    for probe, cell in enumerate(places.T[: None if seeks else 1]):
        yield with_columns(table, cell=cell, lives=lives and not probe, seeks=seeks)


def _nearest_in_cells(dealt: Batches) -> Batches:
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
