"""OpenCV's descriptors at detected keypoints. A featureless image has none."""

from abc import abstractmethod
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field

from spark_bovw.common.types import Array, Bytes, Floats
from spark_bovw.vision.features import BYTE_NORM, Descriptor, Picture

_SMALLEST_SIDE = 8  # Below this, OpenCV's image pyramids have an empty level and raise.


class _Keypoints(Descriptor):
    max_keypoints: int = Field(1000, ge=1, le=1_000_000)
    """Keep about this many keypoints in each image, the strongest."""

    @abstractmethod
    def detector(self) -> Any: ...

    @abstractmethod
    def pack(self, values: Array) -> Bytes: ...

    def compute(self, picture: Picture) -> tuple[Bytes, Floats]:
        if min(picture.grey.shape) >= _SMALLEST_SIDE:
            pixels = np.rint(255 * np.clip(picture.grey, 0, 1)).astype(np.uint8)
            points, values = self.detector().detectAndCompute(pixels, None)
            if points:
                frames = np.array([(*point.pt, point.size) for point in points], np.float32)
                order = np.lexsort((*values.T, *frames.T))  # OpenCV's order depends on its threads.
                return self.pack(values[order]), frames[order]
        return np.empty((0, self.dimensions), np.uint8), np.empty((0, 3), np.float32)


class KeypointSift(_Keypoints):
    """RootSIFT at difference-of-Gaussian keypoints: invariant to rotation and scale."""

    kind: Literal["keypoint_sift"] = "keypoint_sift"

    @property
    def dimensions(self) -> int:
        return 128

    def detector(self) -> Any:
        return cv2.SIFT_create(self.max_keypoints)

    def pack(self, values: Array) -> Bytes:
        roots = np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
        packed: Bytes = np.minimum(BYTE_NORM * roots, 255).astype(np.uint8)
        return packed


class Orb(_Keypoints):
    """ORB, with a dimension for each bit, so that squared distance is Hamming distance."""

    kind: Literal["orb"] = "orb"

    @property
    def dimensions(self) -> int:
        return 256

    def detector(self) -> Any:
        return cv2.ORB_create(self.max_keypoints)

    def pack(self, values: Array) -> Bytes:
        return np.unpackbits(values, axis=1) * np.uint8(BYTE_NORM // 16)
