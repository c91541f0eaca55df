"""MLlib's latent Dirichlet allocation, fitted on a sample of word counts."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.ml.clustering import LDA, LDAModel
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.types import Floats
from spark_bovw.learning.topics.lda import Mixtures
from spark_bovw.store.tables import as_lists

_COUNTS = pa.schema({"counts": pa.list_(pa.float32())})
_PARTITIONS = 4  # Fixed, since MLlib draws its batches in each.
_ROUNDS, _BATCH_IMAGES = 20, 256


def documents(cluster: Cluster, counts: Floats) -> DataFrame:
    rows = cluster.produce(_table, np.array_split(counts, _PARTITIONS), _COUNTS, tasks=_PARTITIONS)
    return rows.select(array_to_vector(sql.col("counts")).alias("features"))


def fit(cluster: Cluster, sample: Floats, count: int, seed: int) -> LDAModel:
    rows = documents(cluster, sample)
    learner = LDA(
        k=count,
        seed=seed % (1 << 63),
        maxIter=_ROUNDS,
        subsamplingRate=min(1.0, _BATCH_IMAGES / len(sample)),
        learningOffset=1.0,  # The usual 1024 takes steps too short for so few rounds.
        optimizeDocConcentration=False,
    )
    return learner.fit(rows)


def as_topics(model: LDAModel) -> Mixtures:
    """MLlib would infer each image's shares alone, in the JVM. Tasks do that in batches."""
    return Mixtures.of(model.topicsMatrix().toArray().T)


def _table(counts: Floats) -> Iterator[pa.Table]:
    yield pa.table({"counts": as_lists(counts)})
