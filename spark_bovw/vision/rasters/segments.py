"""The stored values of one TIFF page, read from its segments: its own tiles or strips."""

import math
from collections import OrderedDict
from typing import BinaryIO

import numpy as np
from tifffile import TiffPage

from spark_bovw.common.types import Array
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import check_size
from spark_bovw.vision.tiles import Box

_COLUMN_WINDOWS = 16  # A chunk of 256 tiles is then a square, and shares few segments with others.
_COLUMN_SEGMENTS = 8
_CACHE_BYTES = 48 << 20
_RUN_BYTES = 8 << 20  # the most that one request fetches ahead
_GAP_BYTES = 64  # GDAL leaves a few bytes between the tiles of a cloud-optimised file.
_MOST_FETCHED = 1024
_PLAIN_ROWS = 16  # An uncompressed page may be one strip, and is read so many rows at a time.


class Segments:
    def __init__(self, page: TiffPage, stream: BinaryIO, max_pixels: int) -> None:
        self.page = page
        self._stream = stream
        self._planes, _, height, width, self._bands = page.shaped
        self._is_plain = page.is_final and not page.is_tiled
        if page.is_tiled:
            self.height = page.tilelength
            self.width = page.tilewidth
        else:
            self.height = _PLAIN_ROWS if self._is_plain else min(page.rowsperstrip, height)
            self.width = width
        check_size(self.width, self.height, max_pixels, page.samplesperpixel)
        self.across = math.ceil(width / self.width)
        self.down = math.ceil(height / self.height)
        self._fetched: dict[int, bytes] = {}
        self._decoded: OrderedDict[int, Array] = OrderedDict()
        self._last_bottom = -1

    def column_width(self, side: int) -> int:
        if not self.page.is_tiled:
            return int(self.page.imagewidth)
        return side * max(_COLUMN_WINDOWS, math.ceil(_COLUMN_SEGMENTS * self.width / side))

    def read(self, box: Box, fill: Array) -> Array:
        """Return (height, width, bands). A segment that the file leaves out is filled."""
        left, top, right, bottom = box
        values = np.empty((bottom - top, right - left, self._planes * self._bands), fill.dtype)
        rows = range(top // self.height, (bottom - 1) // self.height + 1)
        columns = range(left // self.width, (right - 1) // self.width + 1)
        last_ahead = self._last_column_ahead(box)
        for plane in range(self._planes):
            bands = slice(plane * self._bands, (plane + 1) * self._bands)
            for row in rows:
                first = (plane * self.down + row) * self.across
                for column in columns:
                    segment = self._segment(first + column, first + last_ahead)
                    down, from_row = _overlap(top, bottom, row * self.height, self.height)
                    across, from_column = _overlap(left, right, column * self.width, self.width)
                    values[down, across, bands] = (
                        fill if segment is None else segment[from_row, from_column]
                    )
        self._trim(len(rows))
        return values

    def _last_column_ahead(self, box: Box) -> int:
        """While windows follow one another, fetch to the end of their column in one request."""
        left, top, right, bottom = box
        is_next = top <= self._last_bottom <= bottom
        self._last_bottom = bottom
        if is_next:
            width = self.column_width(right - left)
            right = max(right, (left // width + 1) * width)
        return int(min((right - 1) // self.width, self.across - 1))

    def _segment(self, number: int, last_ahead: int) -> Array | None:
        if number in self._decoded:
            self._decoded.move_to_end(number)
            return self._decoded[number]
        _, count = self._extent(number)
        if not count:
            return None
        if number not in self._fetched:
            self._fetch(number, last_ahead)
        data = self._fetched.pop(number)
        if len(data) < count:
            raise UnreadableImageError("truncated", "the TIFF data ends before this tile")
        self._decoded[number] = self._decode(data, number)
        return self._decoded[number]

    def _extent(self, number: int) -> tuple[int, int]:
        """A segment's offset in the file, and its length."""
        page = self.page
        if not self._is_plain:
            return page.dataoffsets[number], page.databytecounts[number]
        plane, strip = divmod(number, self.down)
        row = strip * self.height
        row_bytes = self.width * self._bands * page.bitspersample // 8
        offset = page.dataoffsets[0] + (plane * page.imagelength + row) * row_bytes
        return offset, min(self.height, page.imagelength - row) * row_bytes

    def _fetch(self, first: int, last: int) -> None:
        """Read a segment, and those up to `last` that directly follow it in the file."""
        start, count = self._extent(first)
        end = start + count
        extents = {first: (start, count)}
        for number in range(first + 1, last + 1):
            offset, count = self._extent(number)
            is_held = number in self._decoded or number in self._fetched
            if is_held or not 0 <= offset - end <= _GAP_BYTES or end - start > _RUN_BYTES:
                break
            extents[number] = offset, count
            end = offset + count
        self._stream.seek(start)
        data = self._stream.read(end - start)
        if len(self._fetched) > _MOST_FETCHED:
            self._fetched.clear()
        for number, (offset, count) in extents.items():
            self._fetched[number] = data[offset - start : offset - start + count]

    def _decode(self, data: bytes, number: int) -> Array:
        page = self.page
        if self._is_plain:
            stored = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder))
            return stored.reshape(-1, self.width, self._bands)
        values, _, _ = page.decode(
            data, number, jpegtables=page.jpegtables, jpegheader=page.jpegheader
        )
        first_slice: Array = values[0]
        return first_slice

    def _trim(self, rows: int) -> None:
        """Forget the least recently used segments. A row of windows always stays."""
        segment_bytes = self.height * self.width * self._bands * self.page.dtype.itemsize
        room = max(_CACHE_BYTES // segment_bytes, (rows + 1) * self._planes)
        while len(self._decoded) > room:
            self._decoded.popitem(last=False)


def _overlap(start: int, end: int, segment_start: int, length: int) -> tuple[slice, slice]:
    """Where a window and a segment meet along one axis: in the window, and in the segment."""
    first = max(start, segment_start)
    last = min(end, segment_start + length)
    return slice(first - start, last - start), slice(first - segment_start, last - segment_start)
