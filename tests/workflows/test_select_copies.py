"""What `select` does about copies, and about values that a condition cannot judge."""

import json
from typing import NamedTuple

import pytest
from PIL import Image

from tests.support.commands import TINY, cli, located
from tests.support.images import CLASSES, collection, encoded, stripes, write_folder

pytestmark = pytest.mark.slow

FILES = collection(2)
NOTICE = encoded(stripes(0.4, 99))


def checked(folder, files):
    write_folder(folder / "images", files)
    cli("index", images=folder / "images", out=folder / "index", config=TINY)
    cli("duplicates", index=folder / "index", out=folder / "found")
    return folder / "images"


class Selection(NamedTuple):
    rows: dict
    """By the image's path in its archive."""
    said: str


def select(folder, where, **options):
    out = folder / "list.csv"
    joined = {"with": folder / "found"}
    said = cli("select", index=folder / "index", where=where, out=out, **joined, **options)
    listed = {path.split("/images/")[1]: row for path, row in located(out).items()}
    return Selection(listed, said.stderr)


def become_a_link(file):
    file.unlink()
    file.symlink_to(file.with_name("000 copy.png"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("down/000.png", lambda file: file.unlink()),
        ("down/000.png", lambda file: file.write_bytes(NOTICE)),
        ("down/000.png", become_a_link),
        ("down/000 copy.png", lambda file: file.write_bytes(NOTICE)),
    ],
    ids=["gone", "replaced", "link", "edited copy"],
)
def test_a_file_is_spare_only_while_both_files_are_as_they_were(tmp_path, name, change):
    copies = {f"{label}/000 copy.png": FILES[f"{label}/000.png"] for label in ("down", "slant")}
    change(checked(tmp_path, FILES | copies) / name)
    for where in ("NOT keep", "kind = 'exact'"):
        found, said = select(tmp_path, where)
        assert list(found) == ["slant/000 copy.png"]
        assert "no longer spare" in said


@pytest.mark.every_engine
def test_a_spare_file_that_was_deleted_is_not_kept(tmp_path):
    images = checked(tmp_path, FILES | {"down/000 copy.png": FILES["down/000.png"]})
    (images / "down/000 copy.png").unlink()
    assert select(tmp_path, "keep").rows.keys() == FILES.keys()


def test_spare_files_are_not_listed_by_an_earlier_releases_verdicts(tmp_path):
    checked(tmp_path, FILES | {"down/000 copy.png": FILES["down/000.png"]})
    file = tmp_path / "found/duplicates/_summary.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"rules": None}))
    assert select(tmp_path, "keep").rows.keys() == FILES.keys()
    assert "run spark-bovw duplicates again" in select(tmp_path, "NOT keep", expect=2).said


def test_a_kept_file_in_another_index_is_checked_too(tmp_path):
    names = ("down/000.png", "slant/000.png")
    write_folder(tmp_path / "images", {name: FILES[name] for name in names} | {"a/b.png": NOTICE})
    library = write_folder(tmp_path / "library", FILES)
    cli("index", images=tmp_path / "images", out=tmp_path / "index", config=TINY)
    cli("index", images=library, out=tmp_path / "other", config=TINY)
    cli("duplicates", index=tmp_path / "index", against=tmp_path / "other", out=tmp_path / "found")
    (library / "down/000.png").unlink()
    assert list(select(tmp_path, "NOT keep").rows) == ["slant/000.png"]


def test_a_picture_that_is_filed_under_every_class_is_disputed(tmp_path):
    checked(tmp_path, FILES | {f"{label}/dead.png": NOTICE for label in CLASSES})
    assert "copies have different labels: 1" in select(tmp_path, "keep").said
    found, said = select(tmp_path, "keep AND NOT disputed")
    assert found.keys() == FILES.keys()
    assert "with 3 labels" in said


def test_a_kept_file_takes_the_label_that_only_its_spare_copy_has(tmp_path):
    checked(tmp_path, {"a.png": NOTICE, "a copy.png": NOTICE, "b.png": FILES["down/000.png"]})
    (tmp_path / "mine.csv").write_text("path,label\nimages/a copy.png,cat\n")
    found, _ = select(tmp_path, "keep", labels=tmp_path / "mine.csv")
    assert {name: row["label"] for name, row in found.items()} == {"a.png": "cat", "b.png": ""}


def test_images_that_have_no_time_are_counted(tmp_path):
    exif = Image.Exif()
    exif[306] = "2023:07:01 12:00:00"
    checked(tmp_path, FILES | {"down/dated.jpg": encoded(stripes(0, 5), "JPEG", exif=exif)})
    found, said = select(tmp_path, "taken >= '2023-01-01'")
    assert list(found) == ["down/dated.jpg"]
    assert "6 images have no time" in said
    assert "have no" not in select(tmp_path, "taken IS NOT NULL").said
    assert "no time" not in select(tmp_path, "taken >= '2023-01-01' OR taken IS NULL").said
