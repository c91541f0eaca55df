"""What this CPU can do at best: each hot loop's chief operation alone, on data in the L1 cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_bovw.common.types import Array
from spark_bovw.native import vector
from spark_bovw.native.byte_dot import add_products
from spark_bovw.native.compiler import TILE_LANES, aligned_zeros, compiled

_PASSES = 20_000
_BYTES = 16_384
_HALVES = 2 * TILE_LANES  # A wider tile would spill its sums to memory, and so lower the limit.


@dataclass(frozen=True)
class Limit:
    unit: str
    work: Callable[[], object]
    operations: float


@compiled
def _products(values: Array) -> None:
    """The factors are loaded, as words are: to make them would take the units that multiply."""
    a = b = c = d = e = vector.zeros(values, TILE_LANES)
    for _ in range(_PASSES):
        for at in range(0, len(values), TILE_LANES):
            some = vector.load(values, at, TILE_LANES)
            a = add_products(a, some, values[at])
            b = add_products(b, some, values[at + 1])
            c = add_products(c, some, values[at + 2])
            d = add_products(d, some, values[at + 3])
            e = add_products(e, some, values[at + 4])
    vector.store(values, 0, a + b + c + d + e)


@compiled
def _float_products(values: Array) -> None:
    a = b = c = d = e = vector.zeros(values, TILE_LANES)
    for _ in range(_PASSES):
        for at in range(0, len(values), TILE_LANES):
            some = vector.load(values, at, TILE_LANES)
            a = a + some * values[at]
            b = b + some * values[at + 1]
            c = c + some * values[at + 2]
            d = d + some * values[at + 3]
            e = e + some * values[at + 4]
    vector.store(values, 0, vector.minimum(a + b + c + d + e, 1))


@compiled
def _minima(values: Array) -> None:
    a = vector.load(values, 0, _HALVES)
    b = vector.load(values, _HALVES, _HALVES)
    c = vector.load(values, 2 * _HALVES, _HALVES)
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


BYTE_PRODUCTS = Limit("byte products", partial(_products, _ones(np.int32)), 5 * _PASSES * _BYTES)
MINIMA = Limit("16-bit minima", partial(_minima, _ones(np.uint16)), 3 * _PASSES * _BYTES / 2)
FLOAT_PRODUCTS = Limit(
    "float products", partial(_float_products, _ones(np.float32)), 5 * _PASSES * _BYTES / 4
)
NORMALISATIONS = Limit(
    "values normalised",
    partial(_normalise, _ones(np.float32), _ones(np.uint8)),
    _PASSES * _BYTES / 4,
)
