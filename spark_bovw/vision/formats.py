"""What a file's bytes say: its format, and why it cannot be decoded."""

import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
from PIL import Image

from spark_bovw.errors import NotAnImageError, UnreadableImageError

SIGNATURE_BYTES = 132

_EXTRAS = {"HEIC": ("heic", "pillow_heif"), "DICOM": ("dicom", "pydicom")}
_SIGNATURES = {
    "DICOM": rb".{128}DICM|\x08\0[\0\x05\x08]\0(CS|UL|.\0\0\0)|\x02\0\0\0UL",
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
    "JXL": rb"\0\0\0\x0cJXL |\xff\x0a",
}
# Pictures that we cannot read: Radiance, OpenEXR, Photoshop, GIMP, DDS, QOI, FITS, JPEG XR, BPG,
# farbfeld, PAM, PFM, NIfTI, NRRD, SVG, and the raw files of Canon, Fujifilm, Olympus and Panasonic.
_UNSUPPORTED = re.compile(
    rb"#\?R(ADIANCE|GBE)|v/1\x01|8BPS|gimp xcf|DDS \|\0|qoif|SIMPLE  =|II\xbc|BPG\xfb|farbfeld"
    rb"|P7\nWIDTH|P[Ff]\n\d|\x5c\x01\0\0\0{8}|NRRD000|(<\?xml[^>]*>\s*)?<svg"
    rb"|.{4}ftypcrx |FUJIFILMCCD|IIR[OS]\x08\0|IIU\0",
    re.DOTALL,
)
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)
_END = b"\xff\xd9"
_ARITHMETIC = re.compile(rb"\xff[\xc9\xca]\0[\x0b\x11\x14]\x08")  # It may leave out its last zeros.
_FILLER = bytes(range(37, 255, 2)) * 16


def image_format(head: bytes) -> str | None:
    """The supported format that a file's first `SIGNATURE_BYTES` announce, if any."""
    match = _SIGNATURE.match(head[:SIGNATURE_BYTES])
    return match.lastgroup if match else None


def unknown_content(head: bytes) -> UnreadableImageError:
    """Why a file that starts with no known signature is of no use."""
    if not head:
        return NotAnImageError("empty", "the file has no bytes")
    kind = UnreadableImageError if _UNSUPPORTED.match(head) else NotAnImageError
    return kind("unsupported", f"the content is none of {', '.join(_SIGNATURES)}")


@cache
def readable_formats() -> tuple[str, ...]:
    """Return the formats that need no optional package, or whose package is installed."""
    lacking = [kind for kind, (_, module) in _EXTRAS.items() if not find_spec(module)]
    return tuple(kind for kind in _SIGNATURES if kind not in lacking)


def require_extra(kind: str) -> None:
    if kind not in readable_formats():
        extra, _ = _EXTRAS[kind]
        remedy = f'pip install "spark-bovw[{extra}]"'
        raise UnreadableImageError("unsupported", f"{kind} needs an extra: {remedy}")


def diagnose(kind: str, data: bytes, error: Exception) -> UnreadableImageError:
    if "truncated" in str(error).lower() or _ends_early(kind, data):
        return UnreadableImageError("truncated", f"the {kind} data ends early")
    if isinstance(error, SyntaxError | NotImplementedError):
        return UnreadableImageError("unsupported", f"a form of {kind} that cannot be decoded")
    return UnreadableImageError("corrupt", f"{kind}: {error}")


def is_cut_jpeg(data: bytes, image: Image.Image, decode: Callable[[bytes], Image.Image]) -> bool:
    """Whether the end marker comes too soon, which libjpeg passes over.

    If so, adding bytes before the marker changes the picture. A baseline JPEG is tried only if it
    ends in the middle grey that libjpeg fills in.
    """
    corner = np.array(image.getpixel((image.width - 1, image.height - 1)))
    is_suspect = image.info.get("progressive") or {*corner.flat} <= {127, 128}
    if not is_suspect or _ARITHMETIC.search(data):
        return False
    before, _, after = data.rpartition(_END)
    return bool(before) and decode(before + _FILLER + _END + after).tobytes() != image.tobytes()


def _ends_early(kind: str, data: bytes) -> bool:
    match kind:
        case "JPEG":
            return data.rfind(_END) <= data.rfind(b"\xff\xda")  # no end after the last scan
        case "JPEG2000":
            return _END not in data[-64:]
        case "PNG":
            return b"IEND" not in data
        case "GIF":
            return not data.endswith(b"\0;")
        case "WEBP":
            return int.from_bytes(data[4:8], "little") + 8 > len(data)
        case "TIFF":
            return int.from_bytes(data[4:8], "little" if data[:1] == b"I" else "big") >= len(data)
    return False
