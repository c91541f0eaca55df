"""Which frame of an animation stands for it."""

import struct
from contextlib import suppress

from PIL import Image, ImageSequence, ImageStat

_CLEAR = 32  # A frame whose grey levels have this deviation is not the start of a fade.
# Limits on how much of an animation is searched.
_MOST_FRAMES = 256
_MOST_PIXELS = 100_000_000
# Shares of the highest contrast.
_FADED = 0.5
_ARRIVED = 0.9
# A damaged later frame spoils no pixel of the first.
_DAMAGE = (OSError, ValueError, SyntaxError, IndexError, struct.error, Image.DecompressionBombError)


def has_more_frames(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except _DAMAGE:
        return False


def is_clear(frame: Image.Image) -> bool:
    return _contrast(frame) >= _CLEAR


def end_of_fade(animation: Image.Image) -> int:
    """Return the number of the frame at which it has faded in; or 0, if it starts in full view."""
    most = min(_MOST_FRAMES, _MOST_PIXELS // (animation.width * animation.height))
    contrasts = []
    with suppress(*_DAMAGE):
        for frame in ImageSequence.Iterator(animation):
            contrasts.append(_contrast(frame))
            if len(contrasts) > most:
                break
    if not contrasts or contrasts[0] >= _FADED * max(contrasts):
        return 0
    enough = _ARRIVED * max(contrasts)
    return next(number for number, contrast in enumerate(contrasts) if contrast >= enough)


def _contrast(frame: Image.Image) -> float:
    """The deviation of the grey levels, with any transparent parts laid over middle grey."""
    grey, alpha = frame.convert("RGBA").convert("LA").split()
    seen = Image.composite(grey, Image.new("L", grey.size, 128), alpha)
    return float(ImageStat.Stat(seen).stddev[0])
