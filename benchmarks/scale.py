"""Training and prediction on 10,000 and on 100,000 crops of Scene-15, in tar shards."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.support.commands import command_line, fresh, read_json
from benchmarks.support.data import SCENES, as_jpeg, write_shards
from benchmarks.support.memory import Usage, watch
from benchmarks.support.tables import Row, publish

_SIZES = (10_000, 100_000)
_TRAINING_CROPS, _TEST_CROPS = 25, 4  # of each source image
_SIDE = 200
_FIXED_HEAP = {"PYSPARK_SUBMIT_ARGS": "--driver-memory 1g pyspark-shell"}


@dataclass(frozen=True)
class Trial:
    usage: dict[str, Usage]
    accuracy: float
    stored: int


def _crops(sources: Sequence[Path], count: int) -> Iterator[tuple[str, bytes]]:
    random = np.random.default_rng(0)
    for source in sources:
        image = Image.open(source)
        for number in range(count):
            size = np.minimum(random.integers(_SIDE - 10, _SIDE + 11, 2), image.size)
            corner = random.integers(0, np.subtract(image.size, size) + 1)
            crop = image.crop((*corner, *(corner + size)))
            yield f"{source.parent.name}/{source.stem}-{number}.jpg", as_jpeg(crop)


def _trial(training: Sequence[Path], held_out: Sequence[Path]) -> Trial:
    folder, environment = fresh("scale"), os.environ | _FIXED_HEAP
    images, run = folder / "shards", folder / "run"
    write_shards(images, "train", _crops(training, _TRAINING_CROPS))
    write_shards(images, "test", _crops(held_out, _TEST_CROPS))
    command = command_line("run", "classifier.solver=scalable", images=images, out=run)
    usage = {"run": watch(command, environment)}
    for shard in images.glob("test-*"):
        shard.unlink()
    command = command_line("predict", model=run, images=images, out=folder / "predicted")
    usage["predict"] = watch(command, environment)
    print({name: stage["seconds"] for name, stage in read_json(run / "run.json")["stages"].items()})
    stored = sum(file.stat().st_size for file in run.rglob("*"))
    return Trial(usage, read_json(run / "metrics.json")["mean_class_accuracy"], stored)


def _measured(small: Trial, large: Trial) -> Iterator[Row]:
    def row(title: str, before: float, after: float) -> Row:
        return title, f"{before:,.0f}", f"{after:,.0f}", f"{after / before:.2f}"

    yield "Mean class accuracy", f"{small.accuracy:.2%}", f"{large.accuracy:.2%}", ""
    yield row("Run folder, MB", small.stored / 1e6, large.stored / 1e6)
    titles = {"driver": "Python driver", "worker": "largest Python worker", "jvm": "JVM"}
    for command, before in small.usage.items():
        after = large.usage[command]
        yield row(f"`{command}`: seconds", before.seconds, after.seconds)
        for kind, title in titles.items():
            yield row(
                f"`{command}`: {title}, MB", before.peaks[kind] / 1e6, after.peaks[kind] / 1e6
            )


def _extrapolated(small: Trial, large: Trial, count: int) -> Row:
    def line(before: float, after: float) -> float:
        slope = max(after - before, 0) / (_SIZES[1] - _SIZES[0])
        return after + slope * (count - _SIZES[1])

    pairs = [(small.usage[command], large.usage[command]) for command in small.usage]
    hours = [line(a.seconds, b.seconds) * (os.cpu_count() or 1) / 3600 for a, b in pairs]
    memory = [line(a.peaks["driver"], b.peaks["driver"]) / 1e9 for a, b in pairs]
    figures = (*hours, *memory, line(small.stored, large.stored) / 1e9)
    return f"{count:,}", *(f"{float(f'{figure:.2g}'):,g}" for figure in figures)


def main() -> None:
    distinct = sorted({file.read_bytes(): file for file in SCENES.files}.values())
    sources = [distinct[number] for number in np.random.default_rng(0).permutation(len(distinct))]
    held_out = sources[_SIZES[1] // _TRAINING_CROPS :]
    small, large = (_trial(sources[: size // _TRAINING_CROPS], held_out) for size in _SIZES)
    fresh("scale")
    header = ["", *(f"{size:,} images" for size in _SIZES), "Ratio"]
    publish("benchmarks.md", "scale", header, _measured(small, large))
    header = ["Images", "`run`, core-hours", "`predict`, core-hours"]
    header += ["`run` driver, GB", "`predict` driver, GB", "Run folder, GB"]
    rows = (_extrapolated(small, large, 10**power) for power in (6, 7, 8))
    publish("operations.md", "sizing", header, rows)


if __name__ == "__main__":
    main()
