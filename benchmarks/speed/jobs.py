"""Whole commands on all cores, from the start of the process to its end."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly, read_json, spark_bovw, train
from benchmarks.support.data import SCENES, WORK, write_files, write_shards
from benchmarks.support.timing import interleave

_ROUNDS, _FEW, _MANY = 3, 60, 50_000


def training() -> Race:
    scores = {}

    def ours() -> None:
        scores["ours"] = train(SCENES, "paper", fresh("training"))["mean_class_accuracy"]

    def theirs() -> None:
        scores["theirs"] = float(quietly([sys.executable, "-m", "benchmarks.peer.job"]))

    times = interleave(ours, theirs, rounds=1, warm_up=False)
    agreement = f"{scores['ours']:.1%} and {scores['theirs']:.1%}, on different splits"
    return Race("`run`, `paper`, Scene-15", "the peer on a process pool", times, agreement)


def against_a_pool(model: Path) -> Iterator[Race]:
    """Each file ends in its number, so that an index describes them all."""
    shards, found = fresh("shards"), {}
    files = enumerate(islice(cycle(SCENES.files), _MANY))
    write_shards(shards, "all", ((f"{n}.jpg", file.read_bytes() + b"%d" % n) for n, file in files))

    def ours(command: str, **options: object) -> None:
        spark_bovw(command, images=shards, out=(out := fresh("many")), **options)
        found["ours"] = read_json(out / "summary.json")

    def theirs(*out: str) -> None:
        command = [sys.executable, "-m", "benchmarks.speed.bare_pool", str(model), str(shards)]
        found["theirs"] = json.loads(quietly([*command, *out]))

    measure = f"`paper`, {_MANY:,} images in tar shards"
    times = interleave(partial(ours, "predict", model=model), theirs, rounds=1, warm_up=False)
    is_same = found["ours"]["labels"] == found["theirs"]
    agreement = f"label counts {'equal' if is_same else 'differ'}"
    yield Race(f"`predict`, {measure}", "`Model.predict` on a process pool", times, agreement)
    contestants = partial(ours, "index", config="paper"), partial(theirs, str(fresh("many")))
    times = interleave(*contestants, rounds=1, warm_up=False)
    agreement = " and ".join(f"{each['described']:,}" for each in found.values()) + " described"
    yield Race(f"`index`, {measure}", "encoding alone, on a process pool", times, agreement)
    fresh("shards"), fresh("many")


def predictions(measure: str, against: str, *sides: Callable[[Path], object], rounds: int) -> Race:
    """Each side predicts into the folder that it is given."""
    outs = [WORK / name for name in ("predicted", "predicted-too")]

    def timed(number: int) -> None:
        sides[number](fresh(outs[number].name))

    times = interleave(partial(timed, 0), partial(timed, 1), rounds=rounds, warm_up=False)
    ours, theirs = (pq.read_table(out / "predictions")["label"].to_numpy() for out in outs)
    return Race(measure, against, times, f"{sum(ours == theirs):,} of {len(ours):,} labels equal")


def short_prediction(model: Path) -> Race:
    images = fresh("few")
    write_files(images, "", ((f"{n}.jpg", data) for n, data in enumerate(SCENES.sample(_FEW))))
    job = partial(spark_bovw, "predict", model=model, images=images)
    sides = (lambda out: job(out=out), lambda out: job(out=out, master="local[*]"))
    measure = f"`predict`, `default`, {_FEW} new files"
    return predictions(measure, "the same on local Spark", *sides, rounds=_ROUNDS)


def against_spark() -> Iterator[Race]:
    """The default engine, and the same command on local Spark."""
    split = f"split.train_per_class={SCENES.train_per_class}"
    jobs = {
        "`demo`": partial(spark_bovw, "demo"),
        "`run`, `paper`, Scene-15": partial(
            spark_bovw, "run", split, images=SCENES.folder, config="paper"
        ),
    }

    def timed(job: Callable[..., None], name: str, **options: str) -> None:
        job(out=fresh(name), **options)

    for measure, job in jobs.items():
        contestants = (
            partial(timed, job, "embedded"),
            partial(timed, job, "spark", master="local[*]"),
        )
        times = interleave(*contestants, rounds=_ROUNDS, warm_up=False)
        ours, theirs = (read_json(WORK / name / "metrics.json") for name in ("embedded", "spark"))
        agreement = f"accuracy {ours['accuracy']:.2%} and {theirs['accuracy']:.2%}"
        yield Race(measure, "the same on local Spark", times, agreement)


def first_run() -> Race:
    def demo(cache: Path) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        quietly(command_line("demo", out=fresh("demo")), environment)

    cache = fresh("numba-demo")
    times = interleave(
        lambda: demo(fresh(cache.name)), lambda: demo(cache), rounds=_ROUNDS, warm_up=False
    )
    return Race("`demo`, with nothing compiled yet", "a second `demo`", times)
