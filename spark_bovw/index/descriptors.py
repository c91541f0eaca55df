"""Descriptors in Parquet: a row for each image and descriptor.

`values` is the (count, dimensions) array's bytes, of type `dtype`. `frames` is (count, 3) float32:
each patch's x, y and side, as fractions of the image. Bytes are far quicker than nested lists.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.storage.location import Location
from spark_bovw.vision.features import Features

_SCHEMA = pa.schema(
    {
        "hash": pa.string(),
        "descriptor": pa.string(),
        "dtype": pa.string(),
        "dimensions": pa.int32(),
        "values": pa.large_binary(),
        "frames": pa.large_binary(),
    }
)


def write_descriptors(file: Location, images: Iterable[tuple[str, ImageFeatures]]) -> None:
    rows = [
        {
            "hash": content,
            "descriptor": name,
            "dtype": features.values.dtype.name,
            "dimensions": features.values.shape[1],
            "values": features.values.tobytes(),
            "frames": features.frames.tobytes(),
        }
        for content, described in images
        for name, features in described.items()
    ]
    file.write_table(pa.Table.from_pylist(rows, _SCHEMA), dense=["values"])


def read_descriptors(file: Location) -> dict[str, ImageFeatures]:
    """By content hash, in the order of writing."""
    images: dict[str, dict[str, Features]] = defaultdict(dict)
    for row in file.read_table().to_pylist():
        # Writable, so that the compiled loops need no second version for read-only arrays.
        values = np.frombuffer(bytearray(row["values"]), row["dtype"])
        frames = np.frombuffer(bytearray(row["frames"]), np.float32)
        features = Features(values.reshape(-1, row["dimensions"]), frames.reshape(-1, 3))
        images[row["hash"]][row["descriptor"]] = features
    return dict(images)
