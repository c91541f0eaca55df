"""The nearest word of each descriptor, in several dictionaries at once.

Byte descriptors and their words are halved to 7 bits, so that all arithmetic is on small integers.
That is exact, so every CPU finds the same words. Ties go to the earlier word.

Layout for bytes: a tile of descriptors is transposed so that each lane holds a few
dimensions of one descriptor. A word is then broadcast against the tile, and the running minimum
needs no step across lanes. The tile stays in the L1 cache for all dictionaries.
"""

from collections.abc import Sequence

import numpy as np

from spark_bovw.common.types import Array, Bytes, Floats, Integers
from spark_bovw.native import vector
from spark_bovw.native.byte_dot import OPERAND, add_products, finish_products
from spark_bovw.native.compiler import TILE_LANES, aligned_zeros, compiled, inlined
from spark_bovw.native.products import LARGEST_HALF, as_pairs, multiply

# A candidate is one int32, (|word|^2 - 2 word . descriptor) * MAX_WORDS + the word's number.
MAX_WORDS = 1 << 14
_GROUP = 5  # words at a time: with the tile, as many sums as there are registers to spare
_PRODUCTS = 1 << 17  # float32 products at a time, to stay in the L2 cache


class WordSearch:
    """Dictionaries of shape (words, dimensions), laid out for searching."""

    def __init__(self, dictionaries: Sequence[Floats], *, on_bytes: bool) -> None:
        self._on_bytes = on_bytes
        numbers = [np.arange(len(words)) for words in dictionaries]
        if on_bytes:  # Whole groups, by repeating word 0 under its own number.
            numbers = [np.pad(each, (0, -len(each) % _GROUP)) for each in numbers]
        self._bounds = np.cumsum([0, *map(len, numbers)])
        words = np.vstack([d[n] for d, n in zip(dictionaries, numbers, strict=True)])
        self._words = (_halve(words) if on_bytes else words).astype(np.float32)
        self._squares = np.einsum("ij,ij->i", self._words, self._words)
        if on_bytes:
            self._packed = _as_lanes(self._words.astype(np.uint8))
            offsets = self._squares.astype(np.int64) * MAX_WORDS + np.concatenate(numbers)
            self._offsets = offsets.astype(np.int32)

    def __call__(self, descriptors: Array) -> Integers:
        """Word numbers, of shape (dictionaries, descriptors)."""
        found = np.empty((len(self._bounds) - 1, len(descriptors)), np.int32)
        if self._on_bytes:
            _search(_as_lanes(descriptors), self._packed, self._offsets, self._bounds, found)
            return found
        step = max(256, _PRODUCTS // len(self._words))
        for start in range(0, len(descriptors), step):
            tile = descriptors[start : start + step].astype(np.float32, copy=False)
            _least(self._words @ tile.T, self._squares, self._bounds, found, start)
        return found


def nearest_few(descriptors: Floats, words: Floats, count: int) -> tuple[Integers, Floats]:
    """(count, descriptors): the nearest words, nearest first, and their squared distances less
    the descriptor's own square.

    Both are rounded to 16 bits, which is twice as fast, and right to 0.0001 at unit length.
    """
    numbers = np.empty((count, len(descriptors)), np.int32)
    scores = np.empty(numbers.shape, np.float32)
    squares = np.einsum("ij,ij->i", words, words)
    longest = np.einsum("ij,ij->i", descriptors, descriptors).max(initial=0), squares.max()
    step, word_step = np.sqrt(np.maximum(longest, 1e-12), dtype=np.float32) / LARGEST_HALF
    strips = np.pad(as_pairs(words / word_step), ((0, -len(words) % 6), (0, 0)))
    _least_few(np.ascontiguousarray(descriptors), step, strips, word_step, squares, numbers, scores)
    return numbers, scores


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
    return np.ascontiguousarray(rows, OPERAND).view(np.int32)


@inlined
def _search_tile(
    tile: Array, words: Array, offsets: Array, first: int, end: int, out: Array
) -> None:
    zero = vector.zeros(tile, TILE_LANES)
    best = zero + np.int32(2**31 - 1)
    for word in range(first, end, _GROUP):
        a = b = c = d = e = zero
        for lane in range(words.shape[1]):
            values = vector.load(tile, lane * TILE_LANES, TILE_LANES)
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
    tile = aligned_zeros(lanes, TILE_LANES, offsets).reshape(-1)
    rows, best = np.empty(TILE_LANES, np.int64), np.empty(TILE_LANES, np.int32)
    for index in range(len(found)):  # A zeroed patch takes the shortest word, without a search.
        found[index] = offsets[bounds[index] : bounds[index + 1]].min() % MAX_WORDS
    filled = 0
    for row in range(count):
        seen = np.int32(0)
        for lane in range(lanes):
            seen = np.int32(seen | descriptors[row, lane])
            tile[np.uint64(lane * TILE_LANES + filled)] = descriptors[row, lane] >> 1 & 0x7F7F7F7F
        if seen:
            rows[filled] = row
            filled += 1
        if filled == TILE_LANES or row == count - 1:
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
                score = square - row[column] - row[column]
                least = best[column]
                earlier = chosen[column]
                chosen[column] = number if score < least else earlier
                best[column] = score if score < least else least
        for column in range(count):
            found[index, start + column] = chosen[column]


@compiled
def _least_few(
    descriptors: Floats,
    step: np.float32,
    words: Integers,
    word_step: np.float32,
    squares: Floats,
    numbers: Integers,
    scores: Floats,
) -> None:
    """An insertion sort with no branch, a descriptor to each lane."""
    count, depth, scale = len(numbers), words.shape[1], np.float32(1) / step
    tile = aligned_zeros(depth, TILE_LANES, words)
    products = aligned_zeros(len(words), TILE_LANES, words)
    best = aligned_zeros(count, TILE_LANES, scores)
    chosen = aligned_zeros(count, TILE_LANES, numbers)
    rounded = np.zeros(2 * depth, np.int16)
    pairs, unit = rounded.view(np.int32), np.float32(2) * step * word_step
    for start in range(0, len(descriptors), TILE_LANES):
        width = min(TILE_LANES, len(descriptors) - start)
        for column in range(width):
            descriptor = descriptors[start + column]
            for axis in range(len(descriptor)):
                rounded[axis] = np.int32(np.rint(descriptor[axis] * scale))
            for axis in range(depth):
                tile[axis, column] = pairs[axis]
        multiply(words, tile, products)
        best[:] = np.inf
        for word in range(len(squares)):
            product = vector.load(products, word * TILE_LANES, TILE_LANES)
            score = squares[word] - vector.convert(product, np.float32) * unit
            number = vector.zeros(chosen, TILE_LANES) + word
            for at in range(0, count * TILE_LANES, TILE_LANES):
                held, its = vector.load(best, at, TILE_LANES), vector.load(chosen, at, TILE_LANES)
                vector.store(best, at, vector.minimum(score, held))
                vector.store(chosen, at, vector.where_less(score, held, number, its))
                number = vector.where_less(score, held, its, number)
                score = vector.where_less(score, held, held, score)
        for slot in range(count):
            for column in range(width):
                numbers[slot, start + column] = chosen[slot, column]
                scores[slot, start + column] = best[slot, column]
