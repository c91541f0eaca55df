"""How hot loops are compiled, and for which CPU."""

import fcntl
import platform
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from spark_bovw.common.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# numba's own view, so that NUMBA_CPU_NAME=generic also selects the portable routines.
_chosen = numba.config.CPU_FEATURES
_FEATURES = frozenset((get_host_cpu_features() if _chosen is None else _chosen).split(","))

HAS_AVX2 = "+avx2" in _FEATURES
HAS_SSSE3 = HAS_AVX2 or "+ssse3" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES
HAS_VNNI = HAS_AVX512 and "+avx512vnni" in _FEATURES
HAS_UDOT = "+dotprod" in _FEATURES
_IS_ARM = platform.machine() in ("aarch64", "arm64")
if HAS_AVX512:
    REGISTER_BYTES = 64
elif HAS_AVX2:
    REGISTER_BYTES = 32
else:
    REGISTER_BYTES = 16
TILE_LANES = (4 if HAS_AVX512 or _IS_ARM else 2) * REGISTER_BYTES // 4
"""32-bit lanes in an eighth of the registers, so that six tiles of sums stay out of memory."""
_SETS = {"avx512-vnni": HAS_VNNI, "avx512": HAS_AVX512, "avx2": HAS_AVX2}
_SETS |= {"ssse3": HAS_SSSE3, "neon-udot": HAS_UDOT}
INSTRUCTIONS = next((name for name, is_present in _SETS.items() if is_present), "portable")


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk if any cache folder is writable."""
    dispatcher = numba.njit(
        nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
    )(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        lock = Path(dispatcher.stats.cache_path, f"{function.__module__}.{function.__name__}.lock")
        dispatcher.compile = partial(_compile_in_turn, dispatcher.compile, lock)
    return cast(Function, dispatcher)


def _compile_in_turn(compile_or_load: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Workers that write numba's cache at once can pair one's index with another's code."""
    with global_compiler_lock, ExitStack() as held:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(held.enter_context(lock.open("a")), fcntl.LOCK_EX)
        return compile_or_load(signature)


def warm_up() -> None:
    """Load numba's own tables, which takes most of a second before the first compiled call."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()


def inlined(function: Function) -> Function:
    """A step of a compiled loop, merged into it so that vectors stay in registers."""
    return cast(Function, numba.njit(inline="always")(function))


@compiled
def aligned_zeros(rows: int, columns: int, like: Array) -> Array:
    """Of the type of `like`. It starts on a cache line, so that no vector load straddles two."""
    memory = np.zeros(rows * columns + 64, like.dtype)
    start = -np.int64(memory.ctypes.data) % 64 // like.itemsize
    aligned: Array = memory[start : start + rows * columns].reshape(rows, columns)
    return aligned
