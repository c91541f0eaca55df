"""A bounded sample of the training images, and any recipe's kernel matrices on it."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import cut
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine, Table
from spark_bovw.engine.tasks import Scratch, Stored
from spark_bovw.index import dictionaries
from spark_bovw.index.describer import TO_DESCRIBE, Describer
from spark_bovw.index.sampling import distinct_images, seeded_order
from spark_bovw.learning.channel import Channel
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.splitting import draw_folds
from spark_bovw.learning.trials import FOLDS
from spark_bovw.storage.location import Location

_SAMPLED = schema_of(TO_DESCRIBE, "label", "unit")
_FEWEST_EACH = 10  # Where classes are many, the sample has so many images each of some of them.
_TASK_IMAGES = 32
# Rough dictionaries rank the recipes as well as finished ones.
_DICTIONARY_IMAGES = 100
_DICTIONARY_PATCHES = 30_000
_DICTIONARY_ROUNDS = 1


class Matrices(NamedTuple):
    """Each channel's kernel matrix."""

    whole: dict[str, Floats]
    without_layout: dict[str, Floats]
    milliseconds: float


class _EncodedShare(NamedTuple):
    files: dict[str, Stored]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class TrialSample:
    engine: Engine
    base: Location
    rows: pa.Table
    labels: Integers
    folds: Integers

    @classmethod
    def draw(cls, training: Table, base: Location, count: int, seed: int) -> "TrialSample":
        """Take the classes' images in turn, so that small classes count as much as large ones."""
        images = distinct_images(training).select(*_SAMPLED.names)
        classes = images.group_by("label", size="count(*)")
        order = f"least(size, {_FEWEST_EACH}) DESC", seeded_order("label", seed)
        classes = classes.top(count // _FEWEST_EACH, *order).select("label")
        shuffled = seeded_order("hash", seed)
        turn = f"row_number() OVER (PARTITION BY label ORDER BY {shuffled})"
        images = images.join(classes, "label", how="semi").with_columns(turn=turn)
        rows = in_reading_order(images.top(count, "turn", shuffled).collect(_SAMPLED))
        labels = np.unique(rows["label"].to_pylist(), return_inverse=True)[1]
        folds: Integers = np.empty(0, np.int64)
        if len(rows):
            folds = draw_folds(labels, rows["unit"].to_pylist(), FOLDS, seed, 0)
        return cls(engine=training.engine, base=base, rows=rows, labels=labels, folds=folds)

    def matrices(self, settings: Settings) -> Matrices:
        """Tasks encode the images, and then a task for each channel compares them."""
        engine = self.engine
        describer = Describer(self.base, settings.ingest, settings.recipe)
        with engine.scope():
            scratch = engine.scratch()
            codebooks = self._codebooks(describer, settings, scratch.folder)
            shares = cut(self.rows, np.arange(0, len(self.rows), _TASK_IMAGES))
            encoded = engine.map(partial(_encoded, describer, codebooks, scratch), shares)
            work = [
                (channel, [share.files[name] for share in encoded])
                for name, channel in settings.channels.items()
            ]
            wholes, first_levels = zip(*engine.map(_compared, work), strict=True)
        # A worker's first share also pays for loading, which the median leaves out.
        times = [each.seconds / len(share) for each, share in zip(encoded, shares, strict=True)]
        return Matrices(
            whole=dict(zip(settings.channels, wholes, strict=True)),
            without_layout=dict(zip(settings.channels, first_levels, strict=True)),
            milliseconds=round(1000 * float(np.median(times)), 1),
        )

    def _codebooks(self, describer: Describer, settings: Settings, folder: Location) -> Codebooks:
        extract = settings.extract.model_copy(update={"sample_size": _DICTIONARY_PATCHES})
        options = settings.dictionaries.model_copy(update={"max_rounds": _DICTIONARY_ROUNDS})
        rough = settings.model_copy(update={"extract": extract, "dictionaries": options})
        stride = math.ceil(len(self.rows) / _DICTIONARY_IMAGES)
        few = self.rows.take(np.arange(0, len(self.rows), stride))
        extracted = dictionaries.extract_sample(
            self.engine, few, describer, rough.channels, rough, folder
        )
        learned, _ = dictionaries.learn(self.engine, folder, extracted, describer, rough)
        return Codebooks(rough.recipe, {name: each.dictionary for name, each in learned.items()})


def _encoded(
    describer: Describer, codebooks: Codebooks, scratch: Scratch, rows: pa.Table
) -> _EncodedShare:
    started = time.perf_counter()
    encodings = codebooks.encode(describer(codebooks.recipe.channels, rows))
    seconds = time.perf_counter() - started
    return _EncodedShare({name: scratch.store(each) for name, each in encodings.items()}, seconds)


def _compared(work: tuple[Channel, Sequence[Stored]]) -> tuple[Floats, Floats]:
    """A channel's kernel matrix, and the one that it would have without layout."""
    channel, files = work
    encodings = np.concatenate([file.load() for file in files])
    prepared = channel.kernel.prepare(encodings)
    whole = channel.kernel.block(prepared, prepared)
    if not channel.has_layout:
        return whole, whole
    prepared = channel.kernel.prepare(channel.first_cell(encodings))
    return whole, channel.kernel.block(prepared, prepared)
