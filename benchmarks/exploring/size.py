"""Search among a million vectors; and duplicates and topics on ten times the images."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from PIL import Image

from benchmarks.exploring.indexes import PAGE, PRESETS, scenes
from benchmarks.support.commands import command_line, fresh
from benchmarks.support.data import OBJECTS, SCENES, as_jpeg, write_shards
from benchmarks.support.memory import Usage, watch
from benchmarks.support.tables import Row, change, publish
from benchmarks.support.timing import duration, seconds
from spark_bovw.common.types import Floats
from spark_bovw.engine.files import PART_ROWS
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search import nearest
from spark_bovw.queries.similar import LoadedSegment, most_similar, projector

_VECTORS = 1_000_000
_QUERIES = 100
_TOP = 10
_SIZES = (2500, 25_000)
_SIDE = 256
_QUESTIONS = {
    "duplicates": {},
    **{f"topics --method {m}": {"method": m, "count": 15} for m in ("kmeans", "nmf", "lda")},
}


def blends(real: Floats) -> Iterator[Floats]:
    """Each is a real vector, with a lesser part of two others."""
    random = np.random.default_rng(0)
    for _ in range(_VECTORS // PART_ROWS):
        first, second, third = real[random.integers(len(real), size=(3, PART_ROWS))]
        yield at_unit_length(first + (second + third) / 2)


def _searched(preset: str) -> Row:
    index, (images, vectors) = scenes(preset)
    asked = np.linspace(0, len(vectors) - 1, _QUERIES, dtype=int)
    files = images["location"].take(asked).to_pylist()
    exact = []
    shards = []
    vectors_of = projector(index)
    for number, members in enumerate(blends(np.delete(vectors, asked, axis=0))):
        names = pa.table({"image_id": number * PART_ROWS + np.arange(PART_ROWS)})
        exact.append(LoadedSegment(PART_ROWS, partial(nearest.exactly, members), names.slice))
        shards.append(
            LoadedSegment(PART_ROWS, nearest.open_faiss(nearest.build_faiss(members)), names.slice)
        )

    def ask(segments: list[LoadedSegment], file: str) -> set[int]:
        return set(most_similar(segments, vectors_of([file]), _TOP)[0]["image_id"].to_pylist())

    recall = np.mean([len(ask(exact, file) & ask(shards, file)) / _TOP for file in files])
    times = (np.array([seconds(partial(ask, each, f)) for f in files]) for each in (shards, exact))
    return f"`{preset}`", f"{recall:.3f}", *map(duration, times)


def search() -> None:
    publish(
        PAGE, "search", ["Preset", "Recall at 10", "A query", "Exactly"], map(_searched, PRESETS)
    )


def _crops() -> Iterator[tuple[str, bytes]]:
    """The quarters of both data sets' photos, and then their middles."""
    files = [*SCENES.files, *OBJECTS.files]
    for part, corner in enumerate([(0, 0), (0, 2), (2, 0), (2, 2), (1, 1)]):
        for number in np.random.default_rng(part).permutation(len(files)):
            image = Image.open(files[number]).convert("RGB").resize((2 * _SIDE, 2 * _SIDE))
            left, top = np.multiply(corner, _SIDE // 2)
            yield (
                f"{part}-{number}.jpg",
                as_jpeg(image.crop((left, top, left + _SIDE, top + _SIDE))),
            )


def _usages(count: int) -> Iterator[Usage]:
    """Of `index`, and then of each question."""
    folder = fresh("growth")
    write_shards(folder / "images", "all", islice(_crops(), count))
    yield watch(command_line("index", images=folder / "images", out=folder / "index"))
    for question, options in _QUESTIONS.items():
        yield watch(
            command_line(question.split()[0], index=folder / "index", out=folder, **options)
        )


def growth() -> None:
    rows = []
    small, large = (list(_usages(count)) for count in _SIZES)
    indexing_seconds = large[0].seconds
    for command, before, after in zip(["index", *_QUESTIONS], small, large, strict=True):
        memory = change(before.peaks["driver"] / 1e6, after.peaks["driver"] / 1e6)
        share = f"{after.seconds / indexing_seconds:.2f}"
        rows.append((f"`{command}`", change(before.seconds, after.seconds), share, memory))
    fresh("growth")
    header = ["Command", "Seconds", "Over `index`, at the larger size", "Driver, MB"]
    publish(PAGE, "growth", header, rows)
