"""A video's frames by their time, through the FFmpeg that OpenCV holds. Times are in seconds."""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, BinaryIO, NamedTuple

import cv2

from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Array
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import Size, check_size

# FFmpeg goes by content, and would follow a playlist to other files and hosts. So a file must start
# as MP4, QuickTime, Matroska, AVI, FLV, ASF, Ogg, MXF or an MPEG stream does.
_SIGNATURE = re.compile(
    rb".{4}(ftyp|moov|mdat|wide|free|skip|styp)|\x1aE\xdf\xa3|RIFF.{4}AVI|FLV\x01|0&\xb2u|OggS"
    rb"|\x06\x0e\+4|\0\0\x01[\xba\xb3]|(.{4})?G(.{187}|.{191})G",
    re.DOTALL,
)
_SAMPLED_BYTES = 1 << 16
_FAR = 300  # Frames. Past the usual distance between key frames, seeking is quicker than decoding.
_TRIES = 1000  # damaged packets in a row, after which the video has ended
_LAST_SECONDS = 10
_SHORTFALL = 0.5  # A file's sound may outlast its pictures by so many seconds.

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Damage becomes a row, and not a log line.


class Frame(NamedTuple):
    seconds: float
    pixels: Array
    """Upright, in RGB."""


class Extent(NamedTuple):
    last: float
    """The time of the last frame that the file holds."""
    damage: UnreadableImageError | None


class Video:
    """Asking for frames in the order of their times takes one pass."""

    def __init__(self, stream: BinaryIO, max_pixels: int) -> None:
        if not _SIGNATURE.match(stream.read(256)):
            raise UnreadableImageError(
                "unsupported", "it is no video with times, such as MP4, MOV, MKV, WebM, AVI or MPEG"
            )
        self._stream = _Guarded(stream)
        self._capture = self._open()
        self.size: Size = (
            int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
            int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        check_size(*self.size, max_pixels)
        self._interval = 1 / (self._capture.get(cv2.CAP_PROP_FPS) or 25)
        self._stated_frames = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self._now: float | None = None
        """The time of the frame that the capture holds; None before the first."""
        self._before: float | None = None
        self._is_after_damage = False
        self._is_lost = False
        """Whether the capture's place in the file is unknown."""
        self._last: Frame | None = None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its length and of some of its bytes. Any new encoding changes those."""
        stream = self._stream
        place = stream.tell()
        length = stream.seek(0, io.SEEK_END)
        parts = [str(length).encode()]
        for start in (0, length // 2, max(0, length - _SAMPLED_BYTES)):
            stream.seek(start)
            parts.append(stream.read(_SAMPLED_BYTES))
        stream.seek(place)
        stream.check()
        return content_hash(b"".join(parts))

    def extent(self) -> Extent:
        """Find the end from the last packets. The header's length is only an estimate."""
        self._is_lost = True
        stated = self._stated_frames * self._interval
        last = max(self._packet_times(stated - _LAST_SECONDS), default=None)
        if last is not None and last + self._interval >= stated - _SHORTFALL:
            return Extent(last, None)
        times = list(self._packet_times(0))
        if not times:
            raise UnreadableImageError("corrupt", "the video has no frame that can be read")
        if len(times) >= self._stated_frames:
            return Extent(max(times), None)
        detail = f"the video holds only {max(times):.1f} of the {stated:.1f} seconds that it states"
        return Extent(max(times), UnreadableImageError("truncated", detail))

    def frame_at(self, seconds: float) -> Frame:
        """The frame that is on show at this time, to within half a frame."""
        earliest = seconds - self._interval / 2
        is_behind = self._before is not None and self._before > earliest
        is_far = earliest - (self._now or 0) > _FAR * self._interval
        if self._is_lost or is_behind or is_far:
            self._seek(earliest)
        while self._now is None or self._now <= earliest:
            if not self._advance():
                raise UnreadableImageError("truncated", "the video ends before this frame")
        is_late = self._now > seconds + 2 * self._interval
        if is_late and self._is_after_damage:
            raise UnreadableImageError("corrupt", "the video is damaged at this time")
        if is_late and self._before is not None:  # The frame before stays on show for a while.
            if self._last and self._last.seconds == self._before:
                return self._last
            return self.frame_at(self._before)
        if not (self._last and self._last.seconds == self._now):
            is_read, pixels = self._capture.retrieve()
            if not is_read:
                raise UnreadableImageError("corrupt", "the video is damaged at this time")
            self._last = Frame(self._now, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        return self._last

    def _open(self, *properties: int) -> Any:
        self._stream.seek(0)
        options = [cv2.CAP_PROP_N_THREADS, 1, *properties]
        capture = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, options)
        self._stream.check()
        if not capture.isOpened():
            raise UnreadableImageError(
                "corrupt", "the video is damaged or cut short, or its codec cannot be decoded"
            )
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture

    def _seek(self, earliest: float) -> None:
        """Hold a frame from before this time. Seeking overshoots where the frame rate varies."""
        if self._is_lost:
            self._rewind()
        back = self._interval
        while earliest > back:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * (earliest - back))
            self._now = None
            if self._advance() and self._now is not None and self._now <= earliest:
                self._before = self._now  # The frame before it is not known.
                return
            back = max(1, 4 * back)
        self._rewind()

    def _rewind(self) -> None:
        self._capture = self._open()
        self._now = None
        self._before = None
        self._is_lost = False

    def _advance(self) -> bool:
        failures = self._grab(self._capture)
        self._is_lost = failures is None
        if failures is None:
            return False
        self._before = self._now
        self._now = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self._is_after_damage = failures > 0
        return True

    def _grab(self, capture: Any) -> int | None:
        """Move to the next frame. Return how many packets failed first; None at the end."""
        for failures in range(_TRIES):
            is_grabbed = capture.grab()
            self._stream.check()
            if is_grabbed:
                return failures
        return None

    def _packet_times(self, start: float) -> Iterator[float]:
        capture = self._open(cv2.CAP_PROP_FORMAT, -1)  # It then decodes nothing.
        if start > 0:
            capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * start)
        while self._grab(capture) is not None:
            yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000


class _Guarded(io.BufferedIOBase):
    """Keeps a store's errors from passing through FFmpeg, where they would end the process."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._failure: BaseException | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        return bytes(self._call(partial(self._stream.read, size or 0), b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return int(self._call(partial(self._stream.seek, offset, whence), -1))

    def tell(self) -> int:
        return self._stream.tell()

    def check(self) -> None:
        """Raise any error that was held back."""
        failure = self._failure
        self._failure = None
        if failure:
            raise failure

    def _call(self, action: Callable[[], Any], on_failure: object) -> Any:
        try:
            return action()
        except ValueError:  # A damaged file may point before its own start.
            return on_failure
        except BaseException as error:
            self._failure = error
            return on_failure
