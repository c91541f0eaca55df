"""A model's labels for a task's chunks, from the images' bytes or from their encodings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from spark_bovw.archive.entries import OK, REJECTED, Entry, from_table, has_status, key_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.refusal import SceneLimit, TiffKind
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import Batches, as_lists, distinct, schema_of, with_columns
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.pictures import detail_of
from spark_bovw.index.verdicts import with_verdicts
from spark_bovw.learning.encoding import ImageFeatures, describe_pixels
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.score_columns import PROBABILITIES, RANKING


class _Decoded(NamedTuple):
    pixels: Image.Image
    detail: str | None
    hash: str


def ranking(predictor: Predictor, encodings: Encodings, top_k: int) -> pa.Table:
    """The columns of `RANKING`, and every class's `probabilities`."""
    margins, novelty, decisions = predictor.judge(encodings)
    order = np.argsort(-margins, axis=1, kind="stable")[:, :top_k]
    probabilities = predictor.probabilities(margins)
    top_labels = np.array(predictor.classes, object)[order]
    top_probabilities = np.take_along_axis(probabilities, order, axis=1)
    nulls = [None] * len(margins)
    columns = {
        "label": top_labels[:, 0],
        "score": margins.max(axis=1).astype(np.float64),
        "probability": top_probabilities[:, 0],
        "top_labels": top_labels.tolist(),
        "top_probabilities": as_lists(top_probabilities),
        "novelty": nulls if novelty is None else novelty,
        "decision": nulls if decisions is None else decisions.tolist(),
        "labels": predictor.tags(margins) if predictor.is_tagger else nulls,
        "probabilities": as_lists(probabilities),
    }
    return pa.table(columns, schema=schema_of(RANKING, PROBABILITIES))


def from_images(
    predictor: Predictor, top_k: int, base: Location, options: IngestOptions, chunks: Batches
) -> Batches:
    """Add each entry's status and ranking, reading its bytes only once."""
    recipe = predictor.codebooks.recipe
    limit = options.max_pixels
    levels = recipe.image.levels

    def decoded(data: bytes) -> _Decoded:
        seen = recipe.image.decoded(data, colour=recipe.needs_colour, max_pixels=limit)
        return _Decoded(seen.image, detail_of(data, seen, limit, levels), key_of(data))

    def described(
        chunk: pa.Table, verdicts: list[Entry], hashes: list[str | None]
    ) -> Iterator[ImageFeatures]:
        """Describe the readable images, and add each entry's verdict and hash to the lists."""
        for entry in reader.ahead(from_table(chunk)):
            verdict, found = reader.screened(entry, decoded)
            if found and found.detail:
                verdict = verdict._replace(detail=found.detail)
            verdicts.append(verdict)
            hashes.append(found.hash if found else None)
            if found:
                yield describe_pixels(recipe, found.pixels)

    with Reader(base, options, SceneLimit(predictor.usual_side)) as reader:
        for chunk in chunks:
            verdicts: list[Entry] = []
            hashes: list[str | None] = []
            encodings = predictor.codebooks.encode(described(chunk, verdicts, hashes))
            is_seen = predictor.has_seen([each for each in hashes if each], encodings)
            ranked = with_columns(ranking(predictor, encodings, top_k), is_seen=is_seen)
            rows = with_columns(with_verdicts(chunk, verdicts, options, levels), hash=hashes)
            is_ok = has_status(rows, OK)
            places = pa.array(is_ok.cumsum() - 1, mask=~is_ok)
            yield _beside(rows, ranked, places, predictor)


def from_encodings(
    predictor: Predictor, top_k: int, store: EncodingStore, chunks: Batches
) -> Batches:
    """Each row gains its ranking, which is null where it has no hash."""
    for rows in chunks:
        chunk = _without_large_scenes(rows, SceneLimit(predictor.usual_side))
        images = distinct(chunk.filter(chunk["hash"].is_valid()).sort_by("hash"), "hash")
        longest = max(predictor.codebooks.recipe.lengths.values())
        batches = store.batches(images, predictor.channels, longest)
        parts = batches if len(images) else [predictor.codebooks.encode([])]
        ranked = pa.concat_tables(ranking(predictor, each, top_k) for each in parts)
        yield _beside(chunk, ranked, pc.index_in(chunk["hash"], images["hash"]), predictor)


def _without_large_scenes(rows: pa.Table, limit: SceneLimit) -> pa.Table:
    """Reject an index's scenes that would be rejected if they were read from their files."""
    if "is_map" not in rows.column_names or not pc.any(rows["is_map"]).as_py():
        return rows
    verdicts = rows.select(["status", "reason", "detail", "hash"]).to_pydict()
    for number, row in enumerate(rows.select(["is_map", "width", "height"]).to_pylist()):
        kind = (
            TiffKind(is_map=True, side=max(row["width"], row["height"])) if row["is_map"] else None
        )
        if error := kind and limit.refusal(kind):
            for name, value in zip(
                verdicts, (REJECTED, error.reason, error.detail, None), strict=True
            ):
                verdicts[name][number] = value
    return with_columns(
        rows, **{name: pa.array(each, pa.string()) for name, each in verdicts.items()}
    )


def cut_as_in_training(options: IngestOptions, predictor: Predictor) -> IngestOptions:
    """A model that trained on tiles, frames or pages is given the same, unless the user says."""
    cutting = predictor.usual_images.cutting if predictor.usual_images else {}
    stated = options.model_fields_set
    inherited = {
        name: value
        for name, value in cutting.items()
        if name not in stated and not (name.startswith("tile") and "tile" in stated)
    }
    return options.model_copy(update=inherited)


def _beside(rows: pa.Table, ranked: pa.Table, places: pa.Array, predictor: Predictor) -> pa.Table:
    """Add to each row the ranking at its place, or nulls where the place is null."""
    columns = dict(zip(ranked.column_names, ranked.take(places).columns, strict=True))
    return with_columns(rows, **columns, model_id=predictor.model_id)
