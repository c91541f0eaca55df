"""A model's answers for unchanged images, for spoiled ones, and for classes that it never saw."""

import io
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
from PIL import Image, ImageFilter

from benchmarks.exploring.indexes import classes_of, indexed
from benchmarks.support.data import WORK, DataSet, as_jpeg
from benchmarks.support.in_memory import encode, fit_predictor
from spark_bovw.common.arrow import with_columns
from spark_bovw.common.types import Integers
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import segments_of
from spark_bovw.learning.encoding import select
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.splitting import ranks_in_class
from spark_bovw.storage.location import Location
from spark_bovw.train.scoring import ranking

_SPOILED_IMAGES = 900
_UNSEEN_CLASSES = 0.2


def darkened(level: float, image: Image.Image) -> Image.Image:
    return image.point(lambda value: round(level * value))


def blurred(radius: float, image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(radius))


def noisy(deviation: float, image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    noise = np.random.default_rng(int(pixels.sum())).normal(0, deviation, (*pixels.shape[:2], 1))
    return Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8))


SPOILERS: dict[tuple[str, float], Callable[[Image.Image], Image.Image]] = {
    **{("darkening", level): partial(darkened, level) for level in (0.75, 0.6, 0.4)},
    **{("blur", radius): partial(blurred, radius) for radius in (0.7, 1, 2)},
    **{("noise", deviation): partial(noisy, deviation) for deviation in (6, 12, 25)},
}


@dataclass(frozen=True)
class Answers:
    """Each table has `label`, `probability`, `novelty`, `truth` and `is_right`."""

    model: Predictor
    unchanged: pa.Table
    strangers: pa.Table
    spoiled: Mapping[tuple[str, float], pa.Table]
    """These also have `was_right`, for the same image before it was spoiled."""


@cache
def _described(data: DataSet) -> tuple[Snapshot, pa.Table, Encodings]:
    suffix = "" if data.name == "scene15" else f"-{data.name}"
    index = indexed(data.folder, WORK / f"index-default{suffix}", "default")
    (segment,) = segments_of(index)
    images = segment.whole().pictures().images
    return index, images, index.store.read(images, index.settings.channels)


@cache
def _spoiled(data: DataSet) -> tuple[Integers, dict[tuple[str, float], Encodings]]:
    """Some images' rows, and their encodings under each spoiler. All seeds share them."""
    index, images, _ = _described(data)
    rows = np.random.default_rng(0).permutation(len(images))[:_SPOILED_IMAGES]
    files = [Location.parse(each).read() for each in images["location"].take(rows).to_pylist()]

    def encoded(spoil: Callable[[Image.Image], Image.Image]) -> Encodings:
        opened = (Image.open(io.BytesIO(file)).convert("RGB") for file in files)
        return encode(index.codebooks, [as_jpeg(spoil(image)) for image in opened])

    with ThreadPoolExecutor(2) as pool:
        return rows, dict(zip(SPOILERS, pool.map(encoded, SPOILERS.values()), strict=True))


def answers(data: DataSet, seed: int) -> Answers:
    """Train on the usual number of images of most classes, and leave the other classes unseen."""
    index, images, encodings = _described(data)
    random = np.random.default_rng(seed)
    truth = classes_of(images)
    count = truth.max() + 1
    known = np.sort(random.permutation(count)[round(_UNSEEN_CLASSES * count) :])
    is_known = np.isin(truth, known)
    trains = is_known & (ranks_in_class(truth, random.random(len(truth))) < data.train_per_class)
    training = np.flatnonzero(trains)
    model = fit_predictor(
        index.settings,
        index.codebooks,
        select(encodings, training),
        np.searchsorted(known, truth[training]),
        known.astype(str).tolist(),
        images["hash"].take(training).to_pylist(),
    )

    def judged(some: Encodings, rows: Integers) -> pa.Table:
        found = ranking(model, some, 1).select(["label", "probability", "novelty"])
        is_right = np.array(found["label"].to_pylist(), int) == truth[rows]
        return with_columns(found, truth=truth[rows], is_right=is_right)

    plain = judged(encodings, np.arange(len(truth)))
    is_test = is_known & ~trains
    rows, spoiled = _spoiled(data)
    was_right = plain["is_right"].take(rows)
    return Answers(
        model=model,
        unchanged=plain.filter(is_test),
        strangers=plain.filter(~is_known),
        spoiled={
            name: with_columns(judged(some, rows), was_right=was_right).filter(is_test[rows])
            for name, some in spoiled.items()
        },
    )
