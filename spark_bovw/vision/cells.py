"""Descriptors made of square blocks of square cells: HOG, LBP and colour."""

from abc import abstractmethod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from spark_bovw.common.types import Array, Bytes, Floats, Integers
from spark_bovw.native.compiler import compiled
from spark_bovw.vision.features import LARGEST_SIDE, Descriptor, Picture, grid_frames
from spark_bovw.vision.forms import Form


class CellDescriptor(Descriptor):
    """A subclass measures each cell, and packs each block of cells."""

    cell_size: int = Field(8, ge=2, le=128)
    """The side of a cell in pixels."""
    block_cells: int = Field(2, ge=1, le=8)
    """The side of a patch in cells."""
    block_stride: int = Field(1, ge=1, le=LARGEST_SIDE)
    """The step from one patch to the next, in cells."""

    @property
    @abstractmethod
    def cell_dimensions(self) -> int: ...

    @abstractmethod
    def measure(self, picture: Picture) -> Floats:
        """(rows, columns, cell_dimensions), for the whole cells from the top left corner."""

    @abstractmethod
    def pack(self, blocks: Floats) -> Array: ...

    @property
    def dimensions(self) -> int:
        return self.block_cells**2 * self.cell_dimensions

    def cell_order_in(self, form: Form) -> Integers | None:
        """As `order_in`, for the values of one cell."""
        return None

    def order_in(self, form: Form) -> Integers | None:
        in_cell = self.cell_order_in(form)
        return None if in_cell is None else form.block_order(self.block_cells, in_cell)

    def compute(self, picture: Picture) -> tuple[Array, Floats]:
        side = self.block_cells * self.cell_size
        stride = self.block_stride
        shape = (self.block_cells, self.block_cells, self.cell_dimensions)
        if min(picture.grey.shape) < side:
            blocks = np.empty((0, 0, *shape), np.float32)
        else:
            blocks = sliding_window_view(self.measure(picture), shape)[::stride, ::stride]
        rows, columns = blocks.shape[:2]
        frames = grid_frames(rows, columns, (side - 1) / 2, stride * self.cell_size, side)
        return self.pack(blocks.reshape(rows * columns, np.prod(shape))), frames


@compiled
def cell_histograms(labels: Integers, weights: Floats, bins: int, cell_size: int) -> Floats:
    """Return each cell's weighted histogram of its pixels' labels, divided by the cell's area."""
    rows, columns = labels.shape[0] // cell_size, labels.shape[1] // cell_size
    histograms = np.zeros((rows, columns, bins), np.float32)
    for y in range(rows * cell_size):
        for column in range(columns):
            histogram = histograms[y // cell_size, column]
            for x in range(column * cell_size, (column + 1) * cell_size):
                histogram[np.uint64(labels[y, np.uint64(x)])] += weights[y, np.uint64(x)]
    histograms /= np.float32(cell_size**2)
    return histograms


@compiled
def root_bytes(histograms: Floats) -> Bytes:
    """Histograms as bytes whose Euclidean distance is the Hellinger distance."""
    packed = np.empty(histograms.shape, np.uint8)
    for row in range(len(histograms)):
        values, out = histograms[row], packed[row]
        whole = max(values.sum(), np.float32(1e-12))
        for axis in range(len(values)):
            out[axis] = np.int32(np.float32(255) * np.sqrt(values[axis] / whole))
    return packed
