"""People see a picture in the colours of its profile. Models see its stored values."""

import base64
import re

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from spark_bovw.vision.prepare import Preparation
from tests.support.commands import TINY, cli, verdicts
from tests.support.images import encoded, write_folder
from tests.support.pictures import image_of, photos
from tests.support.profiles import profile, stored_in


@pytest.fixture(scope="module")
def photo():
    return image_of(photos()[7]).resize((96, 96))


def distance(first, second):
    first, second = (
        np.asarray(each.convert("RGB").resize((12, 12)), float) for each in (first, second)
    )
    return np.abs(first - second).mean()


def master(photo, space, kind="PNG", **options):
    return encoded(stored_in(space, photo), kind, icc_profile=profile(space), **options)


def test_a_page_shows_a_master_in_the_colours_of_its_export(photo, tmp_path):
    content = {"web.png": encoded(photo), "p3.jpg": master(photo, "p3", "JPEG", quality=95)}
    content["prophoto.png"] = master(photo, "prophoto")
    images = write_folder(tmp_path / "images", content)
    cli("index", images=images, out=tmp_path / "index", config=TINY)
    cli("audit", "audit.tiny=0.1", index=tmp_path / "index", out=tmp_path / "found")
    (page,) = (tmp_path / "found").glob("*.html")
    shown = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", page.read_text("utf-8"))
    assert len(shown) >= 3
    assert max(distance(image_of(base64.b64decode(each)), photo) for each in shown) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_each_format_is_shown_in_its_profile(photo, kind):
    assert distance(stored_in("prophoto", photo), photo) > 10
    assert distance(Preparation().shown(master(photo, "prophoto", kind, quality=95)), photo) < 2


def test_a_master_of_16_bits_is_shown_in_its_profile(photo, tmp_path):
    values = np.asarray(stored_in("prophoto", photo)).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", iccprofile=profile("prophoto"))
    assert distance(Preparation().shown((tmp_path / "a.tif").read_bytes()), photo) < 2


def test_a_grey_picture_is_shown_in_its_profile(photo):
    grey = photo.convert("L").convert("RGB")
    assert distance(Preparation().shown(master(grey, "linear grey")), grey) < 2


def test_a_master_keeps_its_transparency():
    clear = encoded(Image.new("RGBA", (9, 9), (200, 0, 0, 0)), icc_profile=profile("prophoto"))
    assert Preparation().shown(clear).getpixel((4, 4)) == (255, 255, 255)


def test_a_profile_that_is_srgb_or_unusable_changes_no_pixel(photo):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for each in (srgb, b"nonsense", profile("p3")[:200], profile("linear grey")):
        assert Preparation().shown(encoded(photo, icc_profile=each)).tobytes() == photo.tobytes()


def test_a_profile_changes_no_prediction(photo, model, tmp_path):
    plain = encoded(stored_in("prophoto", photo), icc_profile=None)
    content = {"with.png": master(photo, "prophoto"), "without.png": plain}
    cli("predict", model=model, images=write_folder(tmp_path / "in", content), out=tmp_path / "out")
    found = verdicts(tmp_path / "out/predictions")
    assert found["with.png"] == found["without.png"]
