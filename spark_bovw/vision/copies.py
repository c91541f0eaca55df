"""Whether two images are related: versions of one picture, however it was edited.

They are laid over each other, first whole, perhaps mirrored or turned, and then as their ORB points
agree, mirrored or not. One must lie nearly inside the other, and their detail and colour must agree
there. Points alone would match a shared logo. Related images can still differ in what matters, such
as a crack: `derivation` decides whether one is spare.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Bytes, Floats
from spark_bovw.vision.decode import Size, decode
from spark_bovw.vision.levels import Levels

_SIDE = 256  # the size at which points are found
_POINTS = 400
_LARGE = 2048  # An image is first reduced to about this size, so that it is never held twice.
_PATCH = 21  # pixels that a point describes
_SHRINK = 2  # from there to the size at which pixels are compared
_LEAST_INLIERS = 12
_REACH = 4.0
_INSIDE = 0.8  # the least share of one image that must lie in the other
_COVERED = 0.3  # the least share of that other which it must cover
# The band of detail, as Gaussians' deviations in pixels.
_FINE = 1.0
_COARSE = 4.0
_CAPTION = 0.25  # the share of the rows, those that differ most, that is passed over
_CORRELATION = 0.92
_TURNED = 0.9  # the correlation of two previews at which a mirrored or turned match is tried
_MIRRORED = 4  # of the eight turns, the one that only swaps left and right
_THUMBNAIL = 1.5  # A small image is the other's thumbnail if that is so many times as long.
_GRID = (16, 16)
_COLOURFUL = 4.0  # Under this mean chroma, an image may be a copy made grey.


class Points(NamedTuple):
    places: Floats
    descriptors: Bytes


@dataclass(frozen=True, kw_only=True)
class Sketch:
    """What is compared of an image. Its points take most of the time, so are found on demand."""

    size: Size
    """The image's own width and height, upright."""
    thumbnail: bytes
    preview: Bytes
    """Y, Cb and Cr, on a coarse grid."""
    grey: Bytes
    """The pixels in which points are found."""
    has_more_frames: bool

    @cached_property
    def points(self) -> Points:
        return _points(self.grey)

    @cached_property
    def mirrored_points(self) -> Points:
        """Those of the mirrored image, as mirroring changes what ORB sees."""
        return _points(_turned(self.grey, _MIRRORED))

    def __getstate__(self) -> dict[str, object]:
        """A sketch is sent to many tasks, so it takes its points in the place of `grey`: 35 KB."""
        points = {"points": self.points, "mirrored_points": self.mirrored_points}
        return {**vars(self), **points, "grey": None}

    @property
    def has_colour(self) -> bool:
        return bool(np.abs(self.preview[..., 1:] - 128.0).max() > 2)


def sketch(data: bytes, max_pixels: int, levels: Levels) -> Sketch:
    found = decode(
        data, colour=True, needed=_fitted, max_pixels=max_pixels, levels=levels, srgb=True
    )
    image = found.image
    if (factor := max(image.size) // _LARGE) > 1:
        image = image.reduce(factor)
    width, height = _fitted(image.size)
    method = cv2.INTER_AREA if width < image.width else cv2.INTER_CUBIC
    grey = cv2.resize(np.asarray(image.convert("L")), (width, height), interpolation=method)
    grey = cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX)
    small = cv2.resize(grey, (width // _SHRINK, height // _SHRINK), interpolation=cv2.INTER_AREA)
    _, thumbnail = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return Sketch(
        size=found.size,
        thumbnail=thumbnail.tobytes(),
        preview=np.asarray(image.resize(_GRID, Image.Resampling.BILINEAR).convert("YCbCr")),
        grey=grey,
        has_more_frames=found.has_more_frames,
    )


def _points(grey: Bytes) -> Points:
    finder = cv2.ORB.create(
        _POINTS, nlevels=5, edgeThreshold=_PATCH // 2 + 2, patchSize=_PATCH, fastThreshold=10
    )
    found, descriptors = finder.detectAndCompute(grey, None)
    places = np.array(cv2.KeyPoint.convert(found), np.float32).reshape(-1, 2) / _SHRINK
    return Points(places, descriptors if found else np.empty((0, 32), np.uint8))


def are_related(first: Sketch, second: Sketch) -> bool:
    if first.has_more_frames or second.has_more_frames:  # Documents may share a cover sheet.
        return False
    one = _planes(first)
    other = _planes(second)
    short, long = sorted(max(each.size) for each in (first, second))
    # A thumbnail has no fine detail, so the two are compared at its size.
    side = min(short, _SIDE // _SHRINK) if long >= _THUMBNAIL * short else _SIDE // _SHRINK
    for turn in {0, best_turn(first, second)}:
        a = _reduced(_turned(one, turn), side)
        b = _reduced(other, side)
        scales = np.divide(b.shape, a.shape)[1::-1]
        if agreement(a, b, np.column_stack([np.diag(scales), (scales - 1) / 2])) >= _CORRELATION:
            return True
    for turn, points in ((0, first.points), (_MIRRORED, first.mirrored_points)):
        motion = _motion(points, second.points)
        if motion is not None and agreement(_turned(one, turn), other, motion) >= _CORRELATION:
            return True
    return False


def best_turn(first: Sketch, second: Sketch) -> int:
    """Which of the eight turns and mirrorings lays the first on the second; 0 if none is needed."""
    one, other = (each.preview[..., 0] - each.preview[..., 0].mean() for each in (first, second))
    matches = (
        one.ravel()[_TURNS] @ other.ravel() / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6)
    )
    best = int(np.argmax(matches))
    return best if matches[best] >= _TURNED and 1 - matches[best] < (1 - matches[0]) / 2 else 0


def _turned(values: Array, turn: int) -> Array:
    return np.ascontiguousarray(np.rot90(values[:, ::-1] if turn >= 4 else values, turn))


_TURNS = np.array([_turned(np.arange(np.prod(_GRID)).reshape(_GRID), n).ravel() for n in range(8)])


def _reduced(planes: Bytes, side: int) -> Bytes:
    size = [max(4, round(each * side / max(planes.shape[:2]))) for each in planes.shape[1::-1]]
    reduced: Bytes = cv2.resize(planes, size, interpolation=cv2.INTER_AREA)
    return reduced


def _planes(found: Sketch) -> Bytes:
    grey = cv2.imdecode(np.frombuffer(found.thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE)
    planes: Bytes = cv2.resize(found.preview, grey.shape[::-1])
    planes[..., 0] = grey
    return planes


def agreement(one: Bytes, other: Bytes, motion: Floats) -> float:
    """The correlation of their detail where they overlap; 0 if too little, or in other colours."""
    growth = abs(float(np.linalg.det(motion[:, :2])))
    if not _COVERED / 4 < growth < 4 / _COVERED:
        return 0.0
    if growth > 1:  # They are compared where less is seen.
        one, other = other, one
        growth = 1 / growth
        motion = cv2.invertAffineTransform(motion)
    size = other.shape[1::-1]
    whole = np.ones(one.shape[:2], np.uint8)
    inside = cv2.warpAffine(whole, motion, size, flags=cv2.INTER_NEAREST)
    least, most = sorted(inside.sum() / np.array([inside.size, growth * whole.size]))
    if least < _COVERED or most < _INSIDE:
        return 0.0
    moved = cv2.warpAffine(one, motion, size, borderMode=cv2.BORDER_REPLICATE)
    left, top, width, height = cv2.boundingRect(inside)
    box = np.s_[top : top + height, left : left + width]
    a, b = (_detail(each[box][..., 0]) * inside[box] for each in (moved, other))
    rows = np.argsort(np.square(a - b).sum(axis=1))[: round(height * (1 - _CAPTION))]
    correlation = _cosine(a[rows], b[rows])
    if correlation >= _CORRELATION:
        hues = [each[box][rows][inside[box][rows] > 0][:, 1:] - 128.0 for each in (moved, other)]
        if min(np.square(each).mean() for each in hues) > _COLOURFUL**2 and _cosine(*hues) < 0.5:
            return 0.0
    return correlation


def _cosine(a: Floats, b: Floats) -> float:
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))


def _detail(grey: Bytes) -> Floats:
    """With strong edges damped, so that an outline cannot outweigh all the rest."""
    values = grey.astype(np.float32)
    band = cv2.GaussianBlur(values, (0, 0), _FINE) - cv2.GaussianBlur(values, (0, 0), _COARSE)
    detail: Floats = np.tanh(band / max(np.abs(band).mean(), 0.5))
    return detail


def _motion(first: Points, second: Points) -> Floats | None:
    """The shift, turn and scale from the first to the second, if enough points agree on one."""
    import faiss  # Many commands import this module, and few come here.

    if min(len(first.places), len(second.places)) < _LEAST_INLIERS:
        return None
    distances, nearest = faiss.knn_hamming(first.descriptors, second.descriptors, 2)
    is_clear = distances[:, 0] < 0.85 * distances[:, 1]
    if is_clear.sum() < _LEAST_INLIERS:
        return None
    motion, inliers = cv2.estimateAffinePartial2D(
        first.places[is_clear],
        second.places[nearest[is_clear, 0]],
        ransacReprojThreshold=_REACH / _SHRINK,
        maxIters=300,
    )
    return motion if motion is not None and inliers.sum() >= _LEAST_INLIERS else None


def _fitted(size: Size) -> Size:
    """Each side a multiple of `_SHRINK`, and long enough for ORB."""
    width, height = (max(32, round(side * _SIDE / max(size) / _SHRINK) * _SHRINK) for side in size)
    return width, height
