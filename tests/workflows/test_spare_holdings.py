"""A file is spare only if a kept one holds all that it holds, and stands for all that it does."""

import json
import os
import shutil

import pytest
from PIL import Image

from tests.support.commands import TINY, cli, rows, train
from tests.support.images import encoded, write_folder, write_tar
from tests.support.pictures import image_of, jpeg, photos

IN_2019 = 1_560_000_000
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(256))
COMPANIONS = ["{}.MOV", "{}.xmp", "{}.JPG.supplemental-metadata.json", "{}.CR2", "{}.txt"]


def picture(number):
    return image_of(photos()[number])


def half(number, **options):
    return jpeg(picture(number).reduce(2), **options)


def placed_at(latitude):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "N", 2: (latitude, 0.0, 0.0)})
    return exif


def index_and_find_duplicates(folder, images=None):
    cli("index", images=images or folder / "all", out=folder / "index", config=TINY)
    return duplicates_of(folder)


def duplicates_of(folder, index="index"):
    cli("duplicates", index=folder / index, out=folder / "out")
    return rows(folder / "out/duplicates")


def spare(table, *starts):
    found = {name: row["copy_of"] for name, row in table.items() if not row["keep"]}
    return {name: kept for name, kept in found.items() if name.startswith(starts or "")}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    supply = photos()
    with_place = jpeg(picture(3), exif=placed_at(10.0))
    files = {
        "camera/blanked.jpg": jpeg(picture(0), exif=placed_at(10.0)),
        "up/blanked.jpg": jpeg(picture(0), exif=placed_at(0.0)),
        "camera/packed.jpg": jpeg(picture(1), exif=placed_at(10.0), progressive=True),
        "up/packed.jpg": jpeg(picture(1)),
        "camera/large.jpg": supply[2],
        "up/captioned.jpg": half(2, comment="Grandmother"),
        "camera/both.jpg": with_place,
        "up/both.jpg": jpeg(image_of(with_place).reduce(2), exif=placed_at(10.0)),
        "motion/still.jpg": supply[4],
        "motion/moving.jpg": half(4) + VIDEO,
        "holidays/2019/beach.jpg": supply[5],
        "new/beach.jpg": supply[5],
        "Trash/large.jpg": supply[6],
        "holidays/small.jpg": half(6),
        "Trash/a.jpg": supply[7],
        "holidays/summer.jpg": supply[7],
        "boxes/images/00017.jpg": supply[8],
        "boxes/labels/00017.txt": b"0 0.5 0.5 0.2 0.2",
        "boxes/b.jpg": supply[8],
        "classes/oak/sorted.jpg": supply[9],
        "unlabelled/s.jpg": supply[9],
        "classes/oak/small.jpg": half(10),
        "unlabelled/l.jpg": supply[10],
    }
    for number, companion in enumerate(COMPANIONS):
        name = f"IMG_{number}"
        files[f"library/{name}.JPG"] = files[f"album/{name}.JPG"] = supply[11 + number]
        files[f"library/{companion.format(name)}"] = b"{}"
    for number in (0, 1):
        pages = {"save_all": True, "append_images": [picture(17 + number)]}
        files[f"scans/{number}.tif"] = encoded(picture(16), "TIFF", **pages)
    images = write_folder(folder / "all", files)
    write_tar(
        images / "shards/0.tar", {"a.jpg": supply[19], "b.jpg": supply[19], "b.txt": b"A cat"}
    )
    os.utime(images / "holidays/2019/beach.jpg", (IN_2019, IN_2019))
    return index_and_find_duplicates(folder)


def test_a_file_is_spare_only_if_the_kept_one_has_its_metadata(library):
    expected = {"up/packed.jpg": "camera/packed.jpg", "up/both.jpg": "camera/both.jpg"}
    assert spare(library, "camera/", "up/") == expected
    assert library["up/captioned.jpg"]["reason"] == "holds text that the other file lacks"


def test_a_motion_photo_is_kept(library):
    assert library["motion/moving.jpg"]["group"] == library["motion/still.jpg"]["group"]
    assert spare(library, "motion/") == {}


def test_of_two_equal_stills_the_one_with_a_companion_is_kept(library):
    expected = {f"album/IMG_{n}.JPG": f"library/IMG_{n}.JPG" for n in range(len(COMPANIONS))}
    assert spare(library, "album/", "library/") == expected


def test_a_companion_may_lie_in_a_folder_of_its_own_or_in_a_shard(library):
    assert spare(library, "boxes/", "shards/") == {
        "boxes/b.jpg": "boxes/images/00017.jpg",
        "shards/0.tar!a.jpg": "shards/0.tar!b.jpg",
    }


def test_the_oldest_of_equal_files_is_kept(library):
    assert spare(library, "new/") == {"new/beach.jpg": "holidays/2019/beach.jpg"}


def test_a_file_in_the_trash_makes_no_other_spare(library):
    assert library["holidays/small.jpg"]["reason"] == "the other file is in the trash"
    assert spare(library, "holidays/", "Trash/") == {"Trash/a.jpg": "holidays/summer.jpg"}


def test_the_only_copy_in_a_class_folder_is_kept(library):
    assert library["classes/oak/small.jpg"]["keep"]
    expected = {"unlabelled/s.jpg": "classes/oak/sorted.jpg"}
    assert spare(library, "classes/", "unlabelled/") == expected


def test_scans_that_share_a_cover_sheet_are_not_grouped(library):
    assert not library.keys() & {"scans/0.tif", "scans/1.tif"}


@pytest.fixture
def twins(tmp_path):
    """`a.jpg` has the shortest name of three equal files."""
    files = dict.fromkeys(("a.jpg", "bb.jpg", "ccc.jpg"), photos()[0])
    write_folder(tmp_path / "all", files | {f"{n}.jpg": photos()[n] for n in range(1, 7)})
    return tmp_path


@pytest.mark.every_engine
def test_each_label_that_a_table_states_is_kept_with_its_image(twins):
    table = twins / "all/table.csv"
    table.write_text("path,label\na.jpg,\nbb.jpg,cat\nccc.jpg,dog\n1.jpg,cat\n")
    assert spare(index_and_find_duplicates(twins, table)) == {"a.jpg": "bb.jpg"}


def test_a_label_that_only_a_run_has_is_kept(twins):
    index_and_find_duplicates(twins)
    names = ["ccc", *range(1, 7)]
    lines = [f"all/{name}.jpg,{'xy'[n % 2]}" for n, name in enumerate(names)]
    (twins / "labels.csv").write_text("\n".join(["path,label", *lines]))
    train(twins / "all", twins / "run", labels=twins / "labels.csv", index=twins / "index")
    assert spare(duplicates_of(twins, "run")) == {"a.jpg": "ccc.jpg", "bb.jpg": "ccc.jpg"}


def test_a_table_given_as_labels_keeps_its_image_and_an_older_file_stays_too(twins):
    os.utime(twins / "all/bb.jpg", (IN_2019, IN_2019))
    (twins / "labels.csv").write_text("path,label\nall/ccc.jpg,cat\n")
    cli("index", images=twins / "all", out=twins / "index", config=TINY)
    cli("duplicates", index=twins / "index", out=twins / "out", labels=twins / "labels.csv")
    assert spare(rows(twins / "out/duplicates")) == {"a.jpg": "ccc.jpg"}


def test_a_label_file_keeps_its_image(twins):
    write_folder(twins / "all", {"bb.cls": b"3", "ccc.cls": b"3", "1.cls": b"4"})
    assert spare(index_and_find_duplicates(twins)) == {"a.jpg": "bb.jpg", "ccc.jpg": "bb.jpg"}


@pytest.mark.every_engine
def test_a_sidecar_that_comes_later_changes_the_answer(twins):
    assert spare(index_and_find_duplicates(twins)).keys() == {"bb.jpg", "ccc.jpg"}
    (twins / "all/ccc.xmp").write_text("<x:xmpmeta/>")
    assert spare(duplicates_of(twins)) == {"a.jpg": "ccc.jpg", "bb.jpg": "ccc.jpg"}


def test_a_sidecar_is_found_beside_an_image_that_a_table_names(twins):
    (twins / "table.csv").write_text("path\nall/a.jpg\nall/bb.jpg\nall/1.jpg\n")
    (twins / "all/bb.xmp").write_text("<x:xmpmeta/>")
    assert spare(index_and_find_duplicates(twins, twins / "table.csv")) == {
        "all/a.jpg": "all/bb.jpg"
    }


def test_verdicts_by_earlier_rules_are_not_reused(twins, monkeypatch):
    with monkeypatch.context() as earlier:
        for module in ("job", "groups", "pairs"):
            earlier.setattr(f"spark_bovw.queries.duplicates.{module}.RULES", 1)
        index_and_find_duplicates(twins)
    shutil.copytree(twins / "out", twins / "earlier")
    duplicates_of(twins)
    first, second = (
        json.loads((twins / name / "duplicates/_summary.json").read_text())
        for name in ("earlier", "out")
    )
    assert second["compared"] == first["compared"] > 0
