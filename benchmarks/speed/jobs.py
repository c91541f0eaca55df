"""Whole commands on all cores, from the start of the process to its end."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly, read_json, spark_bovw
from benchmarks.support.data import SCENES, WORK, write_files, write_shards
from benchmarks.support.timing import interleave

_ROUNDS = 3
_FEW = 60
_MANY = 50_000


def training() -> Iterator[Race]:
    engines: dict[str, dict[str, str]] = {"": {}, ", on local Spark": {"master": "local[*]"}}
    scores = {}
    split = f"split.train_per_class={SCENES.train_per_class}"

    def ours(title: str) -> None:
        out = fresh("training")
        spark_bovw("run", split, images=SCENES.folder, out=out, config="paper", **engines[title])
        scores[title] = read_json(out / "metrics.json")["mean_class_accuracy"]

    def theirs() -> None:
        scores["peer"] = float(quietly([sys.executable, "-m", "benchmarks.peer.job"]))

    *times, peer = interleave(*(partial(ours, e) for e in engines), theirs, rounds=1, warm_up=False)
    for title, own in zip(engines, times, strict=True):
        agreement = f"{scores[title]:.1%} and {scores['peer']:.1%}, on different splits"
        measure = f"`run`, `paper`, Scene-15{title}"
        yield Race(measure, "the peer on a process pool", np.array([own, peer]), agreement)


def against_a_pool(model: Path) -> Iterator[Race]:
    shards = fresh("shards")
    found = {}
    write_shards(shards, "all", ((f"{n}.jpg", data) for _, n, data in SCENES.repeated(_MANY)))

    def ours(command: str, **options: object) -> None:
        out = fresh("many")
        spark_bovw(command, images=shards, out=out, **options)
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
    fresh("shards")
    fresh("many")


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


def demos() -> Iterator[Race]:
    """What Spark's start costs, and what compiling the loops costs once."""

    def demo(cache: Path, **options: str) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        quietly(command_line("demo", out=fresh("demo"), **options), environment)

    cache = fresh("numba-demo")
    first, second, on_spark = interleave(
        lambda: demo(fresh(cache.name)),
        partial(demo, cache),
        partial(demo, cache, master="local[*]"),
        rounds=_ROUNDS,
        warm_up=False,
    )
    yield Race("`demo`, with nothing compiled yet", "a second `demo`", np.array([first, second]))
    yield Race("`demo`", "the same on local Spark", np.array([second, on_spark]))
