"""Run every part, or the named ones: loops, images, run, engines, predict, pool."""

from pathlib import Path

import numpy as np

from benchmarks.speed import far_store, images, jobs, loops
from benchmarks.speed.race import HEADER
from benchmarks.support.commands import run_parts, train
from benchmarks.support.data import SCENES, WORK
from benchmarks.support.tables import publish
from benchmarks.support.timing import use_one_core
from spark_bovw import Model


def _model(preset: str = "paper") -> Path:
    """Training it also compiles all that the timed jobs need."""
    train(SCENES, preset, WORK / preset)
    return WORK / preset


def time_loops() -> None:
    races, limits = [], []
    for loop in loops.all_loops():
        reached, most = loop.operations / np.median(loop.race.times[0]), loop.limit.rate()
        rates = (f"{reached / 1e9:.1f}", f"{most / 1e9:.1f}", f"{reached / most:.0%}")
        races.append(loop.race.row)
        limits.append((loop.race.measure, loop.limit.unit, *rates))
    publish("benchmarks.md", "loops", HEADER, races)
    header = ("Loop", "Operation", "Billions a second", "That operation alone", "Share")
    publish("benchmarks.md", "limits", header, limits)


def time_images() -> None:
    races = [
        *images.presets(),
        *images.other_cpus(),
        *images.encoders(),
        images.large_jpegs(Model.load(_model())),
    ]
    publish("benchmarks.md", "images", HEADER, (race.row for race in races))


def time_run() -> None:
    _model()
    publish("benchmarks.md", "run", HEADER, (jobs.training().row, jobs.first_run().row))


def time_engines() -> None:
    _model(), _model("default")
    publish("benchmarks.md", "engines", HEADER, (race.row for race in jobs.against_spark()))


def time_predict() -> None:
    races = jobs.short_prediction(model := _model("default")), far_store.far_prediction(model)
    publish("benchmarks.md", "predict", HEADER, (race.row for race in races))


def time_pool() -> None:
    publish("benchmarks.md", "pool", HEADER, (race.row for race in jobs.against_a_pool(_model())))


if __name__ == "__main__":
    use_one_core()
    run_parts(time_loops, time_images, time_run, time_engines, time_predict, time_pool)
