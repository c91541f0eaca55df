"""PCA, with optional whitening, as one affine map."""

import numpy as np

from spark_bovw.common.types import Array, Floats
from spark_bovw.vision.features import BYTE_NORM


def learn_projection(sample: Array, dimensions: int, *, whiten: bool) -> Floats:
    """A map onto the leading components, scaled so that the output's total variance is 1."""
    mean = sample.mean(axis=0, dtype=np.float64)
    centred = sample - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    variances, axes = variances[::-1][:dimensions], axes[:, ::-1][:, :dimensions]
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


def project(values: Array, projection: Floats) -> Floats:
    projected: Floats = values.astype(np.float32) @ projection[:-1]
    projected += projection[-1]
    return projected
