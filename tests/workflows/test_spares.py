"""Deleting what `duplicates` marks as spare loses no picture."""

import csv
import json
import shutil
import tarfile
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter, ImageOps

from spark_bovw.queries.duplicates import page as report
from tests.support.browser import opened
from tests.support.commands import TINY, cli, rows, snapshot
from tests.support.images import encoded, write_folder, write_tar
from tests.support.pictures import document, faint, glyph, image_of, jpeg, part, photos, written_on
from tests.support.watching import opened_in

WORSE = {
    "framed.jpg": lambda image: jpeg(ImageOps.expand(image, 10, "white"), 60),
    "enlarged.jpg": lambda image: jpeg(ImageOps.scale(image, 2), 70),
    "marked.jpg": lambda image: jpeg(written_on(image, "PROOF"), 95),
    "resaved.png": lambda image: encoded(image_of(jpeg(image, 20))),
    "blurred.png": lambda image: encoded(image.filter(ImageFilter.GaussianBlur(1))),
    "grey.png": lambda image: encoded(image.convert("L")),
}
LAYOUTS = {"page": {}, "slide": {"size": (640, 360), "lines": 4, "banner": 60}}
LAYOUTS["chat"] = {"size": (360, 760), "lines": 9, "banner": 80}


def troublesome_files():
    """Bytes by path. Each folder is one kind of trouble, on pictures of its own."""
    files = {}
    supply = iter(photos())

    def pair(name, ending, edit):
        photo = next(supply)
        files[f"{name}.jpg"] = photo
        files[f"{name}-{ending}"] = edit(image_of(photo))

    for ending, edit in WORSE.items():
        pair(f"worse/{ending[:-4]}", ending, edit)
    pair("hue/a", "swapped.jpg", lambda image: jpeg(Image.merge("RGB", image.split()[::-1])))
    for turn in Image.Transpose:
        pair(f"turned/{turn.value}", "t.jpg", lambda image, t=turn: jpeg(image.transpose(t)))
    exif = Image.Exif()
    exif[0x0112] = 6
    pair("turned/7", "t.jpg", lambda image: jpeg(image.rotate(90, expand=True), 80, exif=exif))
    for side in (32, 48, 64):
        pair(f"small/{side}", "s.jpg", lambda image, s=side: jpeg(ImageOps.contain(image, (s, s))))
    for name, layout in LAYOUTS.items():
        files |= {f"texts/{name}{n}.png": encoded(document(n, **layout)) for n in range(4)}
        files[f"texts/{name}2-copy.jpg"] = jpeg(document(2, **layout).reduce(2), 80)
    files |= {f"parts/{n}.png": encoded(part(n, n % 3 == 0)) for n in range(12)}
    for colour, letters in (("white", "F&7"), ("black", "Q?x")):
        files |= {f"glyphs/{colour}{n}.png": encoded(glyph(letters[n], colour)) for n in range(3)}
        files[f"glyphs/{colour}0-s.png"] = encoded(glyph(letters[0], colour).resize((100, 100)))
    return files | {"faint/a.jpg": faint(), "faint/b.jpg": faint()}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spares")
    cli(
        "index",
        images=write_folder(folder / "all", troublesome_files()),
        out=folder / "index",
        config=TINY,
    )
    cli("duplicates", index=folder / "index", out=folder / "out")
    return folder


def groups_in(table, folder):
    found = {}
    for name, row in sorted(rows(table).items()):
        found.setdefault(row["group"], []).append(name)
    return sorted(names for names in found.values() if any(n.startswith(folder) for n in names))


def spare(table):
    return {name: row["copy_of"] for name, row in rows(table).items() if not row["keep"]}


def test_only_mere_copies_are_spare(place):
    expected = {f"small/{side}-s.jpg": f"small/{side}.jpg" for side in (32, 48, 64)}
    expected |= {f"texts/{name}2-copy.jpg": f"texts/{name}2.png" for name in LAYOUTS}
    expected |= {f"glyphs/{name}0-s.png": f"glyphs/{name}0.png" for name in ("white", "black")}
    assert spare(place / "out/duplicates") == expected | {"faint/b.jpg": "faint/a.jpg"}
    for name, row in rows(place / "out/duplicates").items():
        assert row["keep"] == (row["kind"] in ("original", "variant"))
        assert (row["kind"] == "original") == (row["group"] == name)
        assert row["copy_of"] in (None, row["group"])


@pytest.mark.parametrize(
    ("folder", "count"), [("worse", 6), ("turned", 8), ("glyphs", 2), ("hue", 0)]
)
def test_edited_copies_are_grouped_with_their_originals(place, folder, count):
    found = groups_in(place / "out/duplicates", folder)
    assert len(found) == count
    assert all(copy.startswith(f"{original[:-4]}-") for copy, original in found)


def test_faint_images_and_white_drawings_are_not_flat(place):
    assert {row["detail"] for row in rows(place / "index/images").values()} == {None}
    vectors = np.array(
        [rows(place / "index/vectors")[f"glyphs/white{n}.png"]["vector"] for n in range(3)]
    )
    assert np.triu(vectors @ vectors.T, 1).max() < 0.99


def test_the_csv_file_has_the_tables_rows_and_is_not_replaced_once_edited(place, tmp_path):
    out = shutil.copytree(place / "out", place / "again")
    with (out / "duplicates.csv").open(encoding="utf-8-sig", newline="") as text:
        listed = {row["image_id"]: row for row in csv.DictReader(text)}
    table = rows(out / "duplicates")
    assert {n: (r["path"], r["kind"], r["keep"]) for n, r in listed.items()} == {
        n: (f"../all/{n}", r["kind"], str(r["keep"]).lower()) for n, r in table.items()
    }
    with (out / "duplicates.csv").open("a") as file:
        file.write("checked\n")
    before = snapshot(out)
    assert "has been edited" in cli("duplicates", index=place / "index", out=out, expect=2).stderr
    assert snapshot(out) == before


def test_the_page_shows_whole_groups_and_what_deleting_would_free(place):
    table = rows(place / "out/duplicates")
    freed = sum((place / "all" / name).stat().st_size for name in spare(place / "out/duplicates"))
    with opened(place / "out/duplicates.html") as page:
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert f"would free {freed / 1000:.1f} KB" in page.inner_text("body")
        assert page.locator("img").count() == len(table)
        assert page.locator("section", has_text="parts/0.png").locator("img").count() == 12
        caption = page.locator("figure.spare", has_text="small/32-s.jpg").inner_text()
    assert all(each in caption for each in ("spare · copy", "32 ·", "bytes", "resized"))


def test_a_page_takes_the_groups_that_fit_whole():
    sizes = {"a": 2000, "b": 1500, "huge": 50_000, "c": 900, "d": 100}
    found = report.groups_that_fit(sizes)
    assert found == ["a", "huge", "c"]


def test_no_link_and_no_file_that_is_gone_makes_another_spare(tmp_path):
    supply = photos()
    images = tmp_path / "images"
    out = tmp_path / "out"
    halves = [jpeg(image_of(photo).reduce(2)) for photo in supply[:7]]
    files = {f"originals/{n}.jpg": supply[n] for n in (0, 1, 2, 3, 6)} | {"album/4.jpg": supply[4]}
    files |= {"originals/0 (copy).jpg": supply[0], "1.jpg": supply[1], "3.jpg": supply[3]}
    write_folder(images, files | {f"{n}-half.jpg": halves[n] for n in (2, 5, 6)})
    write_folder(tmp_path, {"outside.jpg": supply[5]})
    (images / "0.jpg").symlink_to("originals/0.jpg")
    (images / "5.jpg").symlink_to("../outside.jpg")
    (images / "a").symlink_to("album")
    (images / "originals/up").symlink_to("..")
    with tarfile.open(write_tar(images / "t.tar", {"real.jpg": supply[7]}), "a") as tar:
        link = tarfile.TarInfo("l.jpg")
        link.type = tarfile.SYMTYPE
        link.linkname = "real.jpg"
        tar.addfile(link)
    cli("index", images=images, out=tmp_path / "index", config=TINY)
    (images / "1.jpg").unlink()
    (images / "originals/2.jpg").write_bytes(supply[8])
    outcome = cli("duplicates", index=tmp_path / "index", out=out)
    assert "run spark-bovw index again" in outcome.stderr
    always = {"originals/0 (copy).jpg": "originals/0.jpg", "6-half.jpg": "originals/6.jpg"}
    assert spare(out / "duplicates") == always | {"3.jpg": "originals/3.jpg"}
    found = rows(out / "duplicates")
    assert [found[n]["reason"] for n in ("0.jpg", "5.jpg")] == ["a link"] * 2
    assert {"a/4.jpg", "album/4.jpg", "t.tar!l.jpg", "t.tar!real.jpg"} <= found.keys()

    cli("index", images=images, out=tmp_path / "index")
    cli("duplicates", index=tmp_path / "index", out=out)
    (images / "originals/3.jpg").unlink()  # An answer does not outlive a file that it keeps.
    cli("duplicates", index=tmp_path / "index", out=out)
    assert spare(out / "duplicates") == always


@pytest.mark.slow
def test_after_each_update_only_new_pairs_are_compared_and_the_rows_are_a_fresh_run_s(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("spark_bovw.learning.search.copies.CELL_IMAGES", 8)
    images = tmp_path / "images"
    supply = photos()
    halves = {f"{n}-half.jpg": jpeg(image_of(supply[n]).reduce(2)) for n in (0, 1, 2, 30)}
    write_folder(
        images, {f"{n}.jpg": supply[n] for n in range(20)} | {"2-half.jpg": halves["2-half.jpg"]}
    )
    nights = [{}, {n: halves[n] for n in ("0-half.jpg", "30-half.jpg")}, {"30.jpg": supply[30]}, {}]
    compared = []
    for night, added in enumerate(nights):
        if night == 3:
            (images / "0.jpg").unlink()
        cli("index", images=write_folder(images, added), out=tmp_path / "index", config=TINY)
        with opened_in(images) as read:
            cli("duplicates", index=tmp_path / "index", out=tmp_path / "out")
        compared.append(
            json.loads((tmp_path / "out/duplicates/_summary.json").read_text())["compared"]
        )
        with patch("spark_bovw.index.neighbours.FEW_SEEKERS", 0):  # by a join
            cli("duplicates", index=tmp_path / "index", out=tmp_path / str(night))
        assert rows(tmp_path / "out/duplicates") == rows(tmp_path / f"{night}/duplicates")
        assert night == 0 or len(read) < 20
    assert spare(tmp_path / "out/duplicates") == {"2-half.jpg": "2.jpg", "30-half.jpg": "30.jpg"}
    assert max(compared[1:]) < compared[0] / 2


@pytest.mark.slow
def test_an_index_that_has_no_signatures_finds_the_same(place, tmp_path):
    index = shutil.copytree(place / "index", tmp_path / "index")
    for file in index.glob("_index/ledger/*.parquet"):
        pq.write_table(pq.read_table(file).drop(["signature", "levels", "added"]), file)
    cli("duplicates", index=index, out=tmp_path)
    assert rows(tmp_path / "duplicates") == rows(place / "out/duplicates")
