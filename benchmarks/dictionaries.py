"""`paper`'s three dictionaries from one stored sample: ours, faiss's and Spark MLlib's."""

from collections.abc import Sequence

import numpy as np
from pyspark.ml.clustering import KMeans
from pyspark.ml.linalg import DenseVector
from pyspark.sql import SparkSession

from benchmarks.peer.encoding import SIZES, Encoder, learn_words
from benchmarks.support.commands import fresh
from benchmarks.support.data import SCENES
from benchmarks.support.experiment import encoded
from benchmarks.support.tables import publish
from benchmarks.support.timing import duration, interleave, with_range
from spark_bovw.common.types import Floats
from spark_bovw.engine.spark.session import require_java
from spark_bovw.index import dictionaries
from spark_bovw.index.describer import read_descriptors
from spark_bovw.index.dictionaries import Extracted
from spark_bovw.learning.encoding import join
from spark_bovw.storage.location import Location

_ROUNDS = 3


def _distortions(sample: Floats, found: Sequence[Floats]) -> Floats:
    nearest = zip(found, Encoder(found).nearest(sample), strict=True)
    return np.array([np.square(sample - words[each]).sum(dtype=float) for words, each in nearest])


def main() -> None:
    require_java()
    # Spark's own JVM flags for both, as ours would slow MLlib down.
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "4g")
    session = builder.config("spark.ui.enabled", "false").getOrCreate()
    job = encoded(SCENES, "paper", fresh("dictionaries"), {})
    folder = job.stages.folder("extract")
    extracted = job.stages.manifest("extract", Extracted)
    files = [folder / name for name in extracted.shards]
    images = [image for file in files for image in read_descriptors(file).values()]
    sample = join(images)["sift"].values.astype(np.float32)
    rows = session.sparkContext.parallelize(sample).map(lambda row: (DenseVector(row),))
    # Without the checkpoint, every task of MLlib's would carry its part of the sample with it.
    frame = session.createDataFrame(rows, ["features"]).localCheckpoint().cache()
    frame.count()
    found = {"ours": [each["words"] for each in job.index.codebooks.dictionaries.values()]}

    def with_faiss() -> None:
        found["faiss, 20 iterations"] = [learn_words(sample, size) for size in SIZES]

    def with_mllib() -> None:
        models = (KMeans(k=size, seed=0).fit(frame) for size in SIZES)
        found["MLlib, 20 iterations"] = [np.array(m.clusterCenters(), "f") for m in models]

    def with_ours() -> None:
        describer = job.index.folder.describer(Location.parse(SCENES.folder), job.settings)
        engine = job.stages.engine
        with engine.scope():
            dictionaries.learn(engine, folder, extracted, describer, job.settings)

    times = interleave(with_ours, with_faiss, with_mllib, rounds=_ROUNDS, warm_up=False)
    yardstick = _distortions(sample, found["faiss, 20 iterations"])
    table = []
    for (name, words), each in zip(found.items(), times, strict=True):
        excess = ", ".join(f"{x:+.1%}" for x in _distortions(sample, words) / yardstick - 1)
        table.append((name, duration(each), with_range(each / times[0]), excess))
    header = ("k-means", "Time", "Over ours", "Distortion against faiss's, at 50, 100 and 150")
    publish("benchmarks.md", "dictionaries", header, table)


if __name__ == "__main__":
    main()
