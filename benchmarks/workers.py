"""`encode` on Scene-15 with one standalone worker, and with two."""

import os

import numpy as np
import pyspark

from benchmarks.support.commands import fresh
from benchmarks.support.data import SCENES
from benchmarks.support.experiment import encoded
from benchmarks.support.tables import publish
from benchmarks.support.timing import duration, with_range

_ROUNDS = 3


def _encode_seconds(workers: int) -> float:
    """The stages before it have started the executors."""
    job = encoded(SCENES, "default", fresh("workers"), {}, f"local-cluster[{workers},1,1024]")
    pyspark.SparkContext.getOrCreate().stop()
    return float(job.stages.manifests["encode"].seconds)


def main() -> None:
    os.environ.setdefault("SPARK_HOME", pyspark.__path__[0])
    one, two = np.array([[_encode_seconds(count) for count in (1, 2)] for _ in range(_ROUNDS)]).T
    row = (duration(one), duration(two), with_range(one / two, 2))
    publish("benchmarks.md", "workers", ("One worker", "Two workers", "Times as fast"), [row])


if __name__ == "__main__":
    main()
