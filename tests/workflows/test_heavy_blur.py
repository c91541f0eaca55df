"""`blurry_score` grows with the blur, also in an index that has no edge widths."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from spark_bovw.vision.quality import edge_width
from tests.support.commands import TINY, cli, rows
from tests.support.images import encoded, write_folder
from tests.support.older import without_newer_columns
from tests.support.pictures import image_of, jpeg, photos
from tests.support.watching import opened_in

RADII = (2, 6, 10, 20, 40)
BLURS = {
    "focus": lambda image, radius: encoded(image.filter(ImageFilter.GaussianBlur(radius))),
    "jpeg": lambda image, radius: jpeg(image.filter(ImageFilter.GaussianBlur(radius)), 75),
    "motion": lambda image, radius: jpeg(
        Image.fromarray(cv2.blur(np.asarray(image), (3 * radius, 1)))
    ),
}


@pytest.fixture(scope="module")
def blurred(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blurred")
    sharp = image_of(photos()[1])
    content = {f"{n}.jpg": data for n, data in enumerate(photos())}
    content |= {
        f"turned {n}.png": encoded(image_of(data).rotate(180)) for n, data in enumerate(photos())
    }
    content |= {f"{kind} {n}": blur(sharp, n) for kind, blur in BLURS.items() for n in RADII}
    cli("index", images=write_folder(folder / "images", content), out=folder / "index", config=TINY)
    cli("audit", index=folder / "index", out=folder / "found")
    return folder


def scores(out):
    return {name: row["blurry_score"] for name, row in rows(out / "audit").items()}


@pytest.mark.parametrize("kind", BLURS)
def test_more_blur_scores_higher_and_is_flagged(blurred, kind):
    found = [scores(blurred / "found")[f"{kind} {radius}"] for radius in RADII]
    assert found == sorted(set(found))
    assert all("blurry" in rows(blurred / "found/audit")[f"{kind} {n}"]["flags"] for n in RADII[1:])


def test_sharp_stripes_have_narrow_edges():
    bars = np.tile(np.repeat(np.uint8([0, 255]), 20), (200, 5))
    assert edge_width(Image.fromarray(bars)) < 1


@pytest.fixture
def older(blurred, tmp_path):
    return without_newer_columns(shutil.copytree(blurred / "index", tmp_path / "index"))


@pytest.mark.every_engine
def test_an_index_without_edge_widths_gives_the_same_scores(blurred, older, tmp_path):
    cli("audit", index=older, out=tmp_path / "found")
    assert scores(tmp_path / "found") == scores(blurred / "found")


def test_its_images_are_measured_only_once(blurred, older, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.queries.audit.page._NEAR", 0)
    cli("audit", index=older, out=tmp_path / "found")
    with opened_in(blurred / "images") as opened:
        cli("audit", "audit.blurry=3", index=older, out=tmp_path / "found")
    assert opened <= {name for name, row in rows(tmp_path / "found/audit").items() if row["flags"]}
