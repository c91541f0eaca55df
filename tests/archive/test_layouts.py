import random
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_bovw.archive.entries import Entry, as_label
from spark_bovw.archive.layouts.detection import detect
from spark_bovw.archive.layouts.sample_paths import sample_paths
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError
from tests.support import images
from tests.support.archives import PNG, counts, expanded, labels, reading, tree
from tests.support.images import write_folder, write_tar, write_zip


def test_labels_come_from_the_top_folder_or_the_parent(tmp_path):
    write_folder(tmp_path, {"cat/2019/a.png": PNG, "dog/b.png": PNG, "loose.png": PNG})
    assert [label for label, _ in labels(tmp_path).values()] == ["cat", "dog", None]
    assert labels(tmp_path, label_from="parent_folder")["cat/2019/a.png"] == ("2019", None)


def test_train_and_test_trees_give_the_split(tmp_path):
    tree = {"Train/cat/a.png": PNG, "test/cat/b.png": PNG}
    expected = [("cat", "train"), ("cat", "test")]
    assert list(labels(write_folder(tmp_path / "tree", tree)).values()) == expected
    wrapped = {f"pets/{path}": data for path, data in tree.items()}
    assert list(labels(write_zip(tmp_path / "pets.zip", wrapped)).values()) == expected


def test_shards_names_give_the_split(tmp_path, files):
    for name in ("train-00000-of-00001", "test-00000-of-00001"):
        images.write_hugging_face(tmp_path / f"{name}.parquet", files)
    assert Counter(split for _, split in labels(tmp_path).values()) == {"train": 30, "test": 30}


def test_a_class_may_be_called_train(tmp_path):
    write_folder(tmp_path, {"train/a.png": PNG, "bus/b.png": PNG})
    assert list(labels(tmp_path).values()) == [("bus", None), ("train", None)]


def test_classes_may_be_called_train_and_test(tmp_path):
    write_folder(tmp_path, {f"{name}/a.png": PNG for name in ("bus", "test", "train")})
    assert list(labels(tmp_path).values()) == [("bus", None), ("test", None), ("train", None)]


def test_another_folder_or_shard_does_not_undo_the_split(tmp_path):
    tree = dict.fromkeys(("more/a.png", "test/cat/a.png", "train/cat/a.png"), PNG)
    expected = [(None, None), ("cat", "test"), ("cat", "train")]
    assert list(labels(write_folder(tmp_path / "tree", tree)).values()) == expected
    for name in ("more", "test", "train"):
        label = {} if name == "more" else {"a.cls": b"cat"}
        write_tar(tmp_path / f"shards/{name}-0.tar", {"a.png": PNG} | label)
    assert list(labels(tmp_path / "shards").values()) == expected


def test_label_files_find_their_images_among_dotted_names(tmp_path):
    stated = {"1.2.cls": b"a", "1.3.cls": b"b", "2.cls": b"c", "3.meta.json": b'{"label": "d"}'}
    stated["4.png.cls"] = b"e"
    wanted = {"1.2": "a", "1.3": "b", "1.4": None, "2.left": "c", "3": "d", "4": "e"}
    write_tar(tmp_path / "s.tar", {f"{name}.png": PNG for name in wanted} | stated)
    assert [label for label, _ in labels(tmp_path).values()] == list(wanted.values())


def test_a_zip_from_macos_has_utf8_names_without_the_flag(tmp_path):
    file = write_zip(tmp_path / "s.zip", {"XXX/a.png": PNG, "dog/a.png": PNG})
    file.write_bytes(file.read_bytes().replace(b"XXX/", "猫/".encode()))
    assert [label for label, _ in labels(file).values()] == ["猫", "dog"]


def test_partition_folders_count_as_columns(tmp_path):
    columns = {"image": [PNG] * 3, "split": ["test", "train", "val"], "label": ["a b/c", "7", None]}
    pq.write_to_dataset(pa.table(columns), tmp_path, ["split", "label"])
    expected = [("a b/c", "test"), ("7", "train"), (None, "validation")]
    assert list(labels(tmp_path).values()) == expected


def test_a_list_of_labels_is_tags_where_labels_are_read(tmp_path):
    pq.write_table(pa.table({"image": [PNG], "labels": [["a", "b"]]}), tmp_path / "d.parquet")
    assert labels(tmp_path) == {"d.parquet!0": (as_label("ab"), None)}
    assert labels(tmp_path, label_field="") == {"d.parquet!0": (None, None)}


def test_folders_need_not_be_labels(tmp_path):
    write_folder(tmp_path, {"2019/a.png": PNG})
    assert labels(tmp_path, label_from="no_folder") == {"2019/a.png": (None, None)}


SIDES = {"train/a": 1, "train/b": 1, "test/a": 1, "test/b": 1}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("{training_set,test_set}/{a,b}/1.png", SIDES),
        ("{TrainImages,TestImages}/{a,b}/1.png", SIDES),
        ("{trainset,eval}/{a,b}/1.png", SIDES),
        ("x/y/{cars-train,cars-test}/{a,b}/1.png logo.png", SIDES | {"/": 1}),
        ("{s_train/s_train,s_test/s_test}/{a,b}/1.png s_pred/s_pred/1.png", SIDES | {"/": 1}),
        ("{train/images,test}/{a,b}/1.png", SIDES),
        ("{train,test}/photos/{a,b}/1.png", SIDES),
        ("{a,b}/{train,test}/1.png", SIDES),
        ("train/{a,b}/1.png test1/1.png", {"train/a": 1, "train/b": 1, "test/": 1}),
        ("train/{a,b}/images/1.png test/images/1.png", {"train/a": 1, "train/b": 1, "test/": 1}),
        (
            "train/{a,b}/images/1.png val/a/images/1.png",
            {"train/a": 1, "train/b": 1, "validation/a": 1},
        ),
        (
            "{train,test}/{train,b}/1.png",
            {"train/train": 1, "train/b": 1, "test/train": 1, "test/b": 1},
        ),
        ("data/train/{a,b}/1.png", {"/a": 1, "/b": 1}),
        ("{bullet_train,test_tube}/1.png", {"/bullet_train": 1, "/test_tube": 1}),
        ("{train,bus,car}/{2019,2020}/1.png", {"/train": 2, "/bus": 2, "/car": 2}),
        ("{land/train,lab/test_tube,land/car}/1.png", {"/land": 2, "/lab": 1}),
        ("{contest,restraint}/{a,b}/1.png", {"/contest": 2, "/restraint": 2}),
        (
            "{a,b,#recycle/a,@Recycle,a/.@__thumb,.snapshot/1/a,.ipynb_checkpoints}/1.png",
            {"/a": 1, "/b": 1},
        ),
        ("{trash,Recycled,.22,#1}/1.png", {"/trash": 1, "/Recycled": 1, "/.22": 1, "/#1": 1}),
    ],
)
@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_layouts_as_people_have_them(tmp_path, names, expected, kind):
    if kind == "zip":
        write_zip(tmp_path / "all.zip", dict.fromkeys(expanded(names), PNG))
    else:
        tree(tmp_path, names)
    assert counts(tmp_path) == expected


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("d/{train,test}/{a,b}/1.png docs/1.png", SIDES | {"/": 1}, {"/d": 4, "/docs": 1}),
        ("train/{a,b}/1.png more/1.png", {"/a": 1, "/b": 1, "/": 1}, {"/train": 2, "/more": 1}),
        (
            "{x,y}/{train,test}/{a,b}/1.png",
            dict.fromkeys(SIDES, 2),
            dict.fromkeys(("train/x", "train/y", "test/x", "test/y"), 2),
        ),
    ],
)
def test_two_readings_are_refused_with_a_setting_for_each(tmp_path, names, first, second):
    with pytest.raises(InputError) as refusal:
        counts(tree(tmp_path / "all/w", names).parent)
    patterns = re.findall(r"'ingest.layout=(.*?)'", str(refusal.value))
    assert [counts(tmp_path / "all", layout=pattern) for pattern in patterns] == [first, second]


@pytest.mark.parametrize(
    ("names", "member", "expected"),
    [
        ("{a,b}.tar", "1.png", {"/a": 1, "/b": 1}),
        ("{a,b}.tar.gz", "images/1.png", {"/a": 1, "/b": 1}),
        ("{train,test}/{a,b}.tar", "1.png", SIDES),
        ("{n01,n02}.tar", "{}_1.png", {"/n01": 1, "/n02": 1}),
        ("shard-{000,001}.tar", "1.png", {"/": 2}),
        ("{a,b}/part.tar", "1.png", {"/a": 1, "/b": 1}),
    ],
)
def test_a_container_for_each_class(tmp_path, names, member, expected):
    for name in expanded(names):
        write_tar(tmp_path / name, {member.format(name.split(".")[0]): PNG})
    assert counts(tmp_path) == expected


def test_numbered_containers_of_classes_are_ambiguous(tmp_path):
    for name in expanded("{a,b}-{1,2}.tar"):
        write_tar(tmp_path / name, {"1.png": PNG})
    with pytest.raises(InputError) as refusal:
        counts(tmp_path)
    first, second = re.findall(r"'ingest.layout=(.*?)'", str(refusal.value))
    assert counts(tmp_path, layout=first) == {"/a": 2, "/b": 2}
    assert counts(tmp_path, layout=second) == dict.fromkeys(expanded("/{a,b}-{1,2}"), 1)


def test_labels_from_names(tmp_path):
    tree(tmp_path, "train/{a.0,b.12}.png test1/7.png")
    assert "ingest.label_pattern={label}.#" in reading(tmp_path).without_labels()
    assert counts(tmp_path, label_pattern="{label}.#") == {"train/a": 1, "train/b": 1, "test/": 1}
    tree(tmp_path / "pets", "{great_dane_1,pug_22}.JPG")
    assert counts(tmp_path / "pets", label_pattern="{label}_#") == {"/great_dane": 1, "/pug": 1}


@pytest.mark.parametrize("write", [write_folder, write_zip, write_tar])
def test_label_files_in_numbered_folders(tmp_path, write):
    content = {"0/1.json": b'{"label": "a"}', "1/2.cls": b"b", "1/3.json": b"[" * 100_000}
    content |= dict.fromkeys(("0/1.png", "1/2.png", "1/3.png"), PNG)
    place = write(tmp_path / write.__name__.replace("_", "."), content)
    assert counts(place) == {"/a": 1, "/b": 1, "/": 1}


@pytest.mark.parametrize("seed", range(200))
def test_witnesses_of_any_parts_show_the_layout_of_the_whole(seed):
    draw = random.Random(seed)
    names = draw.sample(["train", "test", "val", "a", "b", "c", "images"], draw.randint(1, 4))
    wrapper = draw.choices(names, k=draw.randint(0, 2))
    has_containers = draw.random() < 0.7

    def entry():
        inner = [*draw.choices(names, k=draw.randint(0, 2)), draw.choice(["x.png", "x.png", "x"])]
        if not has_containers or draw.random() < 0.05:
            return Entry("/".join(inner))
        label = "l" if draw.random() < 0.02 else None
        return Entry(f"{draw.choice(names)}.tar", "/".join(wrapper + inner), label=label)

    def layout(shown):
        try:
            return detect(shown, [], IngestOptions(), is_overlaid=False)
        except InputError:
            return "ambiguous"

    entries = [entry() for _ in range(draw.randint(1, 60))]
    shown = [each for start in range(3) for each in sample_paths(entries[start::3])]
    assert layout(sample_paths(shown)) == layout(entries)


def test_witnesses_are_few():
    assert len(sample_paths(Entry("s.tar", f"all/{n}/{n}.png") for n in range(1000))) == 2
