"""PCA, with optional whitening, as one affine map."""

import numpy as np

from spark_bovw.common.types import Array, Floats
from spark_bovw.native.compiler import aligned_zeros, compiled
from spark_bovw.native.products import LARGEST_HALF, STRIP, as_pairs, multiply, widened
from spark_bovw.vision.features import BYTE_NORM


def learn_projection(sample: Array, dimensions: int, *, whiten: bool) -> Floats:
    """A map onto the leading components, scaled so that the output's total variance is 1."""
    mean = sample.mean(axis=0, dtype=np.float64)
    centred = sample - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    variances = variances[::-1][:dimensions]
    axes = axes[:, ::-1][:, :dimensions]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(dimensions)])
    # The floor keeps whitening from blowing up directions that hold only rounding noise.
    least = 1e-2 if sample.dtype == np.uint8 else 1e-2 / BYTE_NORM**2
    variances = np.maximum(variances, max(1e-4 * variances[0], least))
    matrix = axes / np.sqrt(variances * dimensions if whiten else variances.sum())
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def principal_directions(centred: Floats, count: int) -> tuple[Floats, Floats]:
    """Of a few long rows: the leading directions and their variances, the strongest last."""
    strengths, mixes = np.linalg.eigh((centred @ centred.T).astype(np.float64))
    strengths = np.maximum(strengths[-count:], 1e-6)
    directions = (mixes[:, -count:] / np.sqrt(strengths)).T.astype(np.float32) @ centred
    return directions, strengths / len(centred)


def project(values: Array, projection: Floats, spare: int = 0) -> Floats:
    """With `spare` more columns, which are not filled.

    Bytes meet a matrix of 16-bit integers, which is twice as fast, and right to a part in 10,000.
    """
    matrix: Array = projection[:-1]
    depth, columns = matrix.shape
    steps = np.ones(columns, np.float32)
    strip = np.zeros((STRIP, depth), np.float32)
    if values.dtype == np.uint8:
        steps = np.maximum(np.abs(matrix).max(axis=0), np.float32(1e-30)) / LARGEST_HALF
        matrix = as_pairs((matrix / steps).T).T
        strip = np.zeros((STRIP, 2 * len(matrix)), np.int16)
    projected = np.empty((len(values), columns + spare), np.float32)
    _project(np.ascontiguousarray(values), strip, widened(matrix), steps, projection[-1], projected)
    return projected


@compiled
def _project(
    values: Array, strip: Array, matrix: Array, steps: Floats, offsets: Floats, projected: Floats
) -> None:
    out = aligned_zeros(STRIP, matrix.shape[1], matrix)
    for start in range(0, len(values), STRIP):
        count = min(STRIP, len(values) - start)
        for row in range(count):
            source, target = values[start + row], strip[row]
            for axis in range(len(source)):
                target[axis] = source[axis]
        multiply(strip.view(matrix.dtype), matrix, out)
        for row in range(count):
            sums, result = out[row], projected[start + row]
            for axis in range(len(steps)):
                result[axis] = np.float32(sums[axis]) * steps[axis] + offsets[axis]
