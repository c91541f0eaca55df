"""Search by words: how well it finds, what the teacher costs, and what suggestions save."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from benchmarks.exploring.indexes import PAGE, classes_of
from benchmarks.exploring.labels import STEPS, curve
from benchmarks.exploring.size import blends
from benchmarks.support.commands import fresh, spark_bovw
from benchmarks.support.data import OBJECTS, SCENES, WORK, DataSet
from benchmarks.support.tables import Row, publish
from benchmarks.support.timing import duration, interleave, use_one_core, with_range
from spark_bovw.common.types import Floats, Integers
from spark_bovw.engine.embedded import EmbeddedEngine
from spark_bovw.index.segments import Sample, segments_of
from spark_bovw.index.words import Words
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.search import nearest
from spark_bovw.learning.words import TextOptions, WordMap, as_phrase, first_examples
from spark_bovw.queries.review.picks import pick_by_names
from spark_bovw.queries.similar import LoadedSegment, most_similar
from spark_bovw.storage.location import Location
from spark_bovw.train.opening import open_finished

_SEEDS = range(5)
_RARE_CLASSES = 15
_RARE = 5


@cache
def _taught(data: DataSet, one_in: int) -> tuple[Words, Sample, list[str]]:
    """An index's words, its images, and their classes' names. `Faces_easy` repeats `Faces`."""
    out = WORK / f"words-{data.name}-{one_in}"
    count = len(data.files) // one_in
    spark_bovw("index", f"text.examples={count}", images=data.folder, out=out, config="text")
    index = open_finished(Location.parse(out))
    (segment,) = segments_of(index)
    images, vectors = segment.whole().pictures()
    folders = np.array([Path(name).parent.name for name in images["image_id"].to_pylist()])
    kept = folders != "Faces_easy"
    return (
        Words.required(index),
        Sample(images.filter(kept), vectors[kept]),
        sorted(set(folders[kept])),
    )


@cache
def _cosines(data: DataSet, one_in: int) -> tuple[Floats, Floats, Integers]:
    """The images' vectors and the classes' phrases in the teacher's space, and the labels."""
    words, sample, names = _taught(data, one_in)
    phrases = words.teacher.reader()(list(map(as_phrase, names)))
    return words.fitted().vectors(sample)[0], phrases, classes_of(sample.images)


def _precision(cosines: Floats, labels: Integers, top: int) -> Floats:
    """For each class."""
    best = np.argsort(-cosines, axis=0)[:top]
    return np.asarray(np.mean(labels[best] == np.arange(cosines.shape[1]), axis=0))


def _rare(seed: int, count: int) -> tuple[float, float]:
    """Precision at 5 and at 1, for classes that have only five images in the archive."""
    taught, phrases, labels = _cosines(OBJECTS, 1)
    _, sample, _ = _taught(OBJECTS, 1)
    cheap = sample.vectors
    random = np.random.default_rng(seed)
    rare = random.choice(len(phrases), _RARE_CLASSES, replace=False)
    left = [random.choice(np.flatnonzero(labels == each), _RARE, replace=False) for each in rare]
    rows = np.append(np.flatnonzero(~np.isin(labels, rare)), left)
    seen = rows[first_examples(cheap[rows], len(rows) // count, seed)] if count > 1 else rows
    vectors = WordMap.fit(cheap[seen], taught[seen])(cheap)
    vectors[seen] = taught[seen]
    five, one = (_precision(vectors[rows] @ phrases.T, labels[rows], n)[rare] for n in (_RARE, 1))
    return five.mean(), one.mean()


def phrases() -> None:
    rows = list[Row]()
    for data, one_in in ((OBJECTS, 1), (OBJECTS, 10), (SCENES, 10)):
        vectors, asked, labels = _cosines(data, one_in)
        cosines = vectors @ asked.T
        share = "all" if one_in == 1 else f"1 in {one_in}"
        accuracy = np.mean(cosines.argmax(axis=1) == labels)
        precision = _precision(cosines, labels, 10).mean()
        rare = ["", ""]
        if data is OBJECTS:
            rare = [f"{x:.2f}" for x in np.mean([_rare(seed, one_in) for seed in _SEEDS], axis=0)]
        rows.append((f"{data.title}, {share}", f"{accuracy:.1%}", f"{precision:.3f}", *rare))
    header = ["Taught", "Accuracy", "Precision at 10", "Rare: at 5", "Rare: at 1"]
    publish(PAGE, "phrases", header, rows, timed=False)


def suggestions() -> None:
    words, sample, names = _taught(SCENES, 10)

    def by_names(free: Integers, count: int, seed: int) -> tuple[Integers, Integers]:
        images = sample.images.take(free).append_column("place", pa.array(range(len(free))))
        pool = Sample(images, sample.vectors[free])
        found = pick_by_names(EmbeddedEngine(), words.index, pool, names, count, seed)
        return found["place"].to_numpy(), np.searchsorted(names, found["suggested"].to_pylist())

    rows = list[Row]()
    for title, first in (("Without `--classes`", None), ("With `--classes`", by_names)):
        steps = [list(curve(words.index, sample, seed, STEPS[:4], first)) for seed in _SEEDS]
        rows.append((title, *(f"{a:.1%} after {n:.0f}" for a, n in np.mean(steps, axis=0))))
    publish(PAGE, "suggestions", ["Images shown", *STEPS[:4]], rows, timed=False)


def teacher() -> None:
    import torch
    from transformers import SiglipVisionModel

    def indexing(preset: str, *settings: str) -> None:
        spark_bovw("index", *settings, images=SCENES.folder, out=fresh("teacher"), config=preset)

    words, sample, _ = _taught(SCENES, 10)
    sparse = partial(indexing, "text", f"text.examples={len(SCENES.files) // 100}")
    whole = interleave(sparse, partial(indexing, "network-fast"), rounds=1, warm_up=False)

    use_one_core()
    torch.set_num_threads(1)
    theirs = SiglipVisionModel.from_pretrained(TextOptions.model_construct().source).eval()
    image = Image.open(OBJECTS.files[0]).convert("RGB").resize(words.teacher.size)
    pixels = torch.from_numpy(np.array(image, "f") / 127.5 - 1).permute(2, 0, 1)[None]
    with torch.inference_mode():
        towers = interleave(
            partial(words.teacher.describe, image), lambda: theirs(pixels), rounds=9
        )

    segments = []
    read = partial(words.teacher.reader(), ["a photo of a kitchen"])
    for members in blends(at_unit_length(words.fitted().vectors(sample)[0])):
        search = nearest.open_faiss(nearest.build_faiss(members))
        segments.append(
            LoadedSegment(len(members), search, pa.table({"id": range(len(members))}).slice)
        )
    searches = interleave(lambda: most_similar(segments, read(), 10), read, rounds=15)

    compared = {
        "The image tower, against PyTorch in float32": towers,
        "`index` on Scene-15 with 1 in 100 taught, against `network-fast`": whole,
        "A search of a million, against the text tower alone": searches,
    }
    rows = [(k, duration(a), duration(b), with_range(a / b, 2)) for k, (a, b) in compared.items()]
    publish(PAGE, "teacher", ["Work", "It takes", "The other takes", "Ratio"], rows)
