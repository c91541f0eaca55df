"""The accuracy and the cost of each channel in channels.toml, alone."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.support import in_memory
from benchmarks.support.commands import fresh
from benchmarks.support.data import BOTH, OBJECTS
from benchmarks.support.experiment import encoded, matrix, outcomes
from benchmarks.support.tables import publish
from benchmarks.support.timing import interleave, use_one_core

_SPLITS = 3
_TIMED_IMAGES = 30


def main() -> None:
    rows: dict[str, list[str]] = {}
    for data in BOTH:
        job = encoded(data, str(Path(__file__).with_suffix(".toml")), fresh("channels"), {})
        for name in job.settings.channels:
            found = outcomes(job, {name: matrix(job, name)}, data.train_per_class, splits=_SPLITS)
            accuracy = 100 * np.mean([each.mean_class_accuracy for each in found])
            rows.setdefault(name, [f"`{name}`"]).append(f"{accuracy:.1f}")
    use_one_core()
    images = OBJECTS.sample(_TIMED_IMAGES)
    work = [partial(in_memory.encode, job.index.codebooks.only([name]), images) for name in rows]
    for name, times in zip(rows, interleave(*work, rounds=5), strict=True):
        rows[name] += [f"{1000 * np.median(times) / len(images):.1f}"]
        rows[name] += [f"{job.settings.lengths[name]:,}"]
    fresh("channels")
    header = ("Channel", *(data.title for data in BOTH), "ms an image", "Values")
    publish("channels.md", "channels", header, rows.values())


if __name__ == "__main__":
    main()
