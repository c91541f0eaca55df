"""The share of a whole `predict` that goes to comparing its batch and drawing the page."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image
from PIL.ImageEnhance import Brightness

from benchmarks.support.commands import flags, fresh, quietly, read_json, train
from benchmarks.support.data import SCENES, WORK, as_jpeg, write_files
from benchmarks.support.tables import publish
from benchmarks.support.timing import duration, timed

_CASES = ((200, 1), (200, 0.4), (2000, 1), (2000, 0.4))
_ROUNDS = 3


def _predict_with_a_clock(arguments: list[str]) -> None:
    """Print the seconds in drift's own steps. Two whole timings would differ by more noise."""
    from spark_bovw.cli import main
    from spark_bovw.predict import job
    from spark_bovw.predict.batches import Batch
    from spark_bovw.predict.drift_page import most_changed

    spent = []

    def clocked(step: Callable[..., Any]) -> Callable[..., Any]:
        def run(*values: Any) -> Any:
            started = time.perf_counter()
            result = step(*values)
            spent.append(time.perf_counter() - started)
            return result

        return run

    with (
        patch.object(Batch, "of", clocked(Batch.of)),
        patch.object(job, "most_changed", clocked(most_changed)),
        patch.object(job.Prediction, "_recorded", clocked(job.Prediction._recorded)),
    ):
        main(["predict", *arguments])
    print(sum(spent))


def cost() -> None:
    run = WORK / "drift-run"
    train(SCENES, "default", run)
    rows = []
    for count, level in _CASES:
        folder = fresh("drift")
        files = SCENES.files[:: len(SCENES.files) // count][:count]
        images = (as_jpeg(Brightness(Image.open(file)).enhance(level)) for file in files)
        write_files(folder, "in", ((f"{n}.jpg", data) for n, data in enumerate(images)))
        wholes = []
        shares = []
        for number in range(_ROUNDS):
            out = folder / str(number)
            options = flags(model=run, images=folder / "in", out=out)
            printed, whole = timed(partial(quietly, [sys.executable, "-m", __name__, *options]))
            wholes.append(whole)
            shares.append(float(printed.split()[-1]) / whole)
        alarm = read_json(out / "summary.json")["batch"]["drift"]["alarm"]
        cells = duration(np.array(wholes)), f"{np.median(shares):.1%}"
        rows.append((f"{count:,}", "yes" if alarm else "no", *cells))
    publish("benchmarks.md", "drift-cost", ["Images", "Alarm", "`predict`", "Drift's share"], rows)


if __name__ == "__main__":
    _predict_with_a_clock(sys.argv[1:])
