"""DINOv2-small in PyTorch, in float32.

As a script, the usual way to run it on Spark: `binaryFile`, and a pandas UDF with a linear head.
"""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from spark_bovw.common.types import Floats
from spark_bovw.vision.network import Network

_BATCH = 8
_USUAL = Network.model_construct()


def as_input(images: Sequence[bytes], side: int) -> Any:
    import torch

    opened = (Image.open(io.BytesIO(data)).convert("RGB") for data in images)
    pixels = np.array([each.resize((side, side), Image.Resampling.BICUBIC) for each in opened], "f")
    pixels = (pixels / 255 - np.array(_USUAL.mean, "f")) / np.array(_USUAL.deviation, "f")
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()


@cache
def _model(side: int, antialias: bool) -> Any:
    import torch
    from transformers import Dinov2Model

    torch.set_num_threads(1)
    model = Dinov2Model.from_pretrained(_USUAL.source).eval().requires_grad_(False)
    if antialias:
        positions = model.embeddings.position_embeddings
        cells = side // model.config.patch_size
        grid = positions[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
        grid = torch.nn.functional.interpolate(grid, cells, mode="bicubic", antialias=True)
        positions.data = torch.cat([positions[:, :1], grid.flatten(2).mT], 1)
    return model


def vectors(images: Sequence[bytes], side: int, antialias: bool) -> Floats:
    """(images, 2, 384): the class token, and the mean of the others."""
    batches = (images[start : start + _BATCH] for start in range(0, len(images), _BATCH))
    model = _model(side, antialias)
    tokens = np.vstack([model(as_input(b, side)).last_hidden_state.numpy() for b in batches])
    return np.stack([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)


def _predict(images: str, head_file: str, side: int, out: str) -> None:
    import pandas as pd
    from pyspark.sql import SparkSession
    from pyspark.sql.pandas.functions import pandas_udf

    from benchmarks.network import peer  # Executors import it, and so load the model only once.

    head = np.load(head_file)

    def label(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for batch in batches:
            features = peer.vectors(list(batch), side, antialias=True).reshape(len(batch), -1)
            yield pd.Series((features @ head[:-1] + head[-1]).argmax(axis=1))

    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", 64)
    reader = builder.getOrCreate().read.format("binaryFile").option("recursiveFileLookup", True)
    udf = pandas_udf(label, "long")  # type: ignore[call-overload]
    reader.load(images).select("path", udf("content").alias("label")).write.parquet(out)


if __name__ == "__main__":
    _predict(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
