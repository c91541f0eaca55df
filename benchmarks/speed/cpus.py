"""Running a benchmark as if on a lesser CPU."""

import os
import sys

from benchmarks.support.commands import quietly
from benchmarks.support.data import WORK

_FOR_NUMBA = {
    "AVX2": ("haswell", "+avx,+avx2,+fma,+ssse3,+sse4.2"),
    "SSE4": ("nehalem", "+ssse3,+sse4.2"),
    "plain x86-64": ("generic", ""),
}
# VLFeat has nothing later than AVX.
_LIBRARIES_AT_AVX2 = {
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX,AVX_VNNI",
}


def held_to(cpu: str, module: str, *arguments: str) -> str:
    """What the module prints when our loops are compiled for that CPU, and libraries use AVX2."""
    name, features = _FOR_NUMBA[cpu]
    chosen = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    chosen["NUMBA_CACHE_DIR"] = str(WORK / f"numba-{name}")
    command = [sys.executable, "-m", module, *arguments]
    return quietly(command, os.environ | _LIBRARIES_AT_AVX2 | chosen)
