"""Spark reads an archive as `inspect` says that it will."""

import json
import resource
from collections import Counter

import pytest
from PIL import Image

from spark_bovw.errors import StorageError
from spark_bovw.storage.location import Location
from tests.support.archives import counts
from tests.support.commands import TINY, cli, rows, summary, train
from tests.support.images import collection, encoded, label_of, write_folder


def with_sidecars(files):
    content = {f"data/{n % 2:05}/{n}.png": data for n, data in enumerate(files.values())}
    for name, path in zip(list(content), files, strict=True):
        content[name.replace("png", "json")] = json.dumps({"label": label_of(path)}).encode()
    return content


def with_metadata(files):
    content = {}
    lines = {"train": ["file_name,label"], "eval": ["file_name,label", "gone.png,down"]}
    for n, (path, data) in enumerate(files.items()):
        side = "train" if n % 4 else "eval"
        content[f"{side}/{n}.png"] = data
        lines[side].append(f"{n}.png,{label_of(path)}")
    return content | {f"{s}/metadata.csv": "\n".join(text).encode() for s, text in lines.items()}


@pytest.mark.parametrize("make", [with_sidecars, with_metadata])
def test_tasks_find_what_inspect_does(tmp_path, monkeypatch, make):
    images = write_folder(tmp_path / "images", make(collection(4)))
    expected = counts(images)
    said = cli("inspect", images=images).stdout
    monkeypatch.setattr("spark_bovw.archive.sample.FILES", 5)  # It is then found by tasks.
    log = train(images, tmp_path / "out", command="ingest").stderr
    found = [row for row in rows(tmp_path / "out/inventory.parquet").values() if row["hash"]]
    sides = [row["split"] if make is with_metadata else "" for row in found]
    assert Counter(f"{s}/{row['label']}" for s, row in zip(sides, found, strict=True)) == expected
    assert log.count(said.splitlines()[1].split(None, 1)[1]) >= 1
    assert ("1 missing" in log) == (make is with_metadata)


def test_flat_images_and_one_label_for_all_are_said_aloud(model, tmp_path):
    flat = {f"{n}.png": encoded(Image.new("L", (40, 40), n)) for n in range(20)}
    images = write_folder(tmp_path / "images", flat)
    log = cli("predict", model=model, images=images, out=tmp_path / "out").stderr
    assert "CHECK THIS: 20 of 20 images are flat" in log
    assert "CHECK THIS: one class has nearly all predictions" in log
    log = cli("index", images=images, out=tmp_path / "i", config=TINY).stderr
    assert "20 of 20 images are flat" in log
    assert summary(tmp_path / "i")["flat"] == 20


def test_a_full_disk_leaves_no_partial_file(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        with pytest.raises(StorageError):
            Location.parse(tmp_path / "file").write(bytes(1 << 25))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []
