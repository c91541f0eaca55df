"""Each preset's accuracy; and what the learned weights and the scalable solver do to it."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.support.commands import fresh, train
from benchmarks.support.data import BOTH, HANDCRAFTED, SCENES, DataSet
from benchmarks.support.experiment import SPLITS, encoded, matrix, outcomes
from benchmarks.support.tables import Row, percent, publish
from spark_bovw.config.loading import load_settings

_SCALABLE_SPLITS = 3
_KINDS = ("mean_class_accuracy", "accuracy")


def _weightings(data: DataSet, preset: str, out: Path) -> Iterator[Row]:
    job = encoded(data, preset, out, {"split.repeats": SPLITS})
    matrices = {name: matrix(job, name) for name in job.settings.channels}
    trials = {f"`{preset}`": matrices}
    if (data, preset) == (SCENES, "default"):
        dealt = np.random.default_rng(0).permutation(len(job.images))
        useless = matrices["fine"][np.ix_(dealt, dealt)]
        trials["`default` and a useless channel"] = matrices | {"useless": useless}
    equal = load_settings(preset, {"weights.method": "equal"})
    for title, channels in trials.items():
        with_equal = outcomes(job, channels, data.train_per_class, equal)
        with_learned = outcomes(job, channels, data.train_per_class)
        before = [each.mean_class_accuracy for each in with_equal]
        after = [each.mean_class_accuracy for each in with_learned]
        if "useless" in channels:
            weight = np.mean([each.weights["useless"] for each in with_learned])
            title += f", which gets {weight:.3f}"
        row = data.title, title, *_compared(before, after)
        print(*row, flush=True)
        yield row


def _solvers(data: DataSet, exact: list[float]) -> Row:
    settings = (f"split.repeats={_SCALABLE_SPLITS}", "classifier.solver=scalable")
    repeats = train(data, "default", fresh("accuracy"), *settings)["repeats"]
    scalable = [each["mean_class_accuracy"] for each in repeats]
    return data.title, *_compared(exact[: len(scalable)], scalable)


def _compared(before: list[float], after: list[float]) -> Row:
    return percent(before), percent(after), f"{100 * (np.mean(after) - np.mean(before)):+.2f}"


def main() -> None:
    presets = []
    weights = list[Row]()
    solvers = []
    for preset in HANDCRAFTED:
        row = [f"`{preset}`"]
        for data in BOTH:
            out = fresh("accuracy")
            repeats = train(data, preset, out, f"split.repeats={SPLITS}")["repeats"]
            row += [percent([each[kind] for each in repeats]) for kind in _KINDS]
            print(*row, flush=True)
            if preset in ("default", "accurate"):
                weights += _weightings(data, preset, out)
            if preset == "default":
                solvers.append(_solvers(data, [each["mean_class_accuracy"] for each in repeats]))
            shutil.rmtree(out)
        presets.append(row)
    columns = [f"{data.title}, {over}" for data in BOTH for over in ("classes", "images")]
    fill = partial(publish, "benchmarks.md", timed=False)
    fill("presets", ["Preset", *columns], presets)
    fill("weights", ["Data", "Channels", "Equal", "OPA", "Gain"], weights)
    fill("solvers", ["Data", "`exact`", "`scalable`", "Gain"], solvers)


if __name__ == "__main__":
    main()
