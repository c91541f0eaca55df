"""DICOM, as a viewer shows it. Only the pixels leave this module.

A header holds the patient's details, and pydicom quotes values in its warnings and errors. So none
of those is passed on.
"""

import io
import logging
import warnings
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, ImageChops
from pydicom import Dataset, dcmread, pixels, uid

from spark_bovw.common.types import Array, Mask
from spark_bovw.errors import NotAnImageError, UnreadableImageError
from spark_bovw.vision.levels import ADJUSTED, Levels

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_WINDOW = ("WindowCenter", "WindowWidth")
_BELOW_AIR = -1200  # Hounsfield units, in which air is -1000
_LOSSLESS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
# pydicom asks a module of decoders for this and for `is_available`.
DECODER_DEPENDENCIES = dict.fromkeys((*_LOSSLESS, *_JPEG_LS), ("imagecodecs",))

logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module="pydicom")


def picture(
    data: bytes, levels: Levels, check_size: Callable[[int, int], None], frame: int
) -> tuple[Image.Image, int]:
    """Decode one frame of a DICOM file to 8 bits. Return it, and the number of frames."""
    try:
        scan = dcmread(io.BytesIO(data), force=True)
        if not any(name in scan for name in _PIXEL_DATA):
            if "Rows" in scan:
                raise UnreadableImageError("truncated", "the DICOM data ends before its pixels")
            raise NotAnImageError("unsupported", "this DICOM file holds no picture")
        if scan.get("BurnedInAnnotation") == "YES":
            detail = "it says that the patient's details are in its pixels; de-identify it first"
            raise UnreadableImageError("unsupported", detail)
        check_size(scan.Columns, scan.Rows)
        scan.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        _lift_settings(scan, frame)
        image = _shown(scan, pixels.pixel_array(scan, index=frame), levels)
        return image, int(scan.get("NumberOfFrames") or 1)
    except (UnreadableImageError, MemoryError):
        raise
    except (RuntimeError, NotImplementedError):
        raise UnreadableImageError(
            "unsupported", "its DICOM compression cannot be decoded"
        ) from None
    except Exception:  # The parser raises many types on malformed input.
        raise UnreadableImageError("corrupt", "the DICOM data is damaged or cut short") from None


def _shown(scan: Dataset, values: Array, levels: Levels) -> Image.Image:
    """Apply the scan's rescaling and then its first window, unless `image.range` gives another."""
    kind = scan.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)[:, :, :3]
    if values.ndim == 3:
        return levels.picture(values)
    rescaled = pixels.apply_modality_lut(values, scan)
    if levels.range:
        image = levels.picture(np.atleast_3d(rescaled))
    elif _has_window(scan) or scan.get("VOILUTSequence"):
        image = _windowed(scan, rescaled, levels)
    else:
        is_padding = _is_padding(scan, values, rescaled)
        if is_padding.any():
            rescaled = np.where(is_padding, np.nan, rescaled)
        image = levels.picture(np.atleast_3d(rescaled), is_measured=True)
        image.info[ADJUSTED] |= bool(is_padding.any())
    return ImageChops.invert(image) if kind == "MONOCHROME1" else image


def _has_window(scan: Dataset) -> bool:
    return bool(scan.get("WindowWidth")) and scan.get("WindowCenter") is not None


def _windowed(scan: Dataset, values: Array, levels: Levels) -> Image.Image:
    if "PixelData" not in scan and _has_window(scan):  # pydicom's windows are for integers.
        centre, width = (float(np.ravel(scan[name].value)[0]) for name in _WINDOW)
        black = centre - width / 2
        white = centre + width / 2
    else:
        ends = pixels.apply_voi_lut(np.array([-(1 << 30), 1 << 30]), scan)
        whole = np.rint(values).astype(np.int32) if scan.get("VOILUTSequence") else values
        values = pixels.apply_voi_lut(whole, scan).astype(np.float32)
        black = float(ends.min())
        white = float(ends.max())
    return levels._replace(range=(black, white)).picture(np.atleast_3d(values))


def _is_padding(scan: Dataset, stored: Array, rescaled: Array) -> Mask:
    """Mark the pixels outside the scanned field, whose values would squeeze the others together."""
    is_padding = np.zeros(stored.shape, bool)
    if stored.dtype == np.uint8:  # Its range is fixed.
        return is_padding
    for kind in ("", "Float", "DoubleFloat"):
        value = scan.get(f"{kind}PixelPaddingValue")
        if isinstance(value, int | float):
            limit = scan.get(f"{kind}PixelPaddingRangeLimit")
            low, high = sorted((value, value if limit is None else limit))
            is_padding |= (stored >= low) & (stored <= high)
    if scan.get("Modality") == "CT":  # Many scanners pad without saying so.
        is_padding |= rescaled < _BELOW_AIR
    return is_padding


def _lift_settings(scan: Dataset, frame: int) -> None:
    """Copy an "enhanced" file's rescaling and window out of its functional groups."""
    shared = scan.get("SharedFunctionalGroupsSequence") or []
    own = scan.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*shared[:1], *own[frame : frame + 1]):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            if group.get(name):
                scan.update(group[name][0])


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: Any) -> bytes:
    """Decode the lossless JPEGs that scanners write, for which pydicom has no decoder."""
    is_jpeg_ls = runner.transfer_syntax in _JPEG_LS
    values = (imagecodecs.jpegls_decode if is_jpeg_ls else imagecodecs.jpeg8_decode)(frame)
    runner.set_option("planar_configuration", 0)
    return values.astype(f"<u{runner.bits_allocated // 8}").tobytes()


for syntax in DECODER_DEPENDENCIES:
    pixels.get_decoder(syntax).add_plugin("spark-bovw", (__name__, "decode_frame"))
