"""What this CPU can do at best: each hot loop's chief operation alone, on data in the L1 cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.support.timing import interleave
from spark_bovw.common.types import Array
from spark_bovw.native import vector
from spark_bovw.native.byte_dot import add_products
from spark_bovw.native.compiler import REGISTER_BYTES, aligned_zeros, compiled

_PASSES, _BYTES = 20_000, 16_384
_WORDS, _HALVES = REGISTER_BYTES, 2 * REGISTER_BYTES  # 32-bit and 16-bit values in four registers


@dataclass(frozen=True)
class Limit:
    unit: str
    work: Callable[[], object]
    operations: float

    def rate(self) -> float:
        return self.operations / float(interleave(self.work, rounds=5).min())


@compiled
def _products(values: Array) -> None:
    a = b = c = vector.zeros(values, _WORDS)
    for factor in range(_PASSES):
        for at in range(0, len(values), _WORDS):
            some = vector.load(values, at, _WORDS)
            a = add_products(a, some, np.int32(factor))
            b = add_products(b, some, np.int32(factor + 1))
            c = add_products(c, some, np.int32(factor + 2))
    vector.store(values, 0, a + b + c)


@compiled
def _float_products(values: Array) -> None:
    a = b = c = vector.zeros(values, _WORDS)
    for factor in range(_PASSES):
        for at in range(0, len(values), _WORDS):
            some = vector.load(values, at, _WORDS)
            a, b, c = a + some * factor, b + some * (factor + 1), c + some * (factor + 2)
    vector.store(values, 0, vector.minimum(a + b + c, 1))


@compiled
def _minima(values: Array) -> None:
    a, b, c = (
        vector.load(values, 0, _HALVES),
        vector.load(values, _HALVES, _HALVES),
        vector.load(values, 2 * _HALVES, _HALVES),
    )
    for _ in range(_PASSES):
        for at in range(0, len(values), _HALVES):
            some = vector.load(values, at, _HALVES)
            a += vector.minimum(some, a)
            b += vector.minimum(some, b)
            c += vector.minimum(some, c)
    vector.store(values, 0, a + b + c)


@compiled
def _normalise(values: Array, out: Array) -> None:
    for _ in range(_PASSES):
        for at in range(0, len(values), 128):
            some = vector.load(values, at, 128)
            some = vector.minimum(some, np.float32(0.2) * np.sqrt(vector.total(some * some)))
            some = some * (np.float32(255) / np.sqrt(vector.total(some * some)))
            vector.store(out, at, vector.convert(vector.convert(some, np.int32), np.uint8))


def _ones(dtype: type) -> Array:
    like: Array = np.empty(0, dtype)
    ones = aligned_zeros(1, _BYTES // like.itemsize, like)[0]
    ones[:] = 1
    return np.asarray(ones)


BYTE_PRODUCTS = Limit("byte products", partial(_products, _ones(np.int32)), 3 * _PASSES * _BYTES)
MINIMA = Limit("16-bit minima", partial(_minima, _ones(np.uint16)), 3 * _PASSES * _BYTES / 2)
FLOAT_PRODUCTS = Limit(
    "float products", partial(_float_products, _ones(np.float32)), 3 * _PASSES * _BYTES / 4
)
NORMALISATIONS = Limit(
    "values normalised",
    partial(_normalise, _ones(np.float32), _ones(np.uint8)),
    _PASSES * _BYTES / 4,
)
