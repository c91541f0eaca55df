"""The nearest word of each descriptor, in several dictionaries at once.

Byte descriptors and their words are halved to 7 bits, so that all arithmetic is on small integers.
Those are exact in the vector instructions and in float32 alike: every CPU finds the same words.
Ties go to the earlier word.

Layout of the vector path: a tile of descriptors is transposed so that each lane holds four
dimensions of one descriptor. A word is then broadcast against the tile, and the running minimum
needs no step across lanes. The tile stays in the L1 cache for all dictionaries.
"""

from collections.abc import Sequence

import numpy as np

from spark_bovw.common.types import Array, Bytes, Floats, Integers
from spark_bovw.native import vector
from spark_bovw.native.byte_dot import add_products, finish_products
from spark_bovw.native.compiler import HAS_AVX2, HAS_AVX512, compiled, inlined

# A candidate is one int32, (|word|^2 - 2 word . descriptor) * MAX_WORDS + the word's number.
MAX_WORDS = 1 << 14
_TILE = 64 if HAS_AVX512 else 16  # descriptors: four AVX-512 registers, or two of AVX2
_GROUP = 5  # words at a time: with the tile, as many sums as there are registers to spare
_PRODUCTS = 1 << 17  # float32 products at a time, to stay in the L2 cache


class WordSearch:
    """Dictionaries of shape (words, dimensions), laid out for searching."""

    def __init__(self, dictionaries: Sequence[Floats], *, on_bytes: bool) -> None:
        self._on_bytes, self._is_vector = on_bytes, on_bytes and HAS_AVX2
        numbers = [np.arange(len(words)) for words in dictionaries]
        if self._is_vector:  # Whole groups, by repeating word 0 under its own number.
            numbers = [np.pad(each, (0, -len(each) % _GROUP)) for each in numbers]
        self._bounds = np.cumsum([0, *map(len, numbers)])
        words = np.vstack([d[n] for d, n in zip(dictionaries, numbers, strict=True)])
        self._words = (_halve(words) if on_bytes else words).astype(np.float32)
        self._squares = np.einsum("ij,ij->i", self._words, self._words)
        if self._is_vector:
            self._packed = _as_lanes(self._words.astype(np.uint8))
            offsets = self._squares.astype(np.int64) * MAX_WORDS + np.concatenate(numbers)
            self._offsets = offsets.astype(np.int32)

    def __call__(self, descriptors: Array) -> Integers:
        """Word numbers, of shape (dictionaries, descriptors)."""
        found = np.empty((len(self._bounds) - 1, len(descriptors)), np.int32)
        if self._is_vector:
            _search(_as_lanes(descriptors), self._packed, self._offsets, self._bounds, found)
            return found
        step = max(256, _PRODUCTS // len(self._words))
        for start in range(0, len(descriptors), step):
            tile = descriptors[start : start + step]
            tile = (tile >> 1 if self._on_bytes else tile).astype(np.float32, copy=False)
            _least(self._words @ tile.T, self._squares, self._bounds, found, start)
        return found


def nearest_few(descriptors: Floats, words: Floats, count: int) -> tuple[Integers, Floats]:
    """The `count` nearest words, nearest first, and their squared distances."""
    numbers = np.empty((len(descriptors), count), np.int32)
    distances = np.empty(numbers.shape, np.float32)
    squares = np.einsum("ij,ij->i", words, words)
    step = max(256, _PRODUCTS // len(words))
    for start in range(0, len(descriptors), step):
        rows = slice(start, start + step)
        _least_few(descriptors[rows] @ words.T, squares, numbers[rows], distances[rows])
    distances += np.einsum("ij,ij->i", descriptors, descriptors)[:, None]
    return numbers, np.maximum(distances, 0)


def _halve(words: Floats) -> Floats:
    """Words on the scale of `descriptor >> 1`, with norms under 256."""
    halved = np.clip((words - 0.5) / 2, 0, 127)  # The shift loses half a unit on average.
    rounded = np.rint(halved)
    too_long = np.linalg.norm(rounded, axis=1) >= 256
    norms = np.linalg.norm(halved[too_long], axis=1, keepdims=True)
    rounded[too_long] = np.floor(halved[too_long] * np.minimum(1, 255 / norms))
    result: Floats = rounded
    return result


def _as_lanes(rows: Bytes) -> Array:
    if spare := -rows.shape[1] % 4:
        rows = np.pad(rows, ((0, 0), (0, spare)))
    return np.ascontiguousarray(rows).view(np.int32)


@inlined
def _search_tile(
    tile: Array, words: Array, offsets: Array, first: int, end: int, out: Array
) -> None:
    zero = vector.zeros(tile, _TILE)
    best = zero + np.int32(2**31 - 1)
    for word in range(first, end, _GROUP):
        a = b = c = d = e = zero
        for lane in range(words.shape[1]):
            values = vector.load(tile, lane * _TILE, _TILE)
            at = np.uint64(word)
            a = add_products(a, values, words[at, lane])
            b = add_products(b, values, words[at + np.uint64(1), lane])
            c = add_products(c, values, words[at + np.uint64(2), lane])
            d = add_products(d, values, words[at + np.uint64(3), lane])
            e = add_products(e, values, words[at + np.uint64(4), lane])
        best = vector.minimum(best, offsets[word] - finish_products(a) * (2 * MAX_WORDS))
        best = vector.minimum(best, offsets[word + 1] - finish_products(b) * (2 * MAX_WORDS))
        best = vector.minimum(best, offsets[word + 2] - finish_products(c) * (2 * MAX_WORDS))
        best = vector.minimum(best, offsets[word + 3] - finish_products(d) * (2 * MAX_WORDS))
        best = vector.minimum(best, offsets[word + 4] - finish_products(e) * (2 * MAX_WORDS))
    vector.store(out, 0, best)


@compiled
def _search(descriptors: Array, words: Array, offsets: Array, bounds: Array, found: Array) -> None:
    count, lanes = descriptors.shape
    memory = np.zeros(lanes * _TILE + 16, np.int32)
    tile = memory[-np.int64(memory.ctypes.data) % 64 // 4 :]  # No load straddles a cache line.
    rows, best = np.empty(_TILE, np.int64), np.empty(_TILE, np.int32)
    for index in range(len(found)):  # A zeroed patch takes the shortest word, without a search.
        found[index] = offsets[bounds[index] : bounds[index + 1]].min() % MAX_WORDS
    filled = 0
    for row in range(count):
        seen = 0
        for lane in range(lanes):
            seen |= descriptors[row, lane]
        if seen:
            for lane in range(lanes):
                tile[np.uint64(lane * _TILE + filled)] = descriptors[row, lane] >> 1 & 0x7F7F7F7F
            rows[filled] = row
            filled += 1
        if filled == _TILE or row == count - 1:
            for index in range(len(found)):
                _search_tile(tile, words, offsets, bounds[index], bounds[index + 1], best)
                for slot in range(filled):
                    found[index, rows[slot]] = best[slot] & (MAX_WORDS - 1)
            filled = 0


@compiled
def _least(products: Floats, squares: Floats, bounds: Array, found: Array, start: int) -> None:
    count = products.shape[1]
    best, chosen = np.empty(count, np.float32), np.empty(count, np.int32)
    for index in range(len(found)):
        best[:], chosen[:] = np.inf, 0
        for word in range(bounds[index], bounds[index + 1]):
            row, square, number = products[word], squares[word], np.int32(word - bounds[index])
            for column in range(count):
                score, least, earlier = (
                    square - row[column] - row[column],
                    best[column],
                    chosen[column],
                )
                chosen[column] = number if score < least else earlier
                best[column] = score if score < least else least
        for column in range(count):
            found[index, start + column] = chosen[column]


@compiled
def _least_few(products: Floats, squares: Floats, numbers: Array, scores: Floats) -> None:
    last = numbers.shape[1] - 1
    for row in range(len(products)):
        scores[row] = np.inf
        for word in range(len(squares)):
            score = squares[word] - 2 * products[row, word]
            if score < scores[row, last]:
                slot = last
                while slot > 0 and score < scores[row, slot - 1]:
                    scores[row, slot] = scores[row, slot - 1]
                    numbers[row, slot] = numbers[row, slot - 1]
                    slot -= 1
                scores[row, slot], numbers[row, slot] = score, word
