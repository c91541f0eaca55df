"""VLFeat, from Debian's libvlfeat-dev, through a shim that is compiled on first use."""

import ctypes
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.support.data import WORK
from spark_bovw.common.types import Floats

_FISHER_IMPROVED_AND_FAST = 0b111


@cache
def library() -> ctypes.CDLL:
    source = Path(__file__).with_name("shim.c")
    built = WORK / "vlfeat-shim.so"
    if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
        built.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", built, "-lvl"], check=True)
    loaded = ctypes.CDLL(str(built))
    loaded.vl_set_num_threads(ctypes.c_size_t(1))
    return loaded


def address(array: Floats | None) -> ctypes.c_void_p | None:
    return None if array is None else ctypes.c_void_p(array.ctypes.data)


def dense_sift(
    grey: Floats, bin_sizes: tuple[int, ...] = (4, 6, 8), step: int = 3
) -> tuple[Floats, Floats]:
    """Unit-length float descriptors, and their x, y and contrast."""
    height, width = grey.shape
    room = len(bin_sizes) * (height // step + 1) * (width // step + 1)
    values = np.empty((room, 128), np.float32)
    frames = np.empty((room, 3), np.float32)
    scratch = np.empty_like(grey)
    count = 0
    for size in bin_sizes:
        geometry = (width, height, size, step, 3 * (max(bin_sizes) - size) // 2)
        outputs = map(address, (scratch, values[count:], frames[count:]))
        count += library().dense_sift(address(grey), *geometry, ctypes.c_double(size / 6), *outputs)
    return values[:count], frames[:count]


def intersection(rows: Floats, columns: Floats | None = None) -> Floats:
    count = len(rows if columns is None else columns)
    out = np.empty((count, len(rows)), np.float32)
    library().intersection(
        address(out), rows.shape[1], address(rows), len(rows), address(columns), count
    )
    return out.T


def fisher(descriptors: Floats, means: Floats, variances: Floats, priors: Floats) -> Floats:
    out = np.empty(2 * means.size, np.float32)
    dimensions = ctypes.c_size_t(means.shape[1])
    gaussians = ctypes.c_size_t(len(means))
    count = ctypes.c_size_t(len(descriptors))
    mixture = (address(means), dimensions, gaussians, address(variances), address(priors))
    float32 = 1  # VL_TYPE_FLOAT
    library().vl_fisher_encode(
        address(out), float32, *mixture, address(descriptors), count, _FISHER_IMPROVED_AND_FAST
    )
    return out
