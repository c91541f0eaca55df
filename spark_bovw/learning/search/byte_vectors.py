"""Vectors at a byte for each value, so that millions fit in memory and are searched at once."""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.native.compiler import compiled


@dataclass(frozen=True)
class ByteVectors:
    codes: Array
    """(vectors, values), from -127 to 127"""
    scales: Floats

    @classmethod
    def empty(cls, count: int, width: int) -> "ByteVectors":
        return cls(np.empty((count, width), np.int8), np.empty(count, np.float32))

    def put(self, start: int, vectors: Floats) -> None:
        rows = slice(start, start + len(vectors))
        largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
        self.scales[rows] = np.maximum(largest, 1e-9) / 127
        scaled = vectors / self.scales[rows, None]
        self.codes[rows] = np.rint(scaled, out=scaled)

    def __getitem__(self, rows: Integers | slice) -> Floats:
        vectors: Floats = self.codes[rows] * self.scales[rows, None]
        return vectors

    def similarities(self, query: Floats) -> Floats:
        products: Floats = _products(self.codes, query.astype(np.float32)) * self.scales
        return products


@compiled
def _products(codes: Array, query: Floats) -> Floats:
    products = np.empty(len(codes), np.float32)
    for row in range(len(codes)):
        total = np.float32(0)
        for value in range(len(query)):
            total += np.float32(codes[row, value]) * query[value]
        products[row] = total
    return products
