import shutil
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from tests.support.commands import TINY, cli, metrics, rows, snapshot, summary, train, verdicts
from tests.support.images import collection, write_folder, write_tar
from tests.support.watching import opened_in


def index(images, out, *settings, **options):
    cli("index", *settings, images=images, out=out, **options)
    return summary(out)


def archive_and_index(files, folder):
    items = list(files.items())
    odd = {"bad.jpg": b"", "notes.txt": b"x", "copy.png": files["across/000.png"]}
    write_folder(folder / "images", dict(items[::2]) | odd)
    write_tar(folder / "images/more.tar", dict(items[1::2]))
    index(folder / "images", folder / "index", config=TINY)
    return folder / "images", folder / "index"


@pytest.fixture
def indexed(files, tmp_path_factory):
    """An archive and its index, which a test may change."""
    return archive_and_index(files, tmp_path_factory.mktemp("indexed"))


@pytest.fixture(scope="module")
def shared(files, tmp_path_factory):
    """The same, for the tests that only read them."""
    archive, out = archive_and_index(files, tmp_path_factory.mktemp("shared"))
    return SimpleNamespace(archive=archive, index=out, as_built=snapshot(out))


def test_the_summary_counts_the_images(shared):
    found = summary(shared.index)
    assert found["images"] == {"listed": 33, "accepted": 31, "rejected": 1, "ignored": 1}
    assert found["described"] == 30


def test_the_table_of_images_has_a_row_for_a_rejected_one(shared):
    images = rows(shared.index / "images")
    columns = "image_id location hash status reason detail width height bytes taken"
    columns += " source x y seconds page"
    assert list(images["bad.jpg"]) == columns.split()
    assert images["bad.jpg"]["reason"] == "empty"
    assert len(images) == 32


def test_each_readable_image_has_a_vector_of_unit_length(shared):
    vectors = rows(shared.index / "vectors")
    assert vectors.keys() == rows(shared.index / "images").keys() - {"bad.jpg"}
    assert vectors["copy.png"]["vector"] == vectors["across/000.png"]["vector"]
    assert np.linalg.norm([row["vector"] for row in vectors.values()], axis=1) == pytest.approx(1)


@pytest.mark.parametrize(("name", "count"), [("images", 32), ("vectors", 31)])
def test_a_table_is_marked_as_finished(shared, name, count):
    assert (shared.index / name / "_SUCCESS").exists()
    assert len(rows(shared.index / name)) == count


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
def test_other_channels_than_the_indexs_are_refused(shared, model, tmp_path):
    training = train(shared.archive, tmp_path / "run", index=shared.index, config="fast", expect=2)
    assert "the index's channels" in training.stderr
    predicting = cli("predict", model=model, index=shared.index, out=tmp_path, expect=2)
    assert "not those of" in predicting.stderr
    assert snapshot(shared.index) == shared.as_built


@pytest.fixture(scope="module")
def trained(shared, tmp_path_factory):
    """A run on the index, with six more labelled images from outside it."""
    folder = tmp_path_factory.mktemp("trained")
    more = {f"{path}.png": data for path, data in collection(2, seed=1).items()}
    fresh = write_folder(folder / "fresh", more)
    labels = folder / "more.csv"
    lines = "".join(f"{file},{file.parent.name}\n" for file in fresh.glob("*/*"))
    labels.write_text(f"path,label\n{lines}")
    run = folder / "run"
    with (
        opened_in(shared.archive) as opened,
        patch("spark_bovw.train.results.write_report"),
        patch("spark_bovw.train.near_copies._related", return_value=None),
    ):
        outcome = train(shared.archive, run, index=shared.index, labels=labels, config=None)
    return SimpleNamespace(run=run, opened=opened, stages=outcome.ran)


@pytest.mark.every_engine
def test_training_on_an_index_opens_only_what_it_lacks(shared, trained):
    assert trained.opened == {"more.tar"}  # for the labels that it may hold
    assert trained.stages == ["ingest", "encode", "kernels", "weights", "train", "evaluate"]
    found = metrics(trained.run)
    assert found["described"] == 6
    assert found["accuracy"] == 1
    assert list(found["weights"]) == ["fine", "coarse"]
    assert snapshot(shared.index) == shared.as_built


@pytest.mark.every_engine
def test_predicting_on_an_index_opens_no_image_and_equals_predicting_on_them(
    shared, trained, tmp_path
):
    with opened_in(shared.archive) as opened:
        cli("predict", model=trained.run, index=shared.index, out=tmp_path / "a")
    assert not opened
    originals = shutil.copytree(shared.archive, tmp_path / "originals")
    cli("predict", model=trained.run, images=originals, out=tmp_path / "b")
    assert verdicts(tmp_path / "a/predictions") == verdicts(tmp_path / "b/predictions")
    cli("predict", model=trained.run, images=shared.archive, out=tmp_path / "a")
    assert summary(tmp_path / "a")["scored"] == 0
    assert snapshot(shared.index) == shared.as_built


@pytest.mark.every_engine
def test_a_run_as_an_index_has_the_images_from_outside_too(shared, trained, tmp_path):
    cli("predict", model=trained.run, index=trained.run, out=tmp_path)
    assert summary(tmp_path)["labels"] == {"across": 13, "down": 12, "slant": 12}
    assert snapshot(shared.index) == shared.as_built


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
