"""From bytes to encodings, on one core. As a script: rows of JSON, for a CPU and presets."""

import io
import json
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.peer import encoding
from benchmarks.speed import workload
from benchmarks.speed.cpus import held_to
from benchmarks.speed.race import Race, cosines
from benchmarks.support import in_memory
from benchmarks.support.data import HANDCRAFTED, OBJECTS, ROOT, SCENES, DataSet, camera_jpeg
from benchmarks.support.tables import Row
from benchmarks.support.timing import interleave, use_one_core
from spark_bovw import Model
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.packing import unpack

_PEER = "VLFeat + faiss, `paper`"


def _races(data: DataSet, *presets: str, title: str = "") -> Iterator[Race]:
    images = data.sample(workload.IMAGES)
    peer = encoding.Encoder(workload.paper_words())
    work = [partial(in_memory.encode, workload.codebooks(preset), images) for preset in presets]
    batch_times = interleave(*work, lambda: list(map(peer, images)), rounds=workload.ROUNDS)
    *ours, theirs = batch_times / len(images)
    for preset, times, encoded in zip(presets, ours, work, strict=True):
        measure = f"`{preset}`, {title or data.title}: {1 / np.median(times):.0f} images a second"
        agreement = "another recipe"
        if preset == "paper":
            histograms = np.array([np.concatenate(peer(image)) for image in images])
            alike = cosines(unpack(np.hstack(list(encoded().values()))), histograms)
            agreement = f"mean cosine {alike.mean():.3f}"
        yield Race(measure, _PEER, np.array([times, theirs]), agreement)


def presets() -> Iterator[Race]:
    for data in (SCENES, OBJECTS):
        yield from _races(data, *HANDCRAFTED)


def other_cpus() -> Iterator[Row]:
    for cpu, names in (("AVX2", HANDCRAFTED), ("SSE4", ["paper"]), ("plain x86-64", ["paper"])):
        yield from json.loads(held_to(cpu, __name__, cpu, *names))


def encoders() -> Iterator[Race]:
    settings = load_settings(str(ROOT / "benchmarks/channels.toml"))
    names = ("sift", "sift_soft", "sift_llc")
    settings = settings.model_copy(update={"channels": {n: settings.channels[n] for n in names}})
    codebooks = in_memory.fit_codebooks(settings, OBJECTS.sample(101))
    images = OBJECTS.sample(45)
    work = (partial(in_memory.encode, codebooks.only([name]), images) for name in names)
    hard, *others = interleave(*work, rounds=workload.ROUNDS) / len(images)
    for name, times in zip(names[1:], others, strict=True):
        yield Race(f"`{name}`, Caltech-101", "`sift`, which is `hard`", np.array([times, hard]))


def large_jpegs(model: Model) -> Race:
    photos = list(map(camera_jpeg, OBJECTS.sample(8)))

    def decoded_in_full() -> list[str]:
        return [model.predict([Image.open(io.BytesIO(data))])[0] for data in photos]

    times = interleave(partial(model.predict, photos), decoded_in_full, rounds=workload.ROUNDS)
    same = np.sum(np.array(model.predict(photos)) == decoded_in_full())
    measure = (
        f"`Model.predict`, a 12-megapixel JPEG of {np.mean(list(map(len, photos))) / 1e6:.1f} MB"
    )
    agreement = f"{same} of {len(photos)} labels equal"
    return Race(measure, "a full-size decode first", times / len(photos), agreement)


if __name__ == "__main__":
    use_one_core()
    races = _races(SCENES, *sys.argv[2:], title=f"Scene-15, {sys.argv[1]}")
    print(json.dumps([race.row for race in races]))
