"""The settings of `auto`."""

from typing import Literal

from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.vision.forms import Symmetry

_Preset = Literal["paper", "default", "fast", "accurate", "surfaces", "network", "network-fast"]


class AutoOptions(Options):
    """With this table, `run` chooses its recipe from the training images."""

    start: _Preset = "default"
    """The preset that the symmetries are tried on. It is taken if there are too few images."""
    others: tuple[_Preset, ...] = ()
    """The presets that are tried next. A tie goes to the earlier, so list the cheaper first."""
    symmetries: tuple[Symmetry, ...] = Field(("none", "mirror", "all"), min_length=1)
    """The values of `image.symmetry` to try, unless that is set."""
    images: int = Field(900, ge=50, le=5000)
    """The most training images on which the recipes are compared."""
