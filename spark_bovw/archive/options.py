"""Settings for reading an archive."""

from typing import Literal

from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.vision.decode import MAX_PIXELS


class IngestOptions(Options):
    """How images are found, labelled and checked."""

    label_from: Literal["top_folder", "parent_folder", "no_folder"] = "top_folder"
    """Which folder names an image's class: the first under the root, its own, or none."""
    label_field: str = "label"
    """The Parquet column, or the key in WebDataset's `.json` files, that holds the label.
    If it is empty, no label is read from inside a container."""
    image_field: str | None = None
    """The Parquet column that holds the image. Needed only where several could."""
    limit: int | None = Field(None, ge=1)
    """Use a seeded, stratified sample of this many images, for a first try."""
    max_rejected_fraction: float = Field(0.25, ge=0, le=1)
    """Exit with status 2 when a larger share of the images is rejected."""
    max_pixels: int = Field(MAX_PIXELS, ge=1)
    """Larger images are rejected from their header, before decoding."""
    max_bytes: int = Field(1_000_000_000, ge=1, le=2_000_000_000)
    """Larger files are rejected before they are read or inflated."""
