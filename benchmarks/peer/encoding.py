"""The peer's path from an image's bytes to its histograms."""

import io
from collections.abc import Sequence

import faiss
import numpy as np
from PIL import Image

from benchmarks.peer import vlfeat
from spark_bovw.common.types import Floats

SIZES = (50, 100, 150)

_LONGEST_SIDE = 300
_CONTRAST_FLOOR = 0.005


def grey(data: bytes) -> Floats:
    image = Image.open(io.BytesIO(data)).convert("L")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return np.asarray(image, np.float32) / np.float32(255)


def describe(plane: Floats) -> tuple[Floats, Floats]:
    """Descriptors on the scale of bytes, and their centres as shares of the width and height."""
    values, frames = vlfeat.dense_sift(plane)
    np.minimum(np.multiply(values, 512, out=values), 255, out=values)
    values[frames[:, 2] < _CONTRAST_FLOOR] = 0
    return values, (frames[:, :2] + 0.5) / plane.shape[::-1]


def learn_words(sample: Floats, size: int) -> Floats:
    kmeans = faiss.Kmeans(sample.shape[1], size, niter=20, max_points_per_centroid=len(sample))
    kmeans.train(sample)
    return np.asarray(kmeans.centroids)


class Encoder:
    def __init__(self, dictionaries: Sequence[Floats]) -> None:
        self._indexes = [faiss.IndexFlatL2(words.shape[1]) for words in dictionaries]
        for index, words in zip(self._indexes, dictionaries, strict=True):
            index.add(words)

    def nearest(self, values: Floats) -> list[np.ndarray]:
        return [index.search(values, 1)[1][:, 0] for index in self._indexes]

    def __call__(self, data: bytes) -> list[Floats]:
        values, centres = describe(grey(data))
        cells = (4 * centres).astype(int) @ (1, 4)
        histograms = list[Floats]()
        for index, words in zip(self._indexes, self.nearest(values), strict=True):
            size = index.ntotal
            fine = np.bincount(cells * size + words, minlength=16 * size).reshape(2, 2, 2, 2, size)
            levels = (fine.sum(axis=(0, 1, 2, 3)) / 4, fine.sum(axis=(1, 3)) / 4, fine / 2)
            histograms.append(np.concatenate(levels, axis=None, dtype=np.float32) / len(values))
        return histograms
