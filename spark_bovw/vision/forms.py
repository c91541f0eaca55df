"""The eight forms of an image that mirrors and quarter turns give."""

from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers

Symmetry = Literal["none", "mirror", "all"]


class Form(NamedTuple):
    """Rows and columns are swapped first, and then either axis is reversed."""

    swaps_axes: bool = False
    reverses_x: bool = False
    reverses_y: bool = False

    def of_grid(self, grid: Array) -> Array:
        """This form of an array whose first two axes are rows and columns."""
        if self.swaps_axes:
            grid = grid.swapaxes(0, 1)
        if self.reverses_x:
            grid = grid[:, ::-1]
        if self.reverses_y:
            grid = grid[::-1]
        return grid

    def of_frames(self, frames: Floats, aspect: float) -> Floats:
        """Where patches lie in this form of an image, whose width over its height is `aspect`."""
        x, y, side = frames.T
        if self.swaps_axes:
            x, y = y, x
            side = side * np.float32(aspect)
        if self.reverses_x:
            x = 1 - x
        if self.reverses_y:
            y = 1 - y
        return np.array([x, y, side]).T

    def of_angles(self, angles: Floats) -> Floats:
        """What directions become. They are in turns, from the x axis towards the y axis."""
        if self.swaps_axes:
            angles = 1 / 4 - angles
        if self.reverses_x:
            angles = 1 / 2 - angles
        if self.reverses_y:
            angles = -angles
        return angles

    @property
    def inverse(self) -> "Form":
        return Form(True, self.reverses_y, self.reverses_x) if self.swaps_axes else self

    def eighths_order(self) -> Integers:
        """For each of the eight compass directions in this form, the one that it was before."""
        return np.rint(8 * self.inverse.of_angles(np.arange(8) / 8)).astype(np.int64) % 8

    def block_order(self, cells: int, in_cell: Integers) -> Integers:
        """Where each value comes from, in a square of cells whose own values move as `in_cell`."""
        places = np.arange(cells * cells * len(in_cell)).reshape(cells, cells, -1)
        order: Integers = self.of_grid(places)[:, :, in_cell].ravel()
        return order


UPRIGHT = Form()
FORMS: dict[Symmetry, list[Form]] = {
    "none": [UPRIGHT],
    "mirror": [UPRIGHT, Form(reverses_x=True)],
    "all": [Form(*steps) for steps in product((False, True), repeat=3)],
}
