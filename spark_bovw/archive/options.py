"""Settings for reading an archive."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from spark_bovw.archive.names import check_pattern, is_unlabelled
from spark_bovw.common.options import Options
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


class IngestOptions(Options):
    """How images are found, labelled and checked."""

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
    limit: int | None = Field(None, ge=1)
    """Use a seeded, stratified sample of this many images, for a first try."""
    max_rejected_fraction: float = Field(0.25, ge=0, le=1)
    """Exit with status 2 if more than this share of the images is rejected."""
    max_pixels: int = Field(MAX_PIXELS, ge=1)
    """Images with more pixels than this are rejected from their header, before decoding."""
    max_bytes: int = Field(1_000_000_000, ge=1, le=2_000_000_000)
    """Files with more bytes than this are rejected before they are read or decompressed."""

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
