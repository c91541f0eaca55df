"""Randomness that derives from the seed and from names, never from the order of the work."""

import hashlib
import json
from collections.abc import Iterable, Mapping

import numpy as np
import xxhash

from spark_bovw.common.types import Array


def digest(*parts: object) -> str:
    """Sixteen hexadecimal digits that identify any JSON values."""
    text = json.dumps(parts, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def content_hash(data: bytes | memoryview) -> str:
    """Thirty-two hexadecimal digits that identify any bytes."""
    return hashlib.sha256(data).hexdigest()[:32]


def content_id(values: object, arrays: Mapping[str, Array]) -> str:
    """A digest of JSON values and named arrays."""
    hashes = {
        k: hashlib.sha256(np.ascontiguousarray(v).data).hexdigest() for k, v in arrays.items()
    }
    return digest(values, hashes)


def chained_hash(*values: str | int) -> int:
    """A signed 64-bit hash with the bits of Spark's `xxhash64`, on which stored splits rest."""
    state = 42
    for value in values:
        if isinstance(value, str):
            data = value.encode()
        else:
            data = (value % (1 << 64)).to_bytes(4 if 0 <= value < 1 << 31 else 8, "little")
        state = xxhash.xxh64_intdigest(data, state)
    return state - (1 << 64) if state >= 1 << 63 else state


def generator(seed: int, *purpose: object) -> np.random.Generator:
    """An independent random stream for each seed and purpose."""
    return np.random.default_rng(int(digest(seed, *purpose), 16))


def name_keys(names: Iterable[str]) -> Array:
    """A uint64 for each name."""
    hashes = (hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    return np.fromiter((int.from_bytes(value) for value in hashes), np.uint64)


def shuffle_keys(keys: Array, seed: int, *purpose: object) -> Array:
    """New uint64 keys whose order is a seeded shuffle; each depends on its own key alone."""
    mixed: Array = keys ^ np.uint64(int(digest(seed, *purpose), 16))
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's constants
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return mixed
