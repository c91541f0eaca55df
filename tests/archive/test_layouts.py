import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.layout import Layout, witnesses
from spark_bovw.errors import InputError
from tests.support import images
from tests.support.archives import PNG, labels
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


def test_many_labels_an_image_are_refused_only_where_labels_are_read(tmp_path):
    pq.write_table(pa.table({"image": [PNG], "labels": [["a", "b"]]}), tmp_path / "d.parquet")
    with pytest.raises(InputError, match="an image has one label"):
        labels(tmp_path)
    assert labels(tmp_path, label_field="") == {"d.parquet!0": (None, None)}


def test_folders_need_not_be_labels(tmp_path):
    write_folder(tmp_path, {"2019/a.png": PNG})
    assert labels(tmp_path, label_from="no_folder") == {"2019/a.png": (None, None)}


@pytest.mark.parametrize("seed", range(200))
def test_witnesses_of_any_parts_show_the_layout_of_the_whole(seed):
    draw = random.Random(seed)
    names = draw.sample(["train", "test", "val", "a", "b", "c"], draw.randint(1, 4))
    wrapper, has_containers = draw.choices(names, k=draw.randint(0, 2)), draw.random() < 0.7

    def entry():
        inner = [*draw.choices(names, k=draw.randint(0, 2)), draw.choice(["x.png", "x.png", "x"])]
        if not has_containers or draw.random() < 0.05:
            return Entry("/".join(inner))
        label = "l" if draw.random() < 0.02 else None
        return Entry(f"{draw.choice(names)}.tar", "/".join(wrapper + inner), label=label)

    entries = [entry() for _ in range(draw.randint(1, 60))]
    shown = [each for start in range(3) for each in witnesses(entries[start::3])]
    assert Layout.of(shown) == Layout.of(entries)


def test_witnesses_are_few():
    assert len(witnesses(Entry("s.tar", f"all/{n}/{n}.png") for n in range(1000))) == 2
