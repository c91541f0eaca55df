"""Scans and instruments' images fill the grey levels, whatever their values run from and to."""

import io

import numpy as np
import pytest
from pydicom import dcmread, examples

from tests.support.images import tiff
from tests.vision.test_scanners import dicom
from tests.vision.test_scientific import GREY, pixels

UNIT = GREY / 255


def spread(low, high, dtype):
    values = low + UNIT * (high - low)
    return (np.rint(values) if np.dtype(dtype).kind in "iu" else values).astype(dtype)


def with_border(values, mark):
    return np.pad(values, 8, constant_values=mark)


def float_dicom(values, **tags):
    name = "FloatPixelData" if values.dtype == np.float32 else "DoubleFloatPixelData"
    scan = dcmread(io.BytesIO(dicom(np.zeros(values.shape, np.uint16), **tags)))
    del scan.PixelData, scan.BitsStored, scan.HighBit, scan.PixelRepresentation
    scan.update({name: values.tobytes(), "BitsAllocated": 8 * values.itemsize})
    file = io.BytesIO()
    scan.save_as(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (3, 43, "f4"),
        (3, 43, "f2"),
        (0, 100, "f4"),
        (0, 300, "f8"),
        (-0.05, 0.05, "f4"),
        (-20, 20, "f4"),
        (-900, 1200, "f4"),
        (1e-6, 1e-5, "f4"),
        (1e-60, 1e-59, "f8"),
        (1e31, 1e36, "f4"),
        (1e100, 1e101, "f8"),
        (1e9 + 1, 1e9 + 41, "f8"),
        (3, 43, "u2"),
        (3, 43, "i4"),
        (-100, 100, "i1"),
        (-1000, 3000, "i2"),
        (30000, 30255, "u2"),
        (4e9 + 1, 4e9 + 256, "u4"),
        (-2e9, 2e9, "i4"),
    ],
)
def test_any_range_fills_the_grey_levels(low, high, dtype):
    assert np.abs(pixels(tiff(spread(low, high, dtype))) - GREY).max() <= 4


@pytest.mark.parametrize(
    ("dtype", "mark"),
    [
        *(("f4", mark) for mark in (np.nan, -np.inf, -999, -9999, 9999, 1e20, -3.4e38, 9.97e36)),
        ("i4", -(2**31)),
        ("u4", 2**32 - 1),
        ("u2", 65535),
    ],
)
def test_a_wide_border_of_no_data_does_not_decide_the_range(dtype, mark):
    found = pixels(tiff(with_border(spread(3, 43, dtype), mark)))
    assert np.abs(found[8:-8, 8:-8] - GREY).max() <= 4


@pytest.mark.parametrize(("top", "dtype"), [(1, "f4"), (255, "f4"), (4095, "u2")])
def test_a_picture_in_a_usual_range_keeps_its_brightness(top, dtype):
    found = pixels(tiff(spread(0.1 * top, 0.7 * top, dtype)))
    assert np.abs(found - (0.1 + 0.6 * UNIT) * 255).max() <= 1


def test_a_real_ct_scan_with_no_window_can_be_seen():
    found = pixels(examples.get_path("ct").read_bytes())
    assert found.min() == 0
    assert found.max() == 255
    assert found.std() > 35


@pytest.mark.parametrize(
    ("mark", "tags"), [(4095, {"PixelPaddingValue": 4095}), (0, {"Modality": "CT"})]
)
def test_a_scans_padding_is_black_and_does_not_decide_the_range(mark, tags):
    values = with_border(spread(1000, 2020, "u2"), mark)
    data = dicom(values, RescaleSlope=1, RescaleIntercept=-2000, **tags)
    assert np.abs(pixels(data) - with_border(GREY, 0)).max() <= 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_dicom_of_floats_is_read(dtype):
    assert np.abs(pixels(float_dicom(spread(3, 43, dtype))) - GREY).max() <= 1


def test_a_dicom_of_floats_is_shown_in_its_window():
    data = float_dicom(spread(0, 1, "f4"), WindowCenter=0.25, WindowWidth=0.5)
    assert np.abs(pixels(data) - (2 * GREY).clip(0, 255)).max() <= 1
