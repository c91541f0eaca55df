"""The scalable solver against LIBLINEAR and Spark MLlib, on the same stored encodings.

Run every part, or the named ones: liblinear, mllib.
"""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.ml import classification
from pyspark.ml.linalg import SparseVector
from pyspark.sql import SparkSession
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks.scale import crops
from benchmarks.speed.race import HEADER, Race
from benchmarks.support.commands import fresh, read_json, run_parts, spark_bovw
from benchmarks.support.data import SCENES, write_shards
from benchmarks.support.tables import publish
from benchmarks.support.timing import timed
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.loading import load_settings
from spark_bovw.engine.choice import choose_engine
from spark_bovw.learning.packing import unpack
from spark_bovw.storage.location import Location
from spark_bovw.train.job import RunRequest, run_stages
from spark_bovw.train.opening import open_index
from spark_bovw.train.runs import INVENTORY

_FEW = 20_000
_MANY = 200_000
_TEST_IMAGES = 4485
_READ_AT_ONCE = 4096
_CORES = os.cpu_count() or 1


@dataclass(frozen=True)
class Examples:
    features: sparse.csr_matrix
    labels: Integers


@dataclass(frozen=True)
class Trained:
    """A run of the `fast` preset on tiny images."""

    folder: Path
    accuracy: float
    seconds: float

    @classmethod
    def read(cls, folder: Path) -> "Trained":
        seconds = read_json(folder / "run/run.json")["stages"]["train"]["seconds"]
        return cls(folder, read_json(folder / "run/metrics.json")["accuracy"], seconds)

    def on_spark(self) -> "Trained":
        """Train a copy again, in the running session. `kernels` pays for starting the workers."""
        out = fresh("solver/on-spark")
        skipped = shutil.ignore_patterns("kernels", "weights", "train", "evaluate")
        shutil.copytree(self.folder / "run/stages", out / "stages", ignore=skipped)
        images = Location.parse(self.folder / "images")
        request = RunRequest(images, Location.parse(out), load_settings("fast"), last="train")
        stages = run_stages(request, choose_engine())
        return replace(self, seconds=stages.manifests["train"].seconds)

    def examples(self, split: str) -> Examples:
        """The square roots of the histograms, side by side and at unit length."""
        index = open_index(Location.parse(self.folder / "run"))
        rows = pq.read_table(self.folder / "run" / INVENTORY).filter(pc.field("split") == split)
        rows = rows.sort_by("chunk")
        parts = []
        for start in range(0, len(rows), _READ_AT_ONCE):
            encodings = index.store.read(rows.slice(start, _READ_AT_ONCE), index.settings.channels)
            histograms = sparse.csr_matrix(np.hstack([unpack(each) for each in encodings.values()]))
            parts.append(normalize(histograms.astype(np.float64)))
        labels = np.unique(rows["label"].to_pylist(), return_inverse=True)[1]
        return Examples(sparse.vstack(parts, format="csr"), labels)

    def race(self, measure: str, against: str, planes: Floats, seconds: float) -> Race:
        """`planes` has a row for each class, whose last value is the bias."""
        tests = self.examples("test")
        margins = tests.features @ planes[:, :-1].T + planes[:, -1]
        theirs = np.mean(margins.argmax(axis=1) == tests.labels)
        times = np.array([[self.seconds], [seconds]])
        return Race(measure, against, times, f"{self.accuracy:.1%} and {theirs:.1%} right")


@cache
def _trained(count: int) -> Trained:
    folder = fresh(f"solver/{count}")
    for split, size, seed in (("train", count, 10), ("test", _TEST_IMAGES, 11)):
        members = crops(size, seed, different=size // len(SCENES.files) + 1)
        write_shards(folder / "images", split, ((f"{split}/{n}", data) for n, data in members))
    spark_bovw("run", images=folder / "images", out=folder / "run", config="fast")
    return Trained.read(folder)


def _by_liblinear(training: Examples) -> Floats:
    """Each core takes some of the classes. LIBLINEAR releases Python's lock."""

    def fit(classes: Integers) -> Floats:
        labels = np.where(np.isin(training.labels, classes), training.labels, -1)
        svm = LinearSVC(dual=True).fit(training.features, labels)
        planes: Floats = np.column_stack([svm.coef_, svm.intercept_])[svm.classes_ >= 0]
        return planes

    with ThreadPoolExecutor(_CORES) as pool:
        return np.vstack(list(pool.map(fit, np.array_split(np.unique(training.labels), _CORES))))


def _against_liblinear(count: int) -> Race:
    trained = _trained(count)
    training = trained.examples("train")
    planes, seconds = timed(lambda: _by_liblinear(training))
    return trained.race(f"{count:,} images", "LIBLINEAR", planes, seconds)


def liblinear() -> None:
    rows = [_against_liblinear(count).row for count in (_FEW, _MANY)]
    publish("benchmarks.md", "liblinear", HEADER, rows)


def mllib() -> None:
    trained = _trained(_FEW)
    training = trained.examples("train")
    width = training.features.shape[1]
    rows = [
        (float(label), SparseVector(width, row.indices, row.data))
        for label, row in zip(training.labels, training.features, strict=True)
    ]
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "6g")
    session = builder.config("spark.ui.enabled", "false").getOrCreate()
    trained = trained.on_spark()
    frame = session.createDataFrame(rows, ["label", "features"]).localCheckpoint().cache()
    frame.count()
    # The penalty equals LIBLINEAR's C of 1.
    svm = classification.LinearSVC(regParam=1 / len(rows), standardization=False)
    model, seconds = timed(lambda: classification.OneVsRest(classifier=svm).fit(frame))
    fitted = cast("list[classification.LinearSVCModel]", model.models)
    planes = np.array([[*each.coefficients.toArray(), each.intercept] for each in fitted])
    race = trained.race(f"{_FEW:,} images, on local Spark", "MLlib", planes, seconds)
    publish("benchmarks.md", "mllib", HEADER, [race.row])


if __name__ == "__main__":
    run_parts(liblinear, mllib)
