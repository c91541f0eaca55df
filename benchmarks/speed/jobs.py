"""Whole commands on all cores, from the start of the process to its end."""

import json
import os
import sys
from itertools import cycle, islice
from pathlib import Path

from benchmarks.speed.race import Race
from benchmarks.support.commands import command_line, fresh, quietly, read_json, spark_bovw, train
from benchmarks.support.data import SCENES, write_shards
from benchmarks.support.timing import interleave

_ROUNDS, _PREDICTED = 3, 50_000


def training() -> Race:
    scores = {}

    def ours() -> None:
        scores["ours"] = train(SCENES, "paper", fresh("training"))["mean_class_accuracy"]

    def theirs() -> None:
        scores["theirs"] = float(quietly([sys.executable, "-m", "benchmarks.peer.job"]))

    times = interleave(ours, theirs, rounds=_ROUNDS, warm_up=False)
    agreement = f"{scores['ours']:.1%} and {scores['theirs']:.1%}, on different splits"
    return Race("`run`, `paper`, Scene-15", "the peer on a process pool", times, agreement)


def prediction(model: Path) -> Race:
    shards, counts = fresh("shards"), {}
    files = enumerate(islice(cycle(SCENES.files), _PREDICTED))
    write_shards(shards, "all", ((f"{number}.jpg", file.read_bytes()) for number, file in files))

    def ours() -> None:
        out = fresh("predicted")
        spark_bovw("predict", model=model, images=shards, out=out)
        counts["ours"] = read_json(out / "summary.json")["labels"]

    def theirs() -> None:
        command = [sys.executable, "-m", "benchmarks.speed.bare_pool", str(model), str(shards)]
        counts["theirs"] = json.loads(quietly(command))

    times = interleave(ours, theirs, rounds=_ROUNDS, warm_up=False)
    fresh("shards")
    agreement = f"label counts {'equal' if counts['ours'] == counts['theirs'] else 'differ'}"
    measure = f"`predict`, `paper`, {_PREDICTED:,} images in tar shards"
    return Race(measure, "`Model.predict` on a process pool", times, agreement)


def first_run() -> Race:
    def demo(cache: Path) -> None:
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
        quietly(command_line("demo", out=fresh("demo")), environment)

    cache = fresh("numba-demo")
    times = interleave(
        lambda: demo(fresh(cache.name)), lambda: demo(cache), rounds=_ROUNDS, warm_up=False
    )
    return Race("`demo`, with nothing compiled yet", "a second `demo`", times)
