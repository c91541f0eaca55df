import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_bovw.common.arrow import padded
from spark_bovw.errors import InputError
from spark_bovw.predict.export import exported
from spark_bovw.storage.location import Location
from spark_bovw.train.score_columns import RANKING
from tests.support.archives import PNG, counts, labels, reading, tree
from tests.support.images import write_folder, write_tar, write_zip

BOTH = {"/a": 1, "/b": 1}


def table(folder, name, text):
    return write_folder(folder, {name: text.encode()}) / name


def test_ids_need_no_folder_and_no_ending(tmp_path):
    tree(tmp_path, "train/{1.png,deep/x.2.JPG} test/1.png")
    found = labels(table(tmp_path, "trainLabels.csv", "id,label\n1,a\nx.2,b\n"))
    assert found == {"train/1.png": ("a", None), "train/deep/x.2.JPG": ("b", None)}
    unnamed = table(tmp_path, "list.csv", "id,label\n1,a\nx.2,b\n")
    with pytest.raises(InputError, match=r"line 2: 1 may be test/1\.png or train/1\.png"):
        counts(unnamed)
    assert counts(tmp_path / "train", unnamed) == BOTH


def test_ids_are_found_in_containers(tmp_path):
    shard = write_zip(tmp_path / "zips/photos.zip", {"images/1.png": PNG, "images/2.png": PNG})
    assert counts(shard, table(tmp_path, "list.csv", "image_id,label\n1,a\n2.png,b\n")) == BOTH


@pytest.mark.parametrize("write", [write_folder, write_zip, write_tar])
def test_metadata_beside_the_images(tmp_path, write):
    lines = (json.dumps({"file_name": f"x/{n}.png", "label": n, "boxes": []}) for n in (0, 1))
    content = {"train/metadata.jsonl": "\n".join(lines).encode()}
    content["test/metadata.csv"] = b"file_name,label\n0.png,1\n"
    content |= dict.fromkeys(("train/x/0.png", "train/x/1.png", "train/y/2.png", "test/0.png"), PNG)
    place = write(tmp_path / write.__name__.replace("_", "."), content)
    assert counts(place) == {"train/0": 1, "train/1": 1, "train/": 1, "test/1": 1}


@pytest.mark.parametrize("text", ["file_name,text\na/1.png,A cat.\n", "camera,lens\nx,y\n"])
def test_metadata_without_labels_leaves_the_folders_their_say(tmp_path, text):
    table(tree(tmp_path, "{a,b}/1.png"), "metadata.csv", text)
    assert counts(tmp_path) == BOTH


def test_other_columns_are_named_by_settings(tmp_path):
    file = table(
        tree(tmp_path, "{1,2}.png"), "m.csv", "was,now,kind\nx.png,1.png,a\ny.png,2.png,b\n"
    )
    advice = reading(file, path_field="now").without_labels()
    assert "ingest.label_field to one of was, kind" in advice
    assert counts(file, path_field="now", label_field="kind") == BOTH
    with pytest.raises(InputError, match="no column is named knid"):
        counts(file, path_field="now", label_field="knid")
    corrections = table(tmp_path, "review.csv", "path,label\n2.png,a\n")
    assert counts(file, corrections, path_field="now", label_field="kind") == {"/a": 2}


@pytest.mark.parametrize("name", ["m.parquet", "m.parquet/part-0.parquet"])
def test_a_manifest_in_parquet(tmp_path, name):
    (tree(tmp_path, "{1,2}.png") / name).parent.mkdir(exist_ok=True)
    columns = {"path": ["1.png", "2.png"], "label": ["007", "'=b"], "boxes": [[1], []]}
    pq.write_table(pa.table(columns), tmp_path / name)
    assert counts(tmp_path / "m.parquet") == {"/007": 1, "/'=b": 1}
    assert counts(tmp_path / "m.parquet", label_field="boxes") == {"/1": 1, "/": 1}


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_in_either_spelling(tmp_path, stored, typed):
    file, member = (unicodedata.normalize(stored, name) for name in ("été/", "é.png"))
    write_zip(write_folder(tmp_path, {f"{file}ü.png": PNG}) / "s.zip", {member: PNG})
    text = unicodedata.normalize(typed, "path,label\nété/ü.png,a\ns.zip!é.png,b\n")
    assert labels(table(tmp_path, "m.csv", text)).keys() == {f"{file}ü.png", f"s.zip!{member}"}


def test_whatever_export_writes_reads_back(tmp_path):
    names = ["a\nb.png", "a\\b.png", "a/b.png", "x.zip!y/1.png", "c.png ", "c.png", ' d,"e".png']
    write_tar(write_folder(tmp_path, dict.fromkeys(names, PNG)) / "s.tar", {"f\n!.png ": PNG})
    places = [f"{tmp_path}/{name}" for name in [*names, "s.tar!f\n!.png "]]
    given = [f"{n}\n " for n in range(len(places))]
    rows = [
        {
            "location": place,
            "label": label,
            "top_labels": [label] * 2,
            "probability": 1,
            "reason": "",
        }
        for place, label in zip(places, given, strict=True)
    ]
    (tmp_path / "out.csv").write_bytes(
        exported(padded(pa.Table.from_pylist(rows), RANKING), Location.parse(tmp_path))
    )
    found = labels(tmp_path / "out.csv")
    assert [found[place.removeprefix(f"{tmp_path}/")][0] for place in places] == given


def test_validation_labels_in_a_table_are_not_passed_over(tmp_path):
    tree(tmp_path, "train/{a,b}/images/1.png val/images/{1,2}.png")
    notes = table(tmp_path, "val/val_annotations.txt", "1.png\ta\t0\t9\n2.png\tb\t0\t9\n")
    with pytest.raises(InputError, match=r"val/val_annotations\.txt may hold them"):
        reading(tmp_path).check()
    assert counts(tmp_path, notes) == dict.fromkeys(
        ("train/a", "train/b", "validation/a", "validation/b"), 1
    )
