import subprocess
import sys

import pytest

from tests.support.archives import counts, reading, tree
from tests.support.commands import cli
from tests.support.images import write_folder, write_tar, write_zip


def test_it_says_the_layout_the_sides_and_the_classes_without_spark(tmp_path):
    tree(tmp_path, "data/train/{a,b}/{1,2}.png data/test/a/1.png")
    script = (
        "import sys, spark_bovw.cli as c; c.main(sys.argv[1:]); print('pyspark' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "inspect", "--images", tmp_path]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "layout under data/; splits in folders; a folder for each class",
        "train 4 in 2 classes: a 2, b 2",
        "test 1 in 1 class: a 1",
        "False",
    ]


def test_an_archive_without_labels_is_pointed_to_index_before_any_work(tmp_path):
    images = write_folder(tree(tmp_path / "images", "{1,2}.png"), {"names.csv": b""})
    assert "spark-bovw index" in cli("inspect", images=images).stdout
    refusal = cli("run", images=images, out=tmp_path / "out", expect=2).stderr
    assert "spark-bovw index" in refusal
    assert "--labels names.csv" in refusal
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("names", "alarm"),
    [
        ("train/{a,b}/1.png test/{0,1}/1.png", "no test class has the name of a training class"),
        ("a/{0,1,2,3,4}{0,1,2,3}.png b/1.png", "20 of 21 are 'a'"),
    ],
)
def test_what_cannot_be_right_is_said_aloud(tmp_path, names, alarm):
    assert alarm in cli("inspect", images=tree(tmp_path, names)).stderr


@pytest.mark.parametrize("write", [write_folder, write_zip, write_tar])
def test_a_large_archive_is_sampled_and_says_so(tmp_path, monkeypatch, write):
    content = {f"{label}/{n:03}.png": b"x" for n in range(100) for label in "abc"}
    place = write(tmp_path / write.__name__.replace("_", "."), content)
    assert "sampled" not in dict(reading(place).rows())
    for name in ("FILES", "MEMBERS", "_SAMPLE"):
        monkeypatch.setattr(f"spark_bovw.archive.sample.{name}", 60)
    assert "sampled" in dict(reading(place).rows())
    assert counts(place).keys() == {"/a", "/b", "/c"}
    assert sum(counts(place).values()) <= 61
