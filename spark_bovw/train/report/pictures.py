"""The report's pictures from the archive. An image that is missing is left out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import SCHEMA, from_table
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import first_rows
from spark_bovw.common.types import Floats, Integers, Result
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError, StorageError
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, join
from spark_bovw.learning.vocabulary.fitting import sample_image
from spark_bovw.report.thumbnails import data_uri
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import INVENTORY, FinishedRun

_CHANNELS = 8
_WORDS = 24  # of each channel
_PATCHES = 4  # of each word
_PATCH_SIDE = 40
_SOURCE_IMAGES = 48
_PATCHES_PER_IMAGE = 200


@dataclass(frozen=True)
class ImageFiles:
    """The archive from which a report takes its pictures."""

    source: str
    base: Location
    settings: Settings
    entries: Callable[[Sequence[str]], pa.Table]
    """Gives the rows of `SCHEMA` that have these values of `image_id`."""

    def drawn(self, image_ids: Sequence[str], draw: Callable[[bytes], str]) -> dict[str, str]:
        if not image_ids:
            return {}
        entries = in_reading_order(self.entries(image_ids))
        return dict(_read(self.base, self.settings, entries, draw))


class _Source(NamedTuple):
    """An image from which patches are cut."""

    image: Image.Image
    features: ImageFeatures


def inventory_entries(run: FinishedRun, image_ids: Sequence[str]) -> pa.Table:
    return _entries(run, pc.field("image_id").isin(image_ids), len(image_ids))


def word_patches(run: FinishedRun, codebooks: Codebooks) -> dict[str, str]:
    """Draw a sheet for each channel, in which each column shows the patches nearest to one word."""
    names = [name for name, each in codebooks.dictionaries.items() if each.words is not None]
    if not names:
        return {}
    entries = _entries(run, pc.field("split") == "train", _SOURCE_IMAGES)
    found = _read(run.base, run.settings, entries, partial(_source, codebooks))
    sources = [source for _, source in found]
    if not sources:
        return {}
    return {name: data_uri(_sheet(codebooks, name, sources)) for name in names[:_CHANNELS]}


def _entries(run: FinishedRun, condition: pc.Expression, count: int) -> pa.Table:
    """Return up to `count` inventory rows that meet the condition, sampled by lowest hash."""
    batches = read_batches(run.out / INVENTORY, [*SCHEMA.names, "image_id", "hash"])
    matching = (rows.filter(condition) for rows in batches)
    return in_reading_order(first_rows(matching, [("hash", "ascending")], count))


def _read(
    base: Location, settings: Settings, entries: pa.Table, work: Callable[[bytes], Result]
) -> Iterator[tuple[str, Result]]:
    with suppress(InputError, StorageError), Reader(base, settings.ingest) as reader:
        for entry in from_table(entries):
            _, result = reader.attempt(entry, work)
            if result is not None:
                yield entry.image_id, result


def _source(codebooks: Codebooks, data: bytes) -> _Source:
    recipe = codebooks.recipe
    upright = recipe.image.model_copy(update={"symmetry": "none"})  # as the patches are shown
    described = describe(recipe.model_copy(update={"image": upright}), data)
    sample = sample_image(described, _PATCHES_PER_IMAGE, 0, str(len(data)))
    shown = recipe.image.shown(data)
    return _Source(shown if recipe.needs_colour else shown.convert("L"), sample)


def _sheet(codebooks: Codebooks, name: str, sources: Sequence[_Source]) -> Image.Image:
    channel = codebooks.recipe.channels[name]
    dictionary = codebooks.dictionaries[name]
    features = join([each.features for each in sources])[channel.descriptor]
    patch_counts = [len(each.features[channel.descriptor]) for each in sources]
    owners = np.repeat(np.arange(len(sources)), patch_counts)
    points = channel.points(features, dictionary.projection).astype("f")
    step = max(1, len(dictionary["words"]) // _WORDS)
    words = dictionary["words"][::step][:_WORDS]
    pitch = _PATCH_SIDE + 3
    distances = np.einsum("ij,ij->i", points, points) - 2 * words @ points.T
    sheet = Image.new("RGB", (_WORDS * pitch, _PATCHES * pitch), "white")
    for column, to_word in enumerate(distances):
        for row, patch in enumerate(_nearest_of_each_image(to_word, owners)[:_PATCHES]):
            cut = _crop(sources[owners[patch]].image, features.frames[patch])
            sheet.paste(cut, (column * pitch, row * pitch))
    return sheet


def _nearest_of_each_image(distances: Floats, owners: Integers) -> Integers:
    order = np.argsort(distances, kind="stable")
    _, firsts = np.unique(owners[order], return_index=True)
    return order[np.sort(firsts)]


def _crop(image: Image.Image, frame: Floats) -> Image.Image:
    x, y, reach = frame * (image.width, image.height, image.width / 2)
    reach = min(reach, *np.divide(image.size, 2))
    x, y = np.clip((x, y), reach, np.subtract(image.size, reach))  # to stay inside the image
    box = (x - reach, y - reach, x + reach, y + reach)
    return image.transform(
        (_PATCH_SIDE,) * 2, Image.Transform.EXTENT, box, Image.Resampling.BICUBIC
    )
