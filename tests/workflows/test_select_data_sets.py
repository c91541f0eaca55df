"""Data sets that other loaders can read, and that one job at a time writes."""

import io
import json
import tarfile

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.marker import Marker
from spark_bovw.storage.location import Location
from spark_bovw.storage.locks import locked
from tests.support.archives import counts
from tests.support.commands import TINY, cli
from tests.support.images import encoded, stripes, write_folder

FORMS = {"folders": "imagefolder", "webdataset": "webdataset"}
PATIENT = "Secret^Name"
PICTURE = stripes(1, 1, colour=True)


def written(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def dicom():
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.SOPClassUID = uid.SecondaryCaptureImageStorage
    scan.SOPInstanceUID = "1.2.3"
    scan.set_pixel_data(np.asarray(PICTURE), "RGB", 8)
    scan.PatientName = PATIENT
    return written(lambda file: scan.save_as(file, enforce_file_format=True))


def in_many_formats():
    bands = np.dstack([np.asarray(stripes(0, n), np.uint16) for n in range(5)])
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    return {
        "a/scan.dcm": dicom(),
        "a/phone.heic": written(pillow_heif.from_pillow(PICTURE).save),
        "a/web.avif": encoded(PICTURE, "AVIF"),
        "b/new.jxl": imagecodecs.jpegxl_encode(np.asarray(PICTURE)),
        "b/bands.tif": written(lambda file: tifffile.imwrite(file, bands, **options)),
        "b/plain.jpg": encoded(PICTURE, "JPEG"),
    }


def indexed(folder, labels):
    """An index of a table. `labels` has each image's label and split."""
    images = {f"{n}.png": encoded(stripes(n, n)) for n in range(len(labels))}
    records = (
        {"path": path, "label": label, "split": split}
        for path, (label, split) in zip(images, labels, strict=True)
    )
    lines = "\n".join(map(json.dumps, records)).encode()
    write_folder(folder / "images", images | {"list.jsonl": lines})
    cli("index", images=folder / "images/list.jsonl", out=folder / "index", config=TINY)
    return folder


def select(place, out, form, **options):
    return cli("select", index=place / "index", out=out, **{"as": form}, **options)


def pictures(folder):
    """The content of each image in a data set of either form, by its name."""
    found = {f.name: f.read_bytes() for f in folder.glob("*/[!.]*")}
    for file in folder.glob("*.tar"):
        with tarfile.open(file) as shard:
            found |= {m.name: shard.extractfile(m).read() for m in shard}
    return {name: data for name, data in found.items() if ".json" not in name}


@pytest.fixture(scope="module")
def formats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    write_folder(folder / "images", in_many_formats())
    cli("index", images=folder / "images", out=folder / "index", config=TINY)
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_every_picture_is_in_the_format_that_its_name_says(formats, tmp_path, form):
    select(formats, tmp_path, form)
    found = pictures(tmp_path)
    named = [Image.registered_extensions()[name[name.index(".") :]] for name in found]
    assert [Image.open(io.BytesIO(data)).format for data in found.values()] == named
    assert len(found) == 6


@pytest.mark.parametrize("form", FORMS)
def test_a_scan_keeps_its_pixels_and_loses_its_patient(formats, tmp_path, form):
    select(formats, tmp_path, form, where="image_id LIKE '%.dcm'")
    (data,) = pictures(tmp_path).values()
    assert PATIENT.encode() not in data
    assert np.array_equal(Image.open(io.BytesIO(data)), PICTURE)


@pytest.mark.parametrize("form", FORMS)
def test_originals_are_copied_only_when_asked_for(formats, tmp_path, form):
    select(formats, tmp_path / "set", form, originals=True)
    own = {file.read_bytes() for file in (formats / "images").glob("*/*")}
    assert set(pictures(tmp_path / "set").values()) == own
    select(formats, tmp_path / "set", form)
    select(formats, tmp_path / "fresh", form)
    assert pictures(tmp_path / "set") == pictures(tmp_path / "fresh")


def test_a_converted_picture_is_erased_with_its_original(formats, tmp_path):
    select(formats, tmp_path / "set", "folders")
    (tmp_path / "gone.csv").write_text(f"path\n{formats}/images/a/scan.dcm\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": tmp_path / "set"})
    assert not [name for name in pictures(tmp_path / "set") if name.startswith("scan")]


@pytest.mark.parametrize("form", FORMS)
def test_what_a_killed_job_was_writing_is_removed(formats, tmp_path, form):
    name = f".{'0' * 32}.partial"
    select(formats, write_folder(tmp_path, {name: b"marker"}), form)
    write_folder(tmp_path, {f"a/{name}" if form == "folders" else name: b"picture"})
    select(formats, tmp_path, form, where="label = 'b'")
    assert not list(tmp_path.rglob("*.partial"))
    assert not (tmp_path / "a").exists()


def test_a_second_job_is_refused_while_one_is_writing(formats, tmp_path):
    with locked(Location.parse(tmp_path), "taken"):
        assert "another select" in select(formats, tmp_path, "folders", expect=2).stderr
    assert not list(tmp_path.iterdir())


def test_with_no_lock_an_overtaken_job_leaves_nothing_unrecorded(formats, tmp_path):
    out = Location.parse(tmp_path)
    slow = Marker(out, "an earlier selection")
    slow.begin()
    vouched = receipts.for_label_tables({"c/late.png": content_hash(b"late")})
    with (
        pytest.raises(InputError, match="another select"),
        slow.writing(receipts.receipt_file(out, "0" * 16), vouched),
    ):
        select(formats, tmp_path, "folders")
        write_folder(tmp_path, {"c/late.png": b"late"})
    assert not json.loads((tmp_path / ".spark-bovw-selection").read_text())["finished"]
    select(formats, tmp_path, "folders")
    assert not (tmp_path / "c").exists()


LABELS = {
    "unlabelled": [("a", None), ("b", None), *[(None, None)] * 6],
    "untagged": [*[([], None)] * 6, (None, None), (["a", "b"], None)],
    "unlabelled test": [("a", "train"), ("b", "train"), (None, "test"), ("a", None)],
    "untagged test": [(["a", "b"], "train"), ([], "train"), (None, "test"), (None, "test")],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", ["unlabelled", "untagged", "untagged test"])
def test_an_unlabelled_image_is_read_back_as_one(tmp_path, form, case):
    select(indexed(tmp_path, LABELS[case]), tmp_path / "set", form)
    assert counts(tmp_path / "set") == counts(tmp_path / "images/list.jsonl")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import load_dataset

    def load(place, form):
        out = tmp_path / "set"
        select(place, out, form)
        return load_dataset(FORMS[form], data_dir=str(out), cache_dir=tmp_path / "cache")

    return load


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_hugging_face_decodes_every_format(formats, load, form):
    column = "image" if form == "folders" else "jpg"
    assert [row[column].size for row in load(formats, form)["train"]] == [PICTURE.size] * 6


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", LABELS)
def test_hugging_face_reads_images_with_no_label(tmp_path, load, form, case):
    found = [
        (split, "".join(row.get("json", row)["label"] or ""))
        for split, rows in load(indexed(tmp_path, LABELS[case]), form).items()
        for row in rows
    ]
    expected = [(split or "train", "".join(label or "")) for label, split in LABELS[case]]
    assert sorted(found) == sorted(expected)
