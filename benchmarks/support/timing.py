"""Timing on a noisy machine: contestants take turns, and are compared within each round."""

import time
from collections.abc import Callable

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from spark_bovw.common.types import Floats, Result


def use_one_core() -> None:
    """For the libraries that are loaded by now."""
    threadpool_limits(1)
    cv2.setNumThreads(1)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def seconds(work: Callable[[], object]) -> float:
    _, elapsed = timed(work)
    return elapsed


def interleave(*contestants: Callable[[], object], rounds: int, warm_up: bool = True) -> Floats:
    """(contestants, rounds) seconds."""
    if warm_up:
        for work in contestants:
            work()
    return np.array([[seconds(work) for work in contestants] for _ in range(rounds)]).T


def with_range(values: Floats, digits: int = 1) -> str:
    middle, low, high = (f"{v:.{digits}f}" for v in np.quantile(values, (0.5, 0, 1)))
    return f"{middle} ({low} to {high})"


def duration(times: Floats) -> str:
    """The median, in a unit that suits it."""
    middle = float(np.median(times))
    value, unit = (middle, "s") if middle >= 1 else (1000 * middle, "ms")
    return f"{np.format_float_positional(value, 3, fractional=False, trim='-')} {unit}"
