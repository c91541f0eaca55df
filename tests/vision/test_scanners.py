"""DICOM, JPEG XL, and pictures of kinds that cannot be read."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision import formats, jpeg_xl
from spark_bovw.vision.decode import decode
from spark_bovw.vision.levels import Levels
from tests.support.archives import PNG, reasons
from tests.support.commands import TINY, cli, summary
from tests.support.images import encoded, stripes, write_folder

RAMP = np.arange(256, dtype=np.uint16).reshape(16, 16)
PATIENT = "Secret^Name"


def dicom(values=RAMP * 16, kind="MONOCHROME2", packed=None, **tags):
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.SOPClassUID = uid.SecondaryCaptureImageStorage
    scan.SOPInstanceUID = "1.2.3"
    scan.set_pixel_data(values, kind, 12 if values.itemsize > 1 else 8, generate_instance_uid=False)
    if packed:
        syntax, frame = packed
        scan.file_meta.TransferSyntaxUID = syntax
        scan.PixelData = encapsulate([frame])
        scan["PixelData"].VR = "OB"
    scan.update({"PatientName": PATIENT} | tags)
    file = io.BytesIO()
    scan.save_as(file, enforce_file_format=True)
    return file.getvalue()


def pixels(data, **options):
    decoded = decode(data, colour=True, needed=lambda size: size, **options)
    return np.asarray(decoded.image).astype(int)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (dicom(), RAMP),
        (dicom()[132:], RAMP),
        (dicom(kind="MONOCHROME1"), 255 - RAMP),
        (dicom(np.stack([RAMP * 16, RAMP])), RAMP),
        (dicom(np.dstack([RAMP.astype(np.uint8)] * 3), "RGB"), np.dstack([RAMP] * 3)),
        (
            dicom(
                RAMP,
                RescaleSlope=2,
                RescaleIntercept=-200,
                WindowCenter=[0, 9],
                WindowWidth=[256, 9],
            ),
            (2 * RAMP.astype(int) - 200 + 128).clip(0, 255),
        ),
        (dicom(packed=(uid.JPEGLSLossless, imagecodecs.jpegls_encode(RAMP * 16))), RAMP),
        (dicom(packed=(uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode(RAMP * 16))), RAMP),
    ],
    ids=["plain", "no preamble", "inverted", "frames", "colour", "window", "JPEG-LS", "lossless"],
)
def test_dicom_is_read_as_a_viewer_shows_it(data, expected):
    assert np.abs(pixels(data) - expected).max() <= 1


def test_a_stated_range_takes_the_place_of_the_window():
    data = dicom(RAMP, RescaleSlope=1, RescaleIntercept=-100, WindowCenter=0, WindowWidth=2)
    assert np.array_equal(pixels(data, levels=Levels(range=(-100, 155))), RAMP)


def test_no_patient_reaches_an_output(files, tmp_path):
    scans = {f"IM{n}": dicom(np.asarray(stripes(0, n), np.uint16)) for n in range(3)}
    scans |= {"cut.dcm": dicom()[:-99], "burned.dcm": dicom(BurnedInAnnotation="YES")}
    scans["odd.dcm"] = dicom(PhotometricInterpretation=PATIENT[:6].upper())
    images = write_folder(tmp_path / "images", files | scans)
    out = tmp_path / "index"
    said = cli("index", images=images, out=out, config=TINY)
    assert summary(out)["images"]["accepted"] == len(files) + 3
    assert summary(out)["reasons"] == {"corrupt": 2, "unsupported": 1}
    assert "secret" not in (str(summary(out)) + said.stdout + said.stderr).lower()


def test_a_new_extra_brings_in_the_files_that_needed_it(files, tmp_path, monkeypatch):
    images = write_folder(tmp_path / "images", files | {"IM1": dicom()})
    with monkeypatch.context() as without:
        without.setitem(formats._EXTRAS, "DICOM", ("dicom", "absent"))
        formats.readable_formats.cache_clear()
        cli("index", images=images, out=tmp_path / "index", config=TINY)
    formats.readable_formats.cache_clear()
    assert "spark-bovw[dicom]" in summary(tmp_path / "index")["rejected_examples"][0]["detail"]
    cli("index", images=images, out=tmp_path / "index")
    assert summary(tmp_path / "index")["described"] == 1


@pytest.mark.parametrize("size", [(56, 48), (64, 64), (320, 180), (601, 3), (9000, 17)])
@pytest.mark.parametrize("in_boxes", [False, True])
def test_jpeg_xl_is_read_and_its_size_is_known_beforehand(size, in_boxes):
    photo = np.asarray(stripes(0, 0, size, colour=True))
    data = imagecodecs.jpegxl_encode(photo, lossless=True, effort=1, usecontainer=in_boxes)
    assert jpeg_xl.stated_size(data) == size
    assert np.array_equal(pixels(data), photo)
    with pytest.raises(UnreadableImageError, match="oversized"):
        pixels(data, max_pixels=size[0] * size[1] - 1)
    with pytest.raises(UnreadableImageError, match=r"truncated|corrupt"):
        pixels(data[: len(data) // 2])


def test_a_picture_that_cannot_be_read_is_never_a_stray(tmp_path):
    photo = Image.new("RGB", (8, 8))
    content = {"a.tga": encoded(photo, "TGA"), "b": encoded(photo, "DDS"), "c.svg": b"<svg/>"}
    content["d.hdr"] = imagecodecs.rgbe_encode(np.ones((8, 8, 3), np.float32), header=True)
    strays = {"bands.hdr": b"ENVI\n", "DICOMDIR": dicom()[: dicom().index(b"\x28\0\2\0")]}
    assert reasons(write_folder(tmp_path, content | strays | {"e": PNG})) == (
        dict.fromkeys(content, "unsupported") | dict.fromkeys(strays, "not_an_image") | {"e": None}
    )
