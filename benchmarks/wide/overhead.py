"""What Spark adds to the cost of a job, where each image is so cheap that it shows."""

import os

from benchmarks.scale import RECIPE, crops
from benchmarks.support.commands import flags, fresh, spark_bovw
from benchmarks.support.data import write_shards
from benchmarks.support.tables import publish
from benchmarks.wide.replay import CORES, print_profile, replay

_IMAGES = 100_000
_TRAINING_IMAGES = 5000


def _embedded_core_seconds(command: str, **options: object) -> float:
    before = os.times()
    spark_bovw(command, **options)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def overhead() -> None:
    folder = fresh("wide")
    images = folder / "images"
    write_shards(images, "all", crops(_IMAGES, seed=0))
    write_shards(folder / "training", "all", crops(_TRAINING_IMAGES, seed=1))
    spark_bovw("run", images=folder / "training", out=folder / "run", config=RECIPE)
    jobs = {"index": {"config": RECIPE}, "predict": {"model": folder / "run"}}
    rows = []
    for command, options in jobs.items():
        embedded = _embedded_core_seconds(command, images=images, out=fresh("wide/out"), **options)
        job = replay(CORES, command, flags(images=images, out=fresh("wide/out"), **options))
        print_profile(job)
        figures = embedded, job.core_seconds, job.wide_seconds
        ratio = f"{job.core_seconds / embedded:.2f}"
        tasks = sum(len(stage.tasks) for stage in job.stages)
        rows.append((f"`{command}`", ratio, *(f"{each:.0f}" for each in figures), f"{tasks:,}"))
    header = ("", "Spark over embedded", "Embedded, core-seconds", "Spark, core-seconds")
    publish("benchmarks.md", "overhead", (*header, "Estimated seconds", "Tasks"), rows)
    fresh("wide")
