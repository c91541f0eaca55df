"""Image formats, which are known by their content and never by a file's name."""

import re
from importlib.util import find_spec

from spark_bovw.errors import UnreadableImageError

SIGNATURE_BYTES = 32
NEEDS_HEIC = 'HEIC needs an extra: pip install "spark-bovw[heic]"'

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb".{4}ftyp(.{4})*avi[fs]",
    "HEIC": rb".{4}ftyp(.{4})*he[iv][cxms]",
    "PPM": rb"P[1-6]\s+(#|\d+\s+[#\d])",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)


def image_format(head: bytes) -> str | None:
    """The supported format that a file's first `SIGNATURE_BYTES` announce, if any."""
    match = _SIGNATURE.match(head[:SIGNATURE_BYTES])
    return match.lastgroup if match else None


def unknown_content(head: bytes) -> UnreadableImageError:
    """Why a file that starts with no known signature is of no use."""
    if not head:
        return UnreadableImageError("empty", "the file has no bytes")
    return UnreadableImageError("unsupported", f"the content is none of {', '.join(_SIGNATURES)}")


def reads_heic() -> bool:
    return find_spec("pillow_heif") is not None
