"""What an index notes of each picture, and what `audit` makes of that."""

import shutil
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from benchmarks.support.junk import SPOILERS
from spark_bovw.vision.quality import as_statistics, statistics
from tests.support.browser import BROWSERS, launched, shown
from tests.support.commands import ROOT, TINY, cli, read_csv, rows, snapshot
from tests.support.images import encoded, stripes, write_folder
from tests.support.pictures import image_of, jpeg, photos
from tests.support.traces import files_with
from tests.support.watching import opened_in

KINDS = [kind for kind in SPOILERS if kind != "outlier"]


def audited(folder, content, *settings):
    cli("index", images=write_folder(folder / "images", content), out=folder / "index", config=TINY)
    cli("audit", *settings, index=folder / "index", out=folder / "found")
    return {name: row["flags"] for name, row in rows(folder / "found/audit").items()}


@pytest.fixture(scope="module")
def untidy(tmp_path_factory):
    content = {f"{n}.jpg": data for n, data in enumerate(photos()[:30])}
    for kind in KINDS:
        content[f"<b>{kind}.jpg"] = jpeg(
            SPOILERS[kind](image_of(photos()[0]), np.random.default_rng(2))
        )
    content |= {"=unreadable.jpg": photos()[0][:999], "notes.txt": b"x"}
    folder = tmp_path_factory.mktemp("untidy")
    return folder, audited(folder, content)


def test_the_index_has_each_images_upright_size_and_time_and_no_position(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8769)[0x9003] = "2021:07:04 23:59:58"
    exif.get_ifd(0x8825)[0x1B] = "somewhere private"
    unset = Image.Exif()
    unset[0x0132] = "0000:00:00 00:00:00"
    large = stripes(0, 0, (1601, 1200))
    content = {"a.jpg": jpeg(large, exif=exif), "b.png": encoded(stripes(0, 1), exif=unset)}
    cli("index", images=write_folder(tmp_path / "images", content), out=tmp_path / "i", config=TINY)
    columns = ("width", "height", "bytes", "taken")
    found = [[row[name] for name in columns] for row in rows(tmp_path / "i/images").values()]
    assert found == [
        [1200, 1601, len(content["a.jpg"]), datetime(2021, 7, 4, 23, 59, 58)],
        [56, 48, len(content["b.png"]), None],
    ]
    assert not files_with(tmp_path / "i", ["somewhere private"])


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (41, 57)])
def test_the_statistics_are_what_they_say(shape):
    grey = np.random.default_rng(0).integers(0, 100, shape)
    measured = statistics(Image.fromarray(grey.astype(np.uint8)))
    highlights, shadows, contrast, sharpness, _ = as_statistics([measured])[0]
    ends = np.quantile(grey, (0.05, 0.99), method="inverted_cdf")
    assert (255 - shadows, highlights, contrast) == pytest.approx((*ends, grey.std()), abs=1e-3)
    if min(shape) > 4:
        ratios = [
            np.linalg.norm(np.diff(g, 2)) / np.linalg.norm(g[:, 4:] - g[:, :-4])
            for g in (grey[::2], grey.T[::2])
        ]
        assert sharpness == pytest.approx(min(ratios), rel=0.07)  # The edges are mirrored.


def test_each_kind_of_junk_gets_its_flag_and_photos_get_none(untidy):
    folder, flags = untidy
    assert all(kind in flags[f"<b>{kind}.jpg"] for kind in KINDS)
    assert flags["=unreadable.jpg"] == ["unreadable"]
    assert [flags[f"{n}.jpg"] for n in range(30)] == [[]] * 30
    listed = {row["path"]: row["flags"] for row in read_csv(folder / "found/audit.csv")}
    assert listed == {f"../images/{name}": ";".join(each) for name, each in flags.items() if each}


def test_an_archive_of_dark_and_smooth_images_is_not_junk(tmp_path):
    def dim(data):
        smooth = image_of(data).resize((60, 60)).resize((300, 300), Image.Resampling.BICUBIC)
        return jpeg(smooth.point(lambda level: level // 6))

    flags = audited(tmp_path, {f"{n}.jpg": dim(data) for n, data in enumerate(photos()[:30])})
    assert not any(flags.values())


def test_a_stranger_among_like_images_is_an_outlier(tmp_path):
    content = {f"{n}.png": encoded(stripes(n % 2, n, (160, 160))) for n in range(40)}
    flags = audited(tmp_path, content | {"photo.jpg": photos()[0]})
    assert [name for name in flags if "outlier" in flags[name]] == ["photo.jpg"]


@pytest.mark.parametrize("name", BROWSERS)
def test_the_page_shows_both_sides_of_a_threshold_and_its_setting_moves_it(untidy, tmp_path, name):
    folder, _ = untidy
    with launched(name) as browser, shown(browser, folder / "found/audit.html", 360) as page:
        text = page.inner_text("body")
    for each in ("<b>dark.jpg", "Only just passed", "--set audit.dark=3.12", "spark-bovw select"):
        assert each in text
    cli("audit", "audit.dark=99", index=folder / "index", out=tmp_path)
    assert "dark" not in rows(tmp_path / "audit")["<b>dark.jpg"]["flags"]


def test_an_update_is_judged_alone_and_no_image_is_read_but_those_shown(
    files, tmp_path, monkeypatch
):
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 0)
    monkeypatch.setattr("spark_bovw.queries.audit.page._NEAR", 0)
    audited(tmp_path, files)
    before = snapshot(tmp_path / "found/audit")
    write_folder(tmp_path / "images", {"new.png": encoded(Image.new("L", (50, 50), 128))})
    cli("index", images=tmp_path / "images", out=tmp_path / "index")
    with opened_in(tmp_path / "images") as opened:
        cli("audit", index=tmp_path / "index", out=tmp_path / "found")
    assert opened == {"new.png"}
    assert rows(tmp_path / "found/audit")["new.png"]["flags"] == ["flat"]
    parts = {name: time for name, time in before.items() if name.startswith("part-")}
    assert parts.items() < snapshot(tmp_path / "found/audit").items()


def test_an_older_index_gains_the_statistics_at_its_next_update(tmp_path):
    stored = shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "stored")
    places = {"index": stored / "index", "out": tmp_path / "found"}
    assert "run spark-bovw index" in cli("audit", **places, expect=2).stderr
    assert "described   0" in cli("index", images=stored / "images", out=stored / "index").stdout
    cli("audit", **places)
    assert rows(tmp_path / "found/audit").keys() == rows(stored / "index/images").keys()
