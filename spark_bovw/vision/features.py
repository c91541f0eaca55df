"""What every descriptor takes and gives."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.vision.forms import Form
from spark_bovw.vision.smoothing import blur

# Descriptors of bytes have at most this L2 norm; the nearest-word search relies on it.
BYTE_NORM = 512
LARGEST_SIDE = 4096
_MEASURED = 32  # about how many of an image's descriptors have their norms checked

Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]
ValueType = Literal["bytes", "positive", "signed"]


@dataclass
class Picture:
    """A prepared image: float32 values of about 0 to 1, with a border of `padding` pixels."""

    grey: Floats
    colour: Floats | None = None
    padding: int = 0
    memo: dict[Hashable, Any] = field(default_factory=dict)
    """Work that several descriptors share."""

    @property
    def unpadded(self) -> Floats:
        """The pixels without their border, in colour if the image has any."""
        pixels = self.grey if self.colour is None else self.colour
        border = self.padding
        return pixels[border : pixels.shape[0] - border, border : pixels.shape[1] - border]

    @cached_property
    def opponent(self) -> tuple[Floats, Floats, Floats]:
        """Intensity, red against green, and yellow against blue. The last two are 0 for grey."""
        if self.colour is None:
            return self.grey, np.zeros_like(self.grey), np.zeros_like(self.grey)
        red, green, blue = cv2.split(self.colour)
        return self.grey, (red - green) / 2, (red + green - 2 * blue) / 4

    def blurred(self, sigma: float) -> Floats:
        key = "blurred", sigma
        if key not in self.memo:
            self.memo[key] = blur(self.grey, sigma)
        smooth: Floats = self.memo[key]
        return smooth


@dataclass(frozen=True)
class Features:
    """An image's descriptors.

    `values` is (count, dimensions): uint8 or float32, as the descriptor's `value_type` says.
    `frames` is (count, 3) float32: each patch's centre x and y, as fractions of the image's width
    and height, and its side as a fraction of the image's width.
    """

    values: Array
    frames: Floats
    origins: Floats | None = None
    """Under `image.symmetry`, `frames` are in the image's forms, and these in the image itself."""

    @property
    def places(self) -> Floats:
        """The frames at which a picture of the image shows the patches."""
        return self.frames if self.origins is None else self.origins

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array) -> "Features":
        return Features(self.values[rows], self.frames[rows])


class Descriptor(Options):
    """A way to describe patches. A subclass defines its settings and `compute`."""

    drop_below: float = Field(0.0, ge=0)
    """Drop background patches, whose mean gradient magnitude is below this; try 0.005."""

    @property
    @abstractmethod
    def dimensions(self) -> int: ...

    @property
    def value_type(self) -> ValueType:
        """`bytes` is uint8. `positive` and `signed` are float32, in rows of about unit norm."""
        return "bytes"

    @property
    def parts(self) -> Mapping[str, "Descriptor"]:
        """Other results of the same work, which a channel takes as `NAME.PART`."""
        return {}

    @property
    def is_local(self) -> bool:
        """False if the descriptor gives one vector for the whole image, and needs no dictionary."""
        return True

    @property
    def needs_colour(self) -> bool:
        return False

    def order_in(self, form: Form) -> Integers | None:
        """Where each value of a patch comes from when the image is mirrored or turned.

        None, if no order of the values gives that form, which is then described from its pixels.
        """
        return None

    @abstractmethod
    def compute(self, picture: Picture) -> tuple[Array, Floats]:
        """The values and, in pixels of the padded picture, the frames."""

    def describe(self, picture: Picture) -> Features:
        values, frames = self.compute(picture)
        if fault := self._fault(values, frames):
            raise InputError(f"the descriptor {type(self).__name__} gave {fault}")
        if self.drop_below and self.is_local:
            kept = _mean_gradient(picture.grey, frames) >= self.drop_below
            values = values[kept]
            frames = frames[kept]
        height, width = (side - 2 * picture.padding for side in picture.grey.shape)
        shift = 0.5 - picture.padding
        relative = np.empty((3, len(frames)), np.float32)
        np.divide(frames[:, 0] + shift, width, out=relative[0])
        np.divide(frames[:, 1] + shift, height, out=relative[1])
        np.divide(frames[:, 2], width, out=relative[2])
        return Features(values, relative.T)

    def _fault(self, values: Array, frames: Floats) -> str | None:
        declared = self.value_type
        count = len(values) if self.is_local else 1
        wanted = (count, self.dimensions), (count, 3)
        if (values.shape, frames.shape) != wanted:
            return f"values and frames of shapes {values.shape, frames.shape}, not {wanted}"
        if values.dtype != (np.uint8 if declared == "bytes" else np.float32):
            return (
                f"{values.dtype.name}, but its value_type is {declared!r}; bytes are uint8, and "
                "positive and signed are float32"
            )
        if declared == "bytes":
            some = values[:: 1 + count // _MEASURED].astype(np.float32)
            is_long = np.einsum("ij,ij->i", some, some).max(initial=0) > (1.02 * BYTE_NORM) ** 2
            return f"bytes with an L2 norm over {BYTE_NORM}" if is_long else None
        if not np.isfinite(values).all():
            return "values that are not finite"
        if declared == "positive" and values.min(initial=0) < 0:
            return "negative values, but its value_type is 'positive', not 'signed'"
        return None


def grid_frames(rows: int, columns: int, first: float, step: int, side: float) -> Floats:
    """Frames in reading order, the first centred on (`first`, `first`)."""
    frames = np.empty((3, rows, columns), np.float32)
    frames[0] = first + step * np.arange(columns, dtype=np.float32)
    frames[1] = first + step * np.arange(rows, dtype=np.float32)[:, None]
    frames[2] = side
    return frames.reshape(3, -1).T


def whole_frame(picture: Picture) -> Floats:
    height, width = picture.grey.shape
    return np.array([[(width - 1) / 2, (height - 1) / 2, max(width, height)]], np.float32)


def grid_count(length: int, side: int, step: int) -> int:
    """How many patches of `side` pixels fit along `length`."""
    return max(0, (length - side) // step + 1)


def _mean_gradient(plane: Floats, frames: Floats) -> Floats:
    along = [cv2.Sobel(plane, cv2.CV_32F, x, 1 - x, ksize=1, scale=0.5) for x in (0, 1)]
    sums = cv2.integral(cv2.magnitude(*along), sdepth=cv2.CV_64F)
    limits = np.array(plane.shape[::-1])
    low = np.clip(np.rint(frames[:, :2] + 0.5 - frames[:, 2:] / 2).astype(int), 0, limits - 1)
    high = np.clip(low + np.rint(frames[:, 2:]).astype(int), low + 1, limits)
    left, top = low.T
    right, bottom = high.T
    mass = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    means: Floats = mass / (high - low).prod(axis=1)
    return means
