"""Each picture's nearest neighbours, among the pictures of its own update and of earlier ones.

They are sought three times: by the index's vectors, which suit edited copies; by the signatures,
which suit mirrored, turned and tiny ones; and by the palettes, which suit those that are mirrored
and also tilted or cropped. A *seeker* is a picture whose neighbours are wanted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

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

_BY_SIGNATURE, _ALIKE = 4, 0.8  # neighbours at most, and the least similarity of their signatures
_BY_PALETTE, _ALIKE_PALETTES = 2, 0.96
_SIGNATURES = schema_of("hash", signature=bytes, palette=bytes)


@dataclass(frozen=True)
class Search:
    by_vector: Space | None
    by_signature: Space | None
    by_palette: Space | None
    other: Snapshot | None
    """The index whose pictures are sought, if it is not the seekers' own."""
    vectors: str | None

    @classmethod
    def of(cls, indexes: Sequence[Snapshot], pictures: Sequence[Table], seed: int) -> "Search":
        """`pictures` has a cached table of pictures for each index."""
        index, last, members = indexes[0], indexes[-1], pictures[-1]
        stored, own = (Source((), partial(vectors_at, each.vector_store)) for each in (last, index))
        if index.vectors != last.vectors:  # Vectors from other dictionaries cannot be compared.
            options = index.settings.ingest
            own = Source(
                ITEM.names, partial(_described, last.codebooks, require_pca(last), options)
            )
        if other := last if last is not index else None:
            members = members.with_columns(added="CAST(-1 AS bigint)")
        signatures = Source(["signature"], _signatures)
        palettes = Source(["palette"], _palettes)
        return cls(
            Space.of(members, stored, own, seed),
            Space.of(members.where("signature IS NOT NULL"), signatures, signatures, seed),
            Space.of(members.where("palette IS NOT NULL"), palettes, palettes, seed),
            other,
            last.vectors,
        )

    @property
    def id(self) -> str:
        """A digest of the search. While it is equal, neighbours change only if one is removed."""
        spaces = enumerate(filter(None, (self.by_vector, self.by_signature, self.by_palette)))
        arrays = {f"{n}.{k}": array for n, each in spaces for k, array in vars(each.cells).items()}
        return content_id([self.vectors, self.other and self.other.ledger.id], arrays)

    def near(self, seekers: Table) -> Table:
        """Pairs of hashes: a `left` among the cached seekers, and a `right` that it is near."""
        found = [seekers.select(left="hash", right="hash").where("false")]
        if self.by_vector:
            found.append(self.by_vector.near(seekers))
        if self.by_signature:
            near = self.by_signature.near(seekers.where("signature IS NOT NULL"))
            found.append(near.where(f"similarity >= {_ALIKE}e0 AND rank <= {_BY_SIGNATURE}"))
        if self.by_palette:
            near = self.by_palette.near(seekers.where("palette IS NOT NULL"))
            found.append(near.where(f"similarity >= {_ALIKE_PALETTES}e0 AND rank <= {_BY_PALETTE}"))
        return Table.union(*found).distinct()


def signed(pictures: Table, settings: Settings, *, with_palettes: bool) -> Table:
    """Return the pictures, cached, after reading those that lack a signature or a palette."""
    pictures = pictures.cache()
    lacking = pictures.where(f"signature IS NULL OR (palette IS NULL AND {with_palettes})")
    if not (chunks := lacking.select("chunk").distinct().count()):
        return pictures
    made = by_chunk(partial(_sign, settings, with_palettes), lacking, chunks, _SIGNATURES)
    made = made.select("hash", new_signature="signature", new_palette="palette")
    both = pictures.join(made, "hash", how="left").with_columns(
        signature="coalesce(signature, new_signature)", palette="coalesce(palette, new_palette)"
    )
    return both.drop("new_signature", "new_palette").cache()


def _sign(settings: Settings, with_palettes: bool, chunks: Batches) -> Batches:
    max_pixels, levels = settings.ingest.max_pixels, settings.image.levels

    def signature_of(data: bytes) -> bytes:
        return signature(glance(data, max_pixels, levels).image)

    with ItemReader(settings.ingest) as reader:
        for chunk in chunks:
            if chunk["signature"].null_count:
                chunk = with_columns(chunk, signature=reader.results(items_of(chunk), signature_of))
            if with_palettes:
                found = reader.results(
                    items_of(chunk), lambda data: palette(data, max_pixels, levels)
                )
                chunk = with_columns(chunk, palette=found)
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
