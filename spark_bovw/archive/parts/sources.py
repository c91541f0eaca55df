"""An open source, which says what parts it has and reads them."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from PIL import Image

from spark_bovw.archive.entries import BLANK, KeyedBytes
from spark_bovw.archive.names import is_named_like_video
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import Place
from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import BlankTileError, InputError, StorageError, UnreadableImageError
from spark_bovw.vision.decode import Size, check_size
from spark_bovw.vision.formats import SIGNATURE_BYTES, image_format
from spark_bovw.vision.rasters.pictures import Pictures, held_raster
from spark_bovw.vision.rasters.raster import Raster, Window
from spark_bovw.vision.rasters.video import Video
from spark_bovw.vision.rasters.window_files import as_file, is_blank

if TYPE_CHECKING:
    from spark_bovw.vision.rasters.georeference import Georeference
    from spark_bovw.vision.rasters.tiff_pages import PageFamily

_FRAME_QUALITY = 92


class Source(ABC):
    """A *view* is a place without a box: the whole picture, one page or one frame."""

    def __init__(self, stream: BinaryIO, options: IngestOptions) -> None:
        self.stream = stream
        self.options = options
        self._held: dict[Place, Raster] = {}  # by its view; there is at most one

    @abstractmethod
    def size_at(self, view: Place) -> Size: ...

    @abstractmethod
    def open_raster(self, view: Place) -> Raster: ...

    def page_count(self, most: int) -> int:
        """It may stop counting at `most`."""
        return 1

    def fits(self, view: Place, side: int) -> bool:
        return max(self.size_at(view)) <= side

    def column_width(self, view: Place, side: int) -> int:
        """See `Raster.column_width`."""
        return self.size_at(view)[0]

    def georeference(self) -> "Georeference | None":
        return None

    def raster(self, place: Place) -> Raster:
        view = Place(place.seconds, place.page)
        if view not in self._held:
            self._held = {}  # Its memory is freed before the next one is read.
            self._held[view] = self.open_raster(view)
        return self._held[view]

    def read(self, place: Place) -> bytes:
        """The part as an image file. Raises `BlankTileError` for a tile with nothing in it."""
        window = self.window(place)
        style = self.raster(place).style
        if place.box and is_blank(window, style):
            raise BlankTileError(BLANK, "the tile has no data, or shows only bare glass")
        return as_file(window, style)

    def window(self, place: Place) -> Window:
        raster = self.raster(place)
        left, top, right, bottom = place.box or (0, 0, *raster.size)
        width = (right - left) // place.downsample
        check_size(width, (bottom - top) // place.downsample, self.options.max_pixels)
        return raster.window((left, top, right, bottom), place.downsample)

    def page_number(self, view: Place) -> int:
        """The view's page, counted from 0."""
        number = (view.page or 1) - 1
        if view.seconds is not None or (number and number >= self.page_count(number + 1)):
            raise UnreadableImageError("missing", f"the file has no part {view}")
        return number


class PictureSource(Source):
    @cached_property
    def pictures(self) -> Pictures:
        self.options.check_bytes(self.stream.seek(0, io.SEEK_END))
        self.stream.seek(0)
        return Pictures(self.stream.read(), self.options.max_pixels)

    @cached_property
    def _count(self) -> int:
        return self.pictures.count()

    def page_count(self, most: int) -> int:
        return self._count

    def fits(self, view: Place, side: int) -> bool:
        return self.pictures.fits(side) or super().fits(view, side)

    def size_at(self, view: Place) -> Size:
        return self.pictures.size(self.page_number(view))

    def open_raster(self, view: Place) -> Raster:
        return self.pictures.raster(self.page_number(view))


class TiffSource(Source):
    def __init__(self, stream: BinaryIO, options: IngestOptions) -> None:
        from tifffile import TiffFile

        from spark_bovw.vision.tiff import refuse_raw

        super().__init__(stream, options)
        self._file = TiffFile(stream)
        refuse_raw(self._file.pages.first)
        self._families: list[PageFamily] = []
        self._sought = 0
        self._whole = PictureSource(stream, options)

    def page_count(self, most: int) -> int:
        from spark_bovw.vision.rasters.tiff_pages import page_families

        if most > self._sought:
            self._sought = max(most, 2 * self._sought)
            self._families = page_families(self._file, self._sought)
        return len(self._families)

    def size_at(self, view: Place) -> Size:
        return self.raster(view).size

    def column_width(self, view: Place, side: int) -> int:
        return self.raster(view).column_width(side)

    def georeference(self) -> "Georeference | None":
        from spark_bovw.vision.rasters.georeference import Georeference

        return Georeference.of(self._file.pages.first)

    def open_raster(self, view: Place) -> Raster:
        from spark_bovw.vision.rasters.tiff_pages import TiffRaster

        number = self.page_number(view)
        self.page_count(number + 1)
        family = self._families[number]
        if family.has_windows:
            return TiffRaster(family, self.stream, self.options.max_pixels)
        return self._whole.pictures.raster(family.full.index)


class VideoSource(Source):
    @cached_property
    def video(self) -> Video:
        return Video(self.stream, self.options.max_pixels)

    def size_at(self, view: Place) -> Size:
        return self.video.size

    def open_raster(self, view: Place) -> Raster:
        if view.seconds is None:
            raise UnreadableImageError("missing", "a part of a video needs a time, as in t=12.5")
        return held_raster(self.video.frame_at(view.seconds).pixels)

    def read(self, place: Place) -> bytes:
        """A frame's key rests on its video and its time, as decoders differ in the last bit."""
        file = io.BytesIO()
        Image.fromarray(self.window(place).values).save(file, "JPEG", quality=_FRAME_QUALITY)
        assert place.seconds is not None
        shown = place._replace(seconds=self.video.frame_at(place.seconds).seconds)
        key = content_hash(f"{self.video.fingerprint}!{shown}".encode())
        return KeyedBytes.of(file.getvalue(), key)


def open_source(name: str, stream: BinaryIO, options: IngestOptions) -> Source:
    if is_named_like_video(name):
        return VideoSource(stream, options)
    kind = image_format(stream.read(SIGNATURE_BYTES))
    stream.seek(0)
    return TiffSource(stream, options) if kind == "TIFF" else PictureSource(stream, options)


@contextmanager
def damage_explained() -> Iterator[None]:
    """The parsers raise many types on malformed input. The store's own errors pass through."""
    try:
        yield
    except (InputError, StorageError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:
        raise UnreadableImageError("corrupt", f"it cannot be decoded: {error}") from error
