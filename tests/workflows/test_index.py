import shutil
from unittest.mock import patch

import numpy as np
import pytest

from tests.support.commands import TINY, cli, metrics, rows, snapshot, summary, train, verdicts
from tests.support.images import collection, write_folder, write_tar
from tests.support.watching import opened_in


def index(images, out, *settings, **options):
    cli("index", *settings, images=images, out=out, **options)
    return summary(out)


@pytest.fixture
def indexed(files, tmp_path_factory):
    """An archive and its index, which a test may change."""
    folder = tmp_path_factory.mktemp("indexed")
    items = list(files.items())
    odd = {"bad.jpg": b"", "notes.txt": b"x", "copy.png": items[0][1]}
    write_folder(folder / "images", dict(items[::2]) | odd)
    write_tar(folder / "images/more.tar", dict(items[1::2]))
    index(folder / "images", folder / "index", config=TINY)
    return folder / "images", folder / "index"


def test_an_index_leaves_what_users_rely_on(indexed):
    _, out = indexed
    assert summary(out)["images"] == {"listed": 33, "accepted": 31, "rejected": 1, "ignored": 1}
    assert summary(out)["described"] == 30
    images = rows(out / "images")
    vectors = rows(out / "vectors")
    columns = "image_id location hash status reason detail width height bytes taken"
    assert list(images["bad.jpg"]) == columns.split()
    assert images["bad.jpg"]["reason"] == "empty"
    assert len(images) == 32
    assert vectors.keys() == images.keys() - {"bad.jpg"}
    assert vectors["copy.png"]["vector"] == vectors["across/000.png"]["vector"]
    assert np.linalg.norm([row["vector"] for row in vectors.values()], axis=1) == pytest.approx(1)
    for name, count in (("images", 32), ("vectors", 31)):
        assert (out / name / "_SUCCESS").exists()
        assert len(rows(out / name)) == count


def test_a_rerun_describes_only_new_content_with_the_same_recipe(indexed):
    archive, out = indexed
    vectors = rows(out / "vectors")
    times = snapshot(out)
    assert index(archive, out)["described"] == 0
    assert {name for name, _ in snapshot(out).items() - times.items()} == {"summary.json"}
    (archive / "down/000.png").rename(archive / "moved.png")
    write_folder(archive / "new", collection(1, seed=1))
    with opened_in(archive) as opened:
        assert {"described": 3, "dropped": 1}.items() <= index(archive, out).items()
    assert opened == {"moved.png", *(f"new/{name}" for name in collection(1))}
    found = rows(out / "vectors")
    assert found["moved.png"]["vector"] == vectors.pop("down/000.png")["vector"]
    assert {name: found[name] for name in vectors} == vectors
    assert len(found) == 34
    assert index(archive, out, "ingest.limit=3")["images"]["accepted"] == 34


def test_a_new_channel_is_described_alone(indexed):
    archive, out = indexed
    before = snapshot(out / "_index/encodings")
    found = index(
        archive, out, "descriptors.lbp.kind=lbp", "channels.texture={descriptor='lbp',words=5}"
    )
    assert found["described"] == 30
    assert found["described_channels"] == ["texture"]
    after = snapshot(out / "_index/encodings")
    assert before.items() < after.items()
    assert index(archive, out, "channels.texture=false")["described"] == 0
    assert snapshot(out / "_index/encodings") == after


@pytest.mark.every_engine
def test_training_and_predicting_on_an_index_open_only_what_it_lacks(indexed, model, tmp_path):
    archive, out = indexed
    run = tmp_path / "run"
    before = snapshot(out)
    assert "the index's channels" in train(archive, run, index=out, config="fast", expect=2).stderr
    assert "not those of" in cli("predict", model=model, index=out, out=tmp_path, expect=2).stderr
    fresh = write_folder(
        tmp_path / "fresh", {f"{p}.png": d for p, d in collection(2, seed=1).items()}
    )
    table = "".join(f"{file},{file.parent.name}\n" for file in fresh.glob("*/*"))
    (tmp_path / "more.csv").write_text(f"path,label\n{table}")
    originals = shutil.copytree(archive, tmp_path / "originals")
    with opened_in(archive) as opened, patch("spark_bovw.train.results.write_report"):
        outcome = train(archive, run, index=out, labels=tmp_path / "more.csv", config=None)
    assert opened == {"more.tar"}  # for the labels that it may hold
    assert outcome.ran == ["ingest", "encode", "kernels", "weights", "train", "evaluate"]
    assert metrics(run)["described"] == 6
    assert metrics(run)["accuracy"] == 1
    assert list(metrics(run)["weights"]) == ["fine", "coarse"]
    with opened_in(archive) as opened:
        cli("predict", model=run, index=out, out=tmp_path / "a")
    assert not opened
    cli("predict", model=run, images=originals, out=tmp_path / "b")
    assert verdicts(tmp_path / "a/predictions") == verdicts(tmp_path / "b/predictions")
    cli("predict", model=run, images=archive, out=tmp_path / "a")
    assert summary(tmp_path / "a")["scored"] == 0
    cli("predict", model=run, index=run, out=tmp_path / "c")
    assert summary(tmp_path / "c")["labels"] == {"across": 13, "down": 12, "slant": 12}
    assert snapshot(out) == before


def test_an_empty_listing_keeps_the_index(indexed, tmp_path):
    _, out = indexed
    before = rows(out / "vectors")
    junk = write_folder(tmp_path / "junk", {"a.txt": b"x"})
    assert "holds no images" in cli("index", images=junk, out=out, expect=2).stderr
    assert rows(out / "vectors") == before
    assert (out / "vectors/_SUCCESS").exists()


def test_one_image_makes_an_index_whose_vectors_grow_with_it(files, tmp_path):
    archive = write_folder(tmp_path / "images", {"a.png": files["down/000.png"]})
    index(archive, tmp_path / "out", config=TINY)
    alone = rows(tmp_path / "out/vectors")["a.png"]["vector"]
    outcome = cli("index", images=write_folder(archive, files), out=tmp_path / "out")
    assert "learned from only 1 images" in outcome.stderr
    assert rows(tmp_path / "out/vectors")["a.png"]["vector"] != alone
