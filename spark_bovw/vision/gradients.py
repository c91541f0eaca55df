"""The direction of a gradient, in a form that the compiler can vectorise."""

import numpy as np

from spark_bovw.native.compiler import inlined

_F = np.float32


@inlined
def eighths(dx: np.float32, dy: np.float32) -> np.float32:
    """The angle of (dx, dy) in eighths of a turn, from 0 to 8, to within 2e-5."""
    across, down = abs(dx), abs(dy)
    ratio = min(across, down) / max(across, down, _F(1e-30))
    square = ratio * ratio
    # Hastings's polynomial for the arc tangent on 0..1.
    series = _F(0.1801410) + square * (_F(-0.0851330) + square * _F(0.0208351))
    angle = _F(4 / np.pi) * ratio * (_F(0.9998660) + square * (_F(-0.3302995) + square * series))
    angle = _F(2) - angle if down > across else angle
    angle = _F(4) - angle if dx < 0 else angle
    return _F(8) - angle if dy < 0 else angle
