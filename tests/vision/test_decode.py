import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import decode
from spark_bovw.vision.prepare import Preparation
from tests.support.images import encoded, stripes

PHOTO = stripes(1, 0, (64, 48), colour=True)
KINDS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "PPM", "JPEG2000", "HEIF"]

pillow_heif.register_heif_opener()


def pixels(data, colour=True):
    return np.asarray(decode(data, colour=colour, needed=lambda size: size).image).astype(int)


def reason(data, **limits):
    with pytest.raises(UnreadableImageError) as caught:
        decode(data, colour=False, needed=lambda size: size, **limits)
    return caught.value.reason


@pytest.mark.parametrize(
    "data",
    [
        *(encoded(PHOTO, kind, **({} if kind == "TIFF" else {"quality": 95})) for kind in KINDS),
        encoded(PHOTO, "JPEG", quality=95, progressive=True),
        encoded(PHOTO.convert("CMYK"), "JPEG", quality=95),
    ],
    ids=[*KINDS, "progressive", "cmyk"],
)
def test_formats_are_known_by_content(data):
    assert np.abs(pixels(data, colour=False) - np.asarray(PHOTO.convert("L"))).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_exif_rotation_applies_once(kind):
    upright = Image.linear_gradient("L").resize((30, 50))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = encoded(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif)
    assert np.abs(pixels(stored, colour=False) - np.asarray(upright)).mean() < 3


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_are_scaled_by_the_depth_that_they_use(bits):
    ramp = np.arange(256).reshape(16, 16)
    deep = Image.fromarray(np.rint(ramp * (2**bits - 1) / 255).astype(np.uint16))
    assert np.array_equal(pixels(encoded(deep)), ramp)


@pytest.mark.parametrize("ending", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_so_are_deep_colours(bits, ending):
    colours = np.asarray(PHOTO).astype(int)
    colours[0, 0] = 255
    deep = np.rint(colours * (2**bits - 1) / 255).astype(np.uint16)
    assert np.array_equal(pixels(cv2.imencode(ending, deep[:, :, ::-1])[1].tobytes()), colours)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"rubbish!" * 3, b"II*\0", b"MM\0*\xff\xff\xff\xff"])
def test_malformed_exif_spoils_no_image(kind, exif):
    spoiled = encoded(PHOTO, kind, exif=b"Exif\0\0" + exif, dpi=(72, 72))
    assert np.array_equal(pixels(spoiled), pixels(encoded(PHOTO, kind)))


def test_transparency_shows_white():
    image = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (10, 20, 30, 255))
    assert pixels(encoded(image)).tolist() == [[[255, 255, 255], [10, 20, 30]]]


def test_a_large_jpeg_decodes_at_reduced_size():
    data = encoded(PHOTO.resize((3200, 2400)), "JPEG")
    assert decode(data, colour=False, needed=Preparation().target).image.size == (400, 300)


def test_each_fault_has_its_own_reason():
    assert reason(b"") == "empty"
    assert reason(b"<html>404</html>") == "unsupported"
    assert reason(encoded(PHOTO), max_pixels=64 * 48 - 1) == "oversized"
    for kind in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000"):
        assert reason(encoded(PHOTO, kind)[:700]) == "truncated", kind


@pytest.mark.parametrize("kind", KINDS)
def test_damage_anywhere_gives_pixels_or_a_reason(kind):
    random = np.random.default_rng(0)
    whole = np.frombuffer(encoded(PHOTO, kind), np.uint8)
    for _ in range(40):
        damaged = whole[: random.integers(20, 2 * len(whole))].copy()
        damaged[random.integers(0, min(len(damaged), 300), 3)] = random.integers(0, 256, 3)
        try:
            image = Preparation().pixels(damaged.tobytes(), colour=True, max_pixels=10**6)
            assert image.mode in ("L", "RGB")
        except UnreadableImageError as error:
            assert error.reason in ("truncated", "corrupt", "unsupported", "oversized")


@pytest.mark.parametrize(("folder", "count"), [("png", 30), ("jpeg", 37)])
def test_every_valid_sample_decodes(data, folder, count):
    samples = [file.read_bytes() for file in (data / "formats" / folder).iterdir()]
    assert len(samples) == count
    for sample in samples:
        size = Image.open(io.BytesIO(sample)).size[::-1]
        assert pixels(sample).shape[:2] == pixels(sample, colour=False).shape == size


def test_interlaced_samples_equal_their_twins(data):
    interlaced = list((data / "formats/png").glob("basi*"))
    assert interlaced
    for file in interlaced:
        twin = file.with_name(file.name.replace("basi", "basn"))
        assert np.array_equal(pixels(file.read_bytes()), pixels(twin.read_bytes()))


def test_exotic_samples_decode_or_say_why(data):
    for file in (data / "formats/jpeg-exotic").iterdir():
        try:
            assert pixels(file.read_bytes()).size
        except UnreadableImageError as error:
            assert error.reason in ("unsupported", "corrupt"), file.name


def test_every_exif_sample_comes_out_upright(data):
    photos = [
        pixels(file.read_bytes(), False) for file in sorted((data / "formats/exif").iterdir())
    ]
    assert {photo.shape for photo in photos} == {(1200, 1800)}
    assert max(np.abs(photo - photos[0]).mean() for photo in photos) < 4


def test_preparation_sizes_pads_and_standardises():
    assert Preparation(longest_side=100).target((400, 200)) == (100, 50)
    assert Preparation(enlarge_to=96).target((8, 4)) == (96, 48)
    prepare = Preparation(size=(20, 10), padding=3, standardise=True)
    grey = prepare.picture(prepare.pixels(PHOTO, colour=False)).grey
    assert grey.shape == (16, 26)
    assert np.array_equal(grey[:3], grey[6:3:-1])
    assert (grey[3:-3, 3:-3].mean(), grey[3:-3, 3:-3].std()) == pytest.approx((0.5, 0.2), abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_that_was_cut_and_closed_is_truncated(mode, options):
    photo = PHOTO.resize((160, 120)).convert(mode)
    photo.paste(Image.new(mode, (32, 32), (128,) * len(mode)), (128, 96))
    whole = encoded(photo, "JPEG", **options)
    assert pixels(whole).shape[:2] == pixels(whole + b"trailer").shape[:2] == (120, 160)
    for share in (0.5, 0.9):
        assert reason(whole[: int(share * len(whole))] + b"\xff\xd9") == "truncated"


def test_a_png_may_hold_megabytes_of_text_or_profile():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "edited; " * 300_000, zip=True)
    for options in ({"pnginfo": notes}, {"icc_profile": bytes(3 << 20)}):
        assert np.array_equal(pixels(encoded(PHOTO, **options)), PHOTO)


def test_heic_without_its_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("spark_bovw.vision.formats.readable_formats", tuple)
    with pytest.raises(UnreadableImageError, match=r"spark-bovw\[heic\]"):
        pixels(encoded(PHOTO, "HEIF"))


def test_pillows_limit_neither_binds_us_nor_is_lost_on_threads(monkeypatch):
    images = [encoded(PHOTO, kind) for kind in ("PNG", "TIFF", "JPEG")] * 30
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda data: (pixels(data).shape, not Image.MAX_IMAGE_PIXELS), images))
    assert found == {((48, 64, 3), False)}
    assert Image.MAX_IMAGE_PIXELS == 100
