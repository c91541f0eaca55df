"""What lies among the photos: raw twins, sidecars, videos, animations and files of many pages."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tests.support.commands import TINY, cli, rows, summary, train
from tests.support.images import collection, encoded, stripes, write_folder, write_zip
from tests.support.pictures import jpeg
from tests.support.watching import opened_in
from tests.vision.test_scanners import RAMP, dicom, pixels

RAW = b"II*\0 a sensor's values"
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(40)


def photo(seed, **options):
    return jpeg(stripes(seed, seed), **options)


def index(folder, content=None, **options):
    images = write_folder(folder / "images", content or {})
    return cli("index", images=images, out=folder / "index", config=TINY, **options)


def column(folder, name):
    return {image: row[name] for image, row in rows(folder / "index/images").items()}


def sidecar(day):
    seconds = datetime(2023, 7, day, 12, tzinfo=UTC).timestamp()
    return json.dumps({"photoTakenTime": {"timestamp": f"{seconds:.0f}"}}).encode()


def days(folder):
    times = column(folder, "taken")
    return {image: taken.day if taken else None for image, taken in times.items()}


def animation(kind, brightnesses):
    picture = stripes(0, 0, colour=True)
    first, *others = (ImageEnhance.Brightness(picture).enhance(each) for each in brightnesses)
    return encoded(first, kind, save_all=True, append_images=others, lossless=True)


@pytest.mark.every_engine
def test_raw_files_beside_their_jpegs_are_left_out_and_counted(tmp_path):
    endings = ["DNG", "CR2", "cr3", "NEF", "ARW", "RAF", "ORF", "RW2"]
    photos = {f"DSC_{n}.JPG": photo(n) for n in range(8)} | {"trip/JPG/a.jpeg": photo(8)}
    raws = {f"DSC_{n}.{ending}": RAW for n, ending in enumerate(endings)} | {"trip/RAW/a.nef": RAW}
    write_zip(tmp_path / "images/card.zip", {"b.jpg": photo(9), "b.dng": RAW})
    said = index(tmp_path, photos | raws)
    assert column(tmp_path, "status") == dict.fromkeys([*photos, "card.zip!b.jpg"], "ok")
    assert "10 raw files are left out" in said.stderr
    assert "raw files   10 are left out" in cli("inspect", images=tmp_path / "images").stdout


def test_a_raw_file_is_rejected_while_it_has_no_jpeg(tmp_path):
    index(tmp_path, collection(4) | {"a.dng": RAW, "b.dng": RAW, "b.jpg": photo(0)})
    assert column(tmp_path, "status")["a.dng"] == "rejected"
    assert summary(tmp_path / "index")["raw_twins"] == 1
    (tmp_path / "images/b.jpg").rename(tmp_path / "images/a.jpg")
    index(tmp_path)
    assert column(tmp_path, "status")["b.dng"] == "rejected"
    assert "a.dng" not in column(tmp_path, "status")


@pytest.mark.every_engine
def test_a_photo_with_no_time_of_its_own_takes_its_sidecars(tmp_path):
    long = "x" * 50
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2020:01:30 08:00:00"
    sidecars = {
        "a.jpg": "a.jpg.json",
        "b.JPG": "b.JPG.supplemental-metadata.json",
        "c.jpg": "c.jpg.supplemental-me.json",
        "a(1).jpg": "a.jpg(1).json",
        "b(1).JPG": "b.JPG.supplemental-metadata(1).json",
        "d.jpg": "d.json",
        f"{long}.jpg": f"{long[:46]}.json",
    }
    content = {
        name: photo(n) for n, name in enumerate([*sidecars, "a-edited.jpg", "a.png", "e.jpg"])
    }
    content |= {name: sidecar(day) for day, name in enumerate(sidecars.values(), 1)}
    content |= {"own.jpg": photo(0, exif=exif), "own.jpg.json": sidecar(9), "e.jpg.json": b"[1]"}
    write_zip(tmp_path / "images/more.zip", {"a.jpg": photo(20), "a.jpg.json": sidecar(20)})
    index(tmp_path, content)
    others = {"a-edited.jpg": 1, "a.png": None, "e.jpg": None, "own.jpg": 30, "more.zip!a.jpg": 20}
    assert days(tmp_path) == {name: day for day, name in enumerate(sidecars, 1)} | others


def test_a_time_follows_its_sidecar_and_no_other_file_is_opened(tmp_path):
    content = {f"{name}.jpg": photo(n) for n, name in enumerate("abcd")}
    index(tmp_path, content | {f"{name}.jpg.json": sidecar(1) for name in "abc"})
    write_folder(tmp_path / "images", {"a.jpg.json": sidecar(2) + b" ", "d.jpg.json": sidecar(3)})
    (tmp_path / "images/b.jpg.json").unlink()
    with opened_in(tmp_path / "images") as opened:
        index(tmp_path)
    assert days(tmp_path) == {"a.jpg": 2, "b.jpg": None, "c.jpg": 1, "d.jpg": 3}
    assert opened == {"a.jpg.json", "d.jpg.json"}


def test_an_update_of_one_photo_keeps_its_sidecars_time(tmp_path):
    index(tmp_path, collection(1) | {"a.jpg": photo(0), "a.jpg.json": sidecar(5)})
    index(tmp_path, only="a.jpg")
    assert days(tmp_path)["a.jpg"] == 5


@pytest.fixture(scope="module")
def mixed(files, tmp_path_factory):
    clips = {"across/1.MP4": VIDEO, "oak/1.mov": VIDEO, "oak/2.AVI": VIDEO}
    moving = {f"across/fade.{kind}": animation(kind, (0, 0.3, 1)) for kind in ("gif", "webp")}
    moving["across/pages.tif"] = animation("TIFF", (1, 0.9))
    return write_folder(tmp_path_factory.mktemp("mixed"), files | clips | moving)


def test_inspect_counts_videos_and_names_a_class_that_has_nothing_else(mixed):
    said = cli("inspect", images=mixed).stdout
    assert "3 videos are left out" in said
    assert "oak has no images" in said


def test_run_says_what_it_did_not_look_at(mixed, tmp_path):
    said = train(mixed, tmp_path).stderr
    assert "3 videos are left out" in said
    assert "oak has no images" in said
    assert "3 files have more frames or pages" in said


@pytest.mark.parametrize("command", ["index", "predict", "evaluate"])
def test_other_commands_say_so_too(mixed, model, tmp_path, command):
    options = {"config": TINY} if command == "index" else {"model": model}
    said = cli(command, images=mixed, out=tmp_path, **options).stderr
    assert "3 videos are left out" in said
    assert "3 files have more frames or pages" in said


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
@pytest.mark.parametrize("start", [0, 0.1])
def test_an_animation_that_fades_in_is_seen_once_it_has(kind, start):
    found = pixels(animation(kind, (start, 0.3, 0.6, 1, 0.5)))
    assert np.abs(found - np.asarray(stripes(0, 0, colour=True))).mean() < 2


def test_a_dim_animation_that_does_not_fade_in_is_seen_by_its_first_frame():
    assert np.array_equal(pixels(animation("PNG", (0.3, 0.4))), pixels(animation("PNG", [0.3])))


def test_a_blank_first_page_or_slice_is_passed_over():
    assert np.array_equal(pixels(animation("TIFF", (0, 0, 1))), pixels(animation("TIFF", [1])))
    assert np.array_equal(pixels(dicom(np.stack([RAMP * 0, RAMP]))), RAMP)


def test_a_jpegs_preview_is_no_further_frame(tmp_path):
    index(tmp_path, collection(1) | {"a.jpg": animation("MPO", (1, 0.5))})
    assert summary(tmp_path / "index")["more_frames"] == 0
