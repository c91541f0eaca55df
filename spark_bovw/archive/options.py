"""Settings for reading an archive."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from spark_bovw.archive.names import (
    check_pattern,
    is_named_like_video,
    is_unlabelled,
    may_have_pages,
    may_have_tiles,
)
from spark_bovw.common.options import GrowingOptions
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import MAX_PIXELS


def _check_encoding(name: str) -> str:
    try:
        if b"a/".decode(name, "replace") == "a/":
            return codecs.lookup(name).name
    except LookupError:
        pass
    raise ValueError(
        f"{name!r} is not a known code page; examples are cp850, cp866, cp932, gbk and cp949"
    )


Pattern = Annotated[str, AfterValidator(check_pattern)]


_CUTTING = ("tile", "tile_overlap", "tile_downsample", "frame_every", "pages")


class IngestOptions(GrowingOptions):
    """How images are found, labelled and checked."""

    added = (*_CUTTING, "max_parts")

    label_from: Literal["top_folder", "parent_folder", "no_folder"] = "top_folder"
    """Which folder names an image's class: the top one, the one that holds the image, or none."""
    layout: Pattern | None = None
    """The [pattern](inputs.md#stating-the-layout) of the paths, such as `{split}/{label}`."""
    label_pattern: Pattern | None = None
    """The pattern that takes labels from file names, such as `{label}.#` for `cat.12.jpg`."""
    label_field: str = "label"
    """The column, or key in `.json` label files, that holds the label. If empty, none is read."""
    label_separator: Annotated[str, Field(min_length=1, max_length=8)] | None = None
    """The separator between an image's [several labels](tags.md), such as `;`."""
    path_field: str | None = None
    """The table column that holds the images' paths. Needed only if it has an unusual name."""
    group_field: str | None = None
    """The column of [groups](inputs.md#groups). Unset: a usual name. If empty, none is read."""
    name_encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    """The code page of names in a zip or tar that are not UTF-8, such as `cp932`."""
    image_field: str | None = None
    """The Parquet column that holds the image. Needed only if there are several binary columns."""
    unlabelled_folders: tuple[str, ...] | None = None
    """The names of folders of unlabelled images. Unset: the [usual names](inputs.md#layouts)."""
    masks: Literal["auto", "ignore", "keep"] = "auto"
    """Whether to leave out [segmentation masks](inputs.md#masks). `auto` stops to ask if unsure."""
    tile: int | None = Field(None, ge=8, le=16384)
    """Cut each larger image into [tiles](scenes.md) of this many pixels a side."""
    tile_overlap: int = Field(0, ge=0)
    """How many of those pixels each tile shares with the next."""
    tile_downsample: int = Field(1, ge=1, le=4096)
    """Read tiles this many times coarser, so that each covers more of the scene or slide."""
    frame_every: float | None = Field(None, ge=0.001, le=86400)
    """Take a [video's frames](videos.md) this many seconds apart. Unset: videos are left out."""
    pages: Literal["first", "all"] = "first"
    """Whether each page of a TIFF, and each frame of an animation or a DICOM file, is an image."""
    max_parts: int = Field(1_000_000, ge=1, le=10_000_000)
    """A file with more tiles, frames or pages than this is rejected from its header."""
    limit: int | None = Field(None, ge=1)
    """Use a seeded, stratified sample of this many images, for a first try."""
    max_rejected_fraction: float = Field(0.25, ge=0, le=1)
    """Exit with status 2 if more than this share of the images is rejected."""
    max_pixels: int = Field(MAX_PIXELS, ge=1)
    """Images with more pixels than this are rejected from their header, before decoding."""
    max_bytes: int = Field(1_000_000_000, ge=1, le=2_000_000_000)
    """Files with more bytes than this are rejected before they are read or decompressed."""

    @model_validator(mode="after")
    def _tiles_advance(self) -> "IngestOptions":
        if self.tile and self.tile_overlap >= self.tile:
            raise ValueError("tile_overlap is in pixels, and must be less than tile")
        if self.tile is None and (self.tile_overlap or self.tile_downsample > 1):
            raise ValueError("tile_overlap and tile_downsample need tile")
        return self

    @property
    def cutting(self) -> dict[str, Any]:
        """The settings that cut files into tiles, frames or pages, as far as they are in use."""
        defaults = IngestOptions.model_fields
        values = {name: getattr(self, name) for name in _CUTTING}
        return {name: value for name, value in values.items() if value != defaults[name].default}

    def cuts(self, name: str) -> bool:
        """Whether a file of this name may be cut into parts."""
        if self.frame_every and is_named_like_video(name):
            return True
        if self.pages == "all" and may_have_pages(name):
            return True
        return self.tile is not None and may_have_tiles(name)

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            detail = f"more than the limit of {self.max_bytes:,} bytes"
            raise UnreadableImageError("oversized", detail)

    def is_unlabelled(self, folder: str) -> bool:
        stated = self.unlabelled_folders
        return is_unlabelled(folder) if stated is None else folder in stated

    @property
    def for_tables(self) -> "IngestOptions":
        """These options without the path patterns, which must not override a table's labels."""
        return self.model_copy(update={"layout": None, "label_pattern": None})

    @property
    def without_labels(self) -> "IngestOptions":
        return self.model_copy(update={"label_field": ""})


USUAL_LIMITS = IngestOptions.model_construct()
