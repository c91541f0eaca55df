"""From bytes to encodings, on one core. As a script: the `paper` preset alone, as JSON."""

import io
import json
import os
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.peer import encoding
from benchmarks.speed import workload
from benchmarks.speed.race import Race
from benchmarks.support import in_memory
from benchmarks.support.commands import quietly
from benchmarks.support.data import HANDCRAFTED, OBJECTS, ROOT, SCENES, WORK, camera_jpeg
from benchmarks.support.timing import interleave, use_one_core
from spark_bovw import Model
from spark_bovw.common.types import Floats
from spark_bovw.config.loading import load_settings

_PEER = "VLFeat + faiss, `paper`"


def _encode(*presets: str, images: list[bytes]) -> Floats:
    """Seconds an image: a row for each preset, and a last for the peer."""
    peer = encoding.Encoder(workload.paper_words())
    ours = [partial(in_memory.encode, workload.codebooks(preset), images) for preset in presets]
    return interleave(*ours, lambda: list(map(peer, images)), rounds=workload.ROUNDS) / len(images)


def presets() -> Iterator[Race]:
    for data in (SCENES, OBJECTS):
        *ours, theirs = _encode(*HANDCRAFTED, images=data.sample(workload.IMAGES))
        for preset, times in zip(HANDCRAFTED, ours, strict=True):
            measure = f"`{preset}`, {data.title}: {1 / np.median(times):.0f} images a second"
            yield Race(measure, _PEER, np.array([times, theirs]))


def other_cpus() -> Iterator[Race]:
    """Our code is compiled for a lesser CPU. BLAS and the peer still use all of this one."""
    cpus = {
        "AVX2": ("haswell", "+avx,+avx2,+fma,+ssse3,+sse4.2"),
        "SSE4": ("nehalem", "+ssse3,+sse4.2"),
        "plain x86-64": ("generic", ""),
    }
    for title, (name, features) in cpus.items():
        chosen = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
        environment = os.environ | chosen | {"NUMBA_CACHE_DIR": str(WORK / f"numba-{name}")}
        times = json.loads(quietly([sys.executable, "-m", __name__], environment))
        yield Race(f"`paper`, Scene-15, compiled for {title}", _PEER, np.array(times))


def encoders() -> Iterator[Race]:
    settings = load_settings(str(ROOT / "benchmarks/channels.toml"))
    names = ("sift", "sift_soft", "sift_llc")
    settings = settings.model_copy(update={"channels": {n: settings.channels[n] for n in names}})
    codebooks, images = in_memory.fit_codebooks(settings, OBJECTS.sample(101)), OBJECTS.sample(45)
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
    measure = f"`Model.predict`, a 12-megapixel JPEG of {np.mean([*map(len, photos)]) / 1e6:.1f} MB"
    agreement = f"{same} of {len(photos)} labels equal"
    return Race(measure, "a full-size decode first", times / len(photos), agreement)


if __name__ == "__main__":
    use_one_core()
    print(json.dumps(_encode("paper", images=workload.images()).tolist()))
