"""L-BFGS for many independent problems that are evaluated together, one to a row.

An evaluation is a pass over all the data, so there is no inner line search: each pass tries one
point a problem, and a problem whose point was no better tries a shorter step in the next.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from spark_bovw.common.types import Floats

_HISTORY = 5
_SUFFICIENT_DECREASE = 1e-4
TOLERANCE = 1e-3  # Stop when a step's predicted gain is under this share of the objective.

Objective = Callable[[Floats], tuple[Floats, Floats]]


def minimise(
    objective: Objective,
    start: Floats,
    precondition: Callable[[Floats], Floats],
    passes: int,
    tolerance: float = TOLERANCE,
) -> tuple[Floats, int, float]:
    """Return the best points, the passes used, and the largest relative gain still predicted.

    `precondition` is a rough inverse Hessian.
    """
    point = start
    value, gradient = objective(start)
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_HISTORY)
    scale: Floats = np.ones((len(start), 1), np.float32)
    length: Floats = np.ones((len(start), 1), np.float32)
    used = 1
    while True:
        direction = -_inverse_hessian(gradient, history, scale, precondition)
        promised = float(np.max(-_dot(gradient, direction) / np.maximum(value, 1e-30)))
        if used >= passes or (history and promised <= tolerance):
            return point, used, promised
        used += 1
        step = length * direction
        new_point = point + step
        new_value, new_gradient = objective(new_point)
        change = new_gradient - gradient
        slope = _dot(gradient, step)
        # The objective is convex, so even a refused step tells its curvature.
        curvature = _dot(step, change)
        usable = curvature > 1e-20
        history.append((step, change, usable / np.maximum(curvature, 1e-20)))
        scale = np.where(
            usable, curvature / np.maximum(_dot(change, precondition(change)), 1e-30), scale
        )
        better = new_value <= value + _SUFFICIENT_DECREASE * slope
        refused = ~better[:, 0]
        new_point[refused] = point[refused]
        new_gradient[refused] = gradient[refused]
        point = new_point
        gradient = new_gradient
        value = np.where(better, new_value, value)
        length = np.where(better, 1, length / 2)


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)[:, None]
    return products


def _inverse_hessian(
    gradient: Floats,
    history: deque[tuple[Floats, Floats, Floats]],
    scale: Floats,
    precondition: Callable[[Floats], Floats],
) -> Floats:
    """The two-loop recursion."""
    result = gradient.copy()
    factors = []
    for step, change, inverse in reversed(history):
        factors.append(inverse * _dot(step, result))
        result -= factors[-1] * change
    result = scale * precondition(result)
    for step, change, inverse in history:
        result += (factors.pop() - inverse * _dot(change, result)) * step
    return result
