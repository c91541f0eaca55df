"""Run every part, or the named ones: loops, images, run, small, demo, predict, pool, start."""

import json
from pathlib import Path

from benchmarks.speed import far_store, images, jobs, loops, small_jobs, start
from benchmarks.speed.cpus import held_to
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
    races, limits = loops.tables()
    _, on_avx2 = json.loads(held_to("AVX2", loops.__name__))
    publish("benchmarks.md", "loops", HEADER, races)
    header = ("Loop", "Operation", "Billions a second", "That operation alone", "Share")
    rows = ((*row, other[-1]) for row, other in zip(limits, on_avx2, strict=True))
    publish("benchmarks.md", "limits", (*header, "Share on AVX2"), rows)


def time_images() -> None:
    rows = [*(race.row for race in images.presets()), *images.other_cpus()]
    rows += (race.row for race in (*images.encoders(), images.large_jpegs(Model.load(_model()))))
    publish("benchmarks.md", "images", HEADER, rows)


def time_run() -> None:
    _model()
    publish("benchmarks.md", "run", HEADER, (race.row for race in jobs.training()))


def time_small() -> None:
    publish("benchmarks.md", "small", HEADER, (r.row for r in small_jobs.against_the_release()))


def time_demo() -> None:
    publish("benchmarks.md", "demo", HEADER, (race.row for race in jobs.demos()))


def time_predict() -> None:
    model = _model("default")
    races = jobs.short_prediction(model), far_store.far_prediction(model)
    publish("benchmarks.md", "predict", HEADER, (race.row for race in races))


def time_pool() -> None:
    publish("benchmarks.md", "pool", HEADER, (race.row for race in jobs.against_a_pool(_model())))


def time_start() -> None:
    publish("benchmarks.md", "start", HEADER, (race.row for race in start.at_once()))


if __name__ == "__main__":
    use_one_core()
    whole_jobs = time_run, time_small, time_demo, time_predict, time_pool, time_start
    run_parts(time_loops, time_images, *whole_jobs)
