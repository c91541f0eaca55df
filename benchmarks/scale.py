"""index, predict and a scalable run on tiny images, and on ten times as many.

Run it for shards and loose files, or for the one that is named.
"""

import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.support.commands import command_line, fresh, read_json
from benchmarks.support.data import SCENES, as_jpeg, write_files, write_shards
from benchmarks.support.memory import Usage, watch
from benchmarks.support.tables import Row, change, publish

_SIZES = {"shards": (100_000, 1_000_000), "loose": (25_000, 250_000)}
_TEST_SHARE = 0.1
_SIDE = 32
RECIPE = Path(__file__).with_suffix(".toml")
_WRITERS = {"shards": write_shards, "loose": write_files}


def crops(count: int, seed: int, different: int = 4) -> Iterator[tuple[str, bytes]]:
    """Random parts of Scene-15's images, of which each gives up to `different` in turn.

    A name after its end makes each file distinct.
    """
    random = np.random.default_rng(seed)
    sources = SCENES.files
    for source, numbers in zip(sources, np.array_split(range(count), len(sources)), strict=True):
        image = Image.open(source).reduce(4)
        corners = random.uniform(0, np.subtract(image.size, _SIDE), (different, 2))
        crops = [as_jpeg(image.resize((_SIDE, _SIDE), box=(*c, *(c + _SIDE)))) for c in corners]
        for number, crop in zip(numbers, cycle(crops)):
            name = f"{source.parent.name}/{seed}-{number}.jpg"
            yield name, crop + name.encode()


def _step(command: str, *settings: str, **options: object) -> Usage:
    usage = watch(command_line(command, *settings, **options))
    print(command, usage, flush=True)
    return usage


def _trial(kind: str, count: int) -> dict[str, Usage]:
    folder = fresh("scale")
    steps = {}
    images = folder / "images"
    run = folder / "run"
    _WRITERS[kind](images, "" if kind == "loose" else "all", crops(count, 0))
    split = f"split.test_fraction={_TEST_SHARE}"
    steps["run"] = _step("run", split, images=images, out=run, config=RECIPE)
    print({name: stage["seconds"] for name, stage in read_json(run / "run.json")["stages"].items()})
    steps["index"] = _step("index", images=images, out=folder / "i", config=RECIPE)
    steps["predict"] = _step("predict", images=images, out=folder / "p", model=run)
    return steps


def _growth(small: dict[str, Usage], large: dict[str, Usage]) -> Iterator[Row]:
    for command, before in small.items():
        after = large[command]
        peaks = (change(before.peaks[kind] / 1e6, after.peaks[kind] / 1e6) for kind in before.peaks)
        yield f"`{command}`", change(before.seconds, after.seconds), *peaks


def main() -> None:
    for kind in sys.argv[1:] or _WRITERS:
        small, large = (_trial(kind, size) for size in _SIZES[kind])
        fresh("scale")
        header = ["", "Seconds", "Driver, MB", "Largest worker, MB", "All processes, MB"]
        publish("benchmarks.md", f"scale, {kind}", header, _growth(small, large))


if __name__ == "__main__":
    main()
