"""Refusing to shrink a slide, or a large georeferenced scene, to one image."""

import io
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from spark_bovw.archive.parts.sources import damage_explained
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.formats import image_format

NEEDS_TILES = "needs_tiles"
_FAR_LARGER = 3  # times the side of a model's training images
_USUAL_TILE = 400


class TiffKind(NamedTuple):
    is_slide: bool = False
    is_map: bool = False
    side: int = 0


def tiff_kind(stream: BinaryIO) -> TiffKind:
    """Read a TIFF's first header. A damaged one is left for the decoder to explain."""
    from tifffile import TiffFile

    from spark_bovw.vision.tiff import is_slide

    with suppress(UnreadableImageError), damage_explained():
        page = TiffFile(stream).pages.first
        return TiffKind(is_slide(page), page.is_geotiff, max(page.imagewidth, page.imagelength))
    return TiffKind()


def kind_of(data: bytes) -> TiffKind:
    return tiff_kind(io.BytesIO(data)) if image_format(data) == "TIFF" else TiffKind()


class SceneLimit(NamedTuple):
    trained_side: int | None = None
    """The longest side of a model's usual training image. Without one, only slides are refused."""

    def refusal(self, kind: TiffKind) -> UnreadableImageError | None:
        if kind.side <= (self.trained_side or _USUAL_TILE):
            return None
        if kind.is_slide:
            cause = f"it is a slide of {kind.side:,} pixels"
        elif kind.is_map and self.trained_side and kind.side > _FAR_LARGER * self.trained_side:
            cause = (
                f"it is a scene of {kind.side:,} pixels, and the model is for images of about "
                f"{self.trained_side:,}"
            )
        else:
            return None
        remedy = f"to cut it into tiles, set ingest.tile={self.trained_side or _USUAL_TILE}"
        return UnreadableImageError(NEEDS_TILES, f"{cause}; {remedy}")

    def check(self, kind: TiffKind) -> None:
        if error := self.refusal(kind):
            raise error
