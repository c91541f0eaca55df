"""Each picture's nearest neighbours, among the pictures of its own update and of earlier ones.

They are sought three times: by the index's vectors, which suit edited copies; by the signatures,
which suit mirrored, turned and tiny ones; and by the palettes, which suit those that are mirrored
and also tilted or cropped. A *seeker* is a picture whose neighbours are wanted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pyarrow as pa

from spark_bovw.archive.items import ITEM, ItemReader, items_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, schema_of, with_columns
from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Floats
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, by_chunk
from spark_bovw.index.describer import encoded_again
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.neighbours import Source, Space
from spark_bovw.index.segments import load_projection, require_pca, vectors_at
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.storage.location import Location
from spark_bovw.vision.palette import palette, palette_rows
from spark_bovw.vision.signature import as_rows, glance, signature

_BY_SIGNATURE = 4  # neighbours at most
_ALIKE_SIGNATURES = 0.8  # their least similarity
_BY_PALETTE = 2
_ALIKE_PALETTES = 0.96
# Every picture has nearest neighbours, but a copy is far nearer than the rest, or else very near.
_VECTOR_STANDS_OUT = "lead >= 0.2e0 OR similarity >= 0.65e0"
_PALETTE_STANDS_OUT = "lead >= 0.45e0 OR similarity >= 0.998e0"
# Whitening makes fewer pictures than this about equally far apart, so that no copy stands out.
# It is a power of two, since the search starts anew at those.
_ENOUGH = 2048
_SIGNATURES = schema_of("hash", signature=bytes, palette=bytes)


@dataclass(frozen=True, kw_only=True)
class NeighbourSearch:
    by_vector: Space | None
    by_signature: Space | None
    by_palette: Space | None
    other: Snapshot | None
    """The index whose pictures are sought, if it is not the seekers' own."""
    vectors: str | None

    @classmethod
    def of(cls, indexes: Sequence[Snapshot], pictures: Sequence[Table], seed: int) -> Self:
        """`pictures` has a cached table of pictures for each index. The last one's are sought."""
        index = indexes[0]
        sought = indexes[-1]
        stored = Source((), partial(vectors_at, sought.vector_store))
        if index.vectors == sought.vectors:
            own = Source((), partial(vectors_at, index.vector_store))
        else:  # Vectors from other dictionaries cannot be compared.
            pca = require_pca(sought)
            own = Source(
                ITEM.names, partial(_described, sought.codebooks, pca, index.settings.ingest)
            )
        is_across = len(indexes) > 1
        members = pictures[-1]
        if is_across:
            members = members.with_columns(added="CAST(-1 AS bigint)")
        signatures = Source(["signature"], _signatures)
        palettes = Source(["palette"], _palettes)
        with_signatures = members.where("signature IS NOT NULL")
        with_palettes = members.where("palette IS NOT NULL")
        return cls(
            by_vector=Space.of(members, stored, own, seed),
            by_signature=Space.of(with_signatures, signatures, signatures, seed),
            by_palette=Space.of(with_palettes, palettes, palettes, seed),
            other=sought if is_across else None,
            vectors=sought.vectors,
        )

    @property
    def id(self) -> str:
        """A digest of the search. While it is equal, neighbours change only if one is removed."""
        spaces = filter(None, (self.by_vector, self.by_signature, self.by_palette))
        arrays = {
            f"{number}.{name}": array
            for number, space in enumerate(spaces)
            for name, array in vars(space.cells).items()
        }
        return content_id([self.vectors, self.other.ledger.id if self.other else None], arrays)

    def near(self, seekers: Table) -> Table:
        """Pairs of hashes: a `left` among the cached seekers, and a `right` that it is near.

        Those with `is_candidate` are worth comparing. The others helped to decide that.
        """
        found = [seekers.select(left="hash", right="hash", is_candidate="false").where("false")]
        if self.by_vector:
            near = self.by_vector.near(seekers)
            stands_out = _VECTOR_STANDS_OUT if self.by_vector.count >= _ENOUGH else "true"
            found.append(near.with_columns(is_candidate=f"is_nearest AND ({stands_out})"))
        if self.by_signature:
            near = self.by_signature.near(seekers.where("signature IS NOT NULL"))
            near = near.where(_among_closest(_BY_SIGNATURE, _ALIKE_SIGNATURES))
            found.append(near.with_columns(is_candidate="true"))
        if self.by_palette:
            near = self.by_palette.near(seekers.where("palette IS NOT NULL"))
            is_close = _among_closest(_BY_PALETTE, _ALIKE_PALETTES)
            found.append(near.with_columns(is_candidate=f"{is_close} AND ({_PALETTE_STANDS_OUT})"))
        return Table.union(*found).group_by("left", "right", is_candidate="max(is_candidate)")


def _among_closest(count: int, least_similarity: float) -> str:
    return f"is_nearest AND similarity >= {least_similarity}e0 AND rank <= {count}"


def signed(pictures: Table, settings: Settings, *, with_palettes: bool) -> Table:
    """Return the pictures, cached, after reading those that lack a signature or a palette."""
    pictures = pictures.cache()
    lacking = pictures.where(f"signature IS NULL OR (palette IS NULL AND {with_palettes})")
    chunks = lacking.select("chunk").distinct().count()
    if not chunks:
        return pictures
    made = by_chunk(partial(_sign, settings, with_palettes), lacking, chunks, _SIGNATURES)
    made = made.select("hash", new_signature="signature", new_palette="palette")
    both = pictures.join(made, "hash", how="left").with_columns(
        signature="coalesce(signature, new_signature)", palette="coalesce(palette, new_palette)"
    )
    return both.drop("new_signature", "new_palette").cache()


def _sign(settings: Settings, with_palettes: bool, chunks: Batches) -> Batches:
    max_pixels = settings.ingest.max_pixels
    levels = settings.image.levels

    def signature_of(data: bytes) -> bytes:
        return signature(glance(data, max_pixels, levels).image)

    def palette_of(data: bytes) -> bytes:
        return palette(data, max_pixels, levels)

    with ItemReader(settings.ingest) as reader:
        for chunk in chunks:
            items = items_of(chunk)
            if chunk["signature"].null_count:
                chunk = with_columns(chunk, signature=reader.results(items, signature_of))
            if with_palettes:
                chunk = with_columns(chunk, palette=reader.results(items, palette_of))
            yield chunk


def _palettes(chunk: pa.Table) -> Floats:
    return at_unit_length(palette_rows(chunk["palette"].to_pylist()))


def _signatures(chunk: pa.Table) -> Floats:
    return at_unit_length(as_rows(chunk["signature"].to_pylist()))


def _described(
    codebooks: Codebooks, pca: Location, options: IngestOptions, chunk: pa.Table
) -> Floats:
    with ItemReader(options) as reader:
        return load_projection(pca)(codebooks.recipe, encoded_again(codebooks, reader, chunk))
