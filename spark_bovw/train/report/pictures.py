"""The report's pictures from the archive. An image that is missing is left out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import SCHEMA, from_table
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import first_rows
from spark_bovw.common.types import Floats, Integers, Json, Result
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError, StorageError
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, join
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.vocabulary.fitting import sample_image
from spark_bovw.report.explain import flaw_map
from spark_bovw.report.figures import SIDE, data_uri, thumbnailer
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY, TEST_PREDICTIONS, Run

MISTAKES, FLAW_MAPS = 24, 6
_CHANNELS, _WORDS, _PATCHES, _PATCH_SIDE = 8, 24, 4, 40
_SOURCE_IMAGES, _PATCHES_PER_IMAGE = 48, 200


def confident_mistakes(run: Run, predictor: Predictor) -> list[Json]:
    """Return the surest mistakes, with pictures; for a flaw model, misses and then false alarms."""
    if not run.metrics["n_test"] or "confusion_matrix" not in run.metrics:
        return []

    def surest(condition: pc.Expression, count: int) -> pa.Table:
        columns = ["image_id", "true_label", "label", "probability"]
        columns += ["novelty"] * predictor.finds_flaws
        batches = (b.filter(condition) for b in read_batches(run.out / TEST_PREDICTIONS, columns))
        return first_rows(batches, [("probability", "descending")], count)

    if predictor.finds_flaws:
        passed, is_good = (pc.field(n) == predictor.classes[0] for n in ("label", "true_label"))
        wrong = pa.concat_tables(
            surest(c, FLAW_MAPS) for c in (passed & ~is_good, is_good & ~passed)
        )
    else:
        wrong = surest(pc.field("label") != pc.field("true_label"), MISTAKES)
    entries = _entries(run, pc.field("image_id").isin(wrong["image_id"].combine_chunks()), MISTAKES)
    return pictured(wrong, entries, run.base, predictor, run.settings)


def pictured(
    rows: pa.Table, entries: pa.Table, base: Location, predictor: Predictor, settings: Settings
) -> list[Json]:
    def with_map(data: bytes) -> str:
        return data_uri(flaw_map(predictor, data, 2 * SIDE)[1])

    draw = with_map if predictor.finds_flaws else thumbnailer(settings)
    found = dict(_read(base, settings, in_reading_order(entries), draw))
    return [row | {"uri": found.get(row["image_id"])} for row in rows.to_pylist()]


def word_patches(run: Run, codebooks: Codebooks) -> dict[str, str]:
    """Draw a sheet for each channel, in which each column shows the patches nearest to one word."""
    names = [name for name, each in codebooks.dictionaries.items() if each.words is not None]
    entries = _entries(run, pc.field("split") == "train", _SOURCE_IMAGES)
    sources = [
        each for _, each in _read(run.base, run.settings, entries, partial(_source, codebooks))
    ]
    if not sources:
        return {}
    return {name: data_uri(_sheet(codebooks, name, sources)) for name in names[:_CHANNELS]}


def _entries(run: Run, condition: pc.Expression, count: int) -> pa.Table:
    """Return up to `count` inventory rows that meet the condition, sampled by lowest hash."""
    batches = read_batches(run.out / INVENTORY, [*SCHEMA.names, "image_id", "hash"])
    return in_reading_order(
        first_rows((rows.filter(condition) for rows in batches), [("hash", "ascending")], count)
    )


def _read(
    base: Location, settings: Settings, entries: pa.Table, work: Callable[[bytes], Result]
) -> Iterator[tuple[str, Result]]:
    with suppress(InputError, StorageError), Reader(base, settings.ingest) as reader:
        for entry in from_table(entries):
            if (result := reader.attempt(entry, work)[1]) is not None:
                yield entry.image_id, result


def _source(codebooks: Codebooks, data: bytes) -> tuple[Image.Image, ImageFeatures]:
    recipe = codebooks.recipe
    sample = sample_image(describe(recipe, data), _PATCHES_PER_IMAGE, 0, str(len(data)))
    shown = recipe.image.shown(data)
    return shown if recipe.needs_colour else shown.convert("L"), sample


def _sheet(
    codebooks: Codebooks, name: str, sources: list[tuple[Image.Image, ImageFeatures]]
) -> Image.Image:
    channel, dictionary = codebooks.recipe.channels[name], codebooks.dictionaries[name]
    features = join([described for _, described in sources])[channel.descriptor]
    owners = np.repeat(np.arange(len(sources)), [len(d[channel.descriptor]) for _, d in sources])
    points, words = channel.points(features, dictionary.projection).astype("f"), dictionary["words"]
    words, pitch = words[:: max(1, len(words) // _WORDS)][:_WORDS], _PATCH_SIDE + 3
    distances = np.einsum("ij,ij->i", points, points) - 2 * words @ points.T
    sheet = Image.new("RGB", (_WORDS * pitch, _PATCHES * pitch), "white")
    for column, to_word in enumerate(distances):
        for row, patch in enumerate(_nearest_of_each_image(to_word, owners)[:_PATCHES]):
            cut = _crop(sources[owners[patch]][0], features.frames[patch])
            sheet.paste(cut, (column * pitch, row * pitch))
    return sheet


def _nearest_of_each_image(distances: Floats, owners: Integers) -> Integers:
    order = np.argsort(distances, kind="stable")
    return order[np.sort(np.unique(owners[order], return_index=True)[1])]


def _crop(image: Image.Image, frame: Floats) -> Image.Image:
    x, y, reach = frame * (image.width, image.height, image.width / 2)
    reach = min(reach, *np.divide(image.size, 2))
    x, y = np.clip((x, y), reach, np.subtract(image.size, reach))  # to stay inside the image
    box = (x - reach, y - reach, x + reach, y + reach)
    return image.transform(
        (_PATCH_SIDE,) * 2, Image.Transform.EXTENT, box, Image.Resampling.BICUBIC
    )
