"""Which images a model trained on, as a Bloom filter of their content hashes.

The filter answers for an image that is put to it, and holds no name or hash that could be read
back. So a model may keep it when `forget` erases those.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Bytes, Mask

_BITS_PER_IMAGE = 40  # About one in a million other images is then taken for a training image.
_PROBES = 8
_FEWEST_BITS = 1 << 13
_MOST_BITS = 1 << 29  # This is 64 MB, and suits 13 million images.


@dataclass(frozen=True, kw_only=True)
class UsualImages:
    """What a model's training images were like, and so what it can be given."""

    side: int
    """Nine in ten of them had no side longer than this many pixels."""
    cutting: dict[str, int | float | str]
    """The `ingest` settings that cut them from larger files."""


@dataclass(frozen=True)
class TrainingSet:
    bits: Bytes

    @classmethod
    def of(cls, batches: Iterable[Sequence[str]], count: int) -> "TrainingSet":
        """Build the filter from the hashes of `count` images, which come in batches."""
        length = min(max(count * _BITS_PER_IMAGE, _FEWEST_BITS), _MOST_BITS)
        bits = np.zeros(length // 8, np.uint8)
        for hashes in batches:
            places, masks = _probes(hashes, len(bits))
            np.bitwise_or.at(bits, places, masks)
        return cls(bits)

    def holds(self, hashes: Sequence[str]) -> Mask:
        """It is never wrong about a training image."""
        places, masks = _probes(hashes, len(self.bits))
        is_held: Mask = np.all(self.bits[places] & masks, axis=1)
        return is_held


def _probes(hashes: Sequence[str], length: int) -> tuple[Array, Bytes]:
    """(hashes, probes): the byte that each probe falls in, and its bit there.

    A hash is 128 random bits. Its first half is the first probe, and its second half the stride.
    """
    halves = np.frombuffer(bytes.fromhex("".join(hashes)), ">u8").reshape(-1, 2)
    probes = halves[:, :1] + halves[:, 1:] * np.arange(_PROBES, dtype=np.uint64)
    bits = (probes >> np.uint64(16)) % np.uint64(8 * length)
    return bits // 8, (1 << (bits % 8)).astype(np.uint8)
