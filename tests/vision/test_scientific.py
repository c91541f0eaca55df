import io

import cv2
import numpy as np
import pytest
import tifffile

from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.prepare import Preparation
from tests.support.images import tiff

GREY = np.arange(32 * 32).reshape(32, 32) % 256
RGB = np.dstack([GREY, GREY.T, 255 - GREY])
DEEP = (GREY * 257).astype(np.uint16)
UNIT = (GREY / 255).astype(np.float32)


def pixels(data, **settings):
    return np.asarray(Preparation(**settings).pixels(data, colour=True)).astype(int)


def spotted(values, spot):
    values = values.copy()
    values[0, 0] = spot
    return values


@pytest.mark.parametrize(
    "data",
    [
        tiff(UNIT, byteorder=">", compression="zlib"),
        tiff(UNIT.astype(np.float64), tile=(16, 16)),
        tiff(DEEP, compression="lzw", predictor=True),
        tiff(65535 - DEEP, photometric="miniswhite"),
        tiff(np.rint(UNIT * 4095).astype(np.uint16), bitspersample=12),
        tiff(np.dstack([DEEP] * 5), photometric="minisblack", planarconfig="contig"),
        tiff(
            np.stack([GREY.astype(np.uint8)] * 6), photometric="minisblack", planarconfig="separate"
        ),
        tiff(np.rot90(DEEP), extratags=[(274, "H", 1, 6, True)]),
        *(tiff(spotted(UNIT, spot)) for spot in (1.02, -0.01, np.nan, np.inf, -9999, -3.4e38, 500)),
        tiff(spotted(GREY.astype(np.int16), -32768)),
        tiff(spotted(np.rint(UNIT * 4095).astype(np.uint16), 65535)),
        tiff(spotted(GREY.astype(np.uint16), 9000), extratags=[(42113, "s", 0, "9000", True)]),
        tiff(spotted(UNIT * 40 + 1000, np.nan)),
        tiff(UNIT * 3),
    ],
    ids=lambda data: len(data),
)
def test_each_shows_the_same_picture(data):
    assert np.abs(pixels(data) - GREY).ravel()[1:].max() <= 1


@pytest.mark.parametrize("top", [4095, 65535])
def test_planar_colour(top):
    planes = np.rint(np.moveaxis(RGB, 2, 0) * top / 255).astype(np.uint16)
    assert np.array_equal(pixels(tiff(planes, photometric="rgb", planarconfig="separate")), RGB)


def test_bands_are_chosen_or_averaged():
    bands = np.dstack([GREY * 0, *np.moveaxis(RGB, 2, 0)[::-1]]).astype(np.uint16)
    data = tiff(bands, photometric="minisblack", planarconfig="contig", extrasamples=[0] * 3)
    assert np.array_equal(pixels(data, bands=(4, 3, 2)), RGB)
    assert np.array_equal(pixels(data, bands=(4,)), GREY)
    assert np.abs(pixels(data) - bands.mean(axis=2)).max() <= 0.5
    with pytest.raises(UnreadableImageError, match="band 5, and it has 4"):
        pixels(data, bands=(5,))


@pytest.mark.parametrize("ending", [".tiff", ".png"])
@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
def test_a_fixed_range_keeps_brightness(ending, picture):
    for gain in (4, 16):
        data = cv2.imencode(ending, np.atleast_3d(picture * gain).astype(np.uint16)[..., ::-1])[1]
        found = pixels(data.tobytes(), range=(0, 255 * 16))
        assert np.abs(found - picture * gain / 16).max() <= 0.5


@pytest.mark.parametrize("tags", [[(50706, "B", 4, (1, 4, 0, 0), True)], []], ids=["dng", "nef"])
def test_camera_raw_is_not_taken_for_its_thumbnail(tags):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as raw:
        raw.write(RGB.astype(np.uint8), subfiletype=1, subifds=1, extratags=tags)
        raw.write(DEEP, photometric="cfa")
    with pytest.raises(UnreadableImageError, match="unsupported: camera raw"):
        pixels(file.getvalue())
