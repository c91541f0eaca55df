import os
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from spark_bovw import Model
from tests.support import images
from tests.support.commands import cli, metrics, rows, snapshot, summary
from tests.support.images import collection, label_of, write_folder, write_tar
from tests.support.watching import opened_in

FORMS = {
    "folder": write_folder,
    "one.tar": write_tar,
    "one.tar.gz": write_tar,
    "one.zip": images.write_zip,
    "webdataset": images.write_webdataset,
    "plain.parquet": images.write_parquet,
    "hub.parquet": images.write_hugging_face,
    "manifest": images.write_manifest,
}


def predict(model, archive, out, *settings, expect=0):
    outcome = cli("predict", *settings, model=model, images=archive, out=out, expect=expect)
    return outcome.stderr if expect else rows(out / "predictions")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_predictions_and_labels(model, tmp_path, form):
    files = collection(seed=1)
    archive = FORMS[form](tmp_path / form, files)
    found = predict(model, archive, tmp_path / "out").values()
    plain = Model.load(model)
    expected = sorted(
        zip(plain.margins(files.values()).max(axis=1), map(label_of, files), strict=True)
    )
    by_score = sorted(found, key=lambda row: row["score"])
    scores, labels = zip(*expected, strict=True)
    assert [row["score"] for row in by_score] == pytest.approx(list(scores), abs=1e-6)
    assert [row["label"] for row in by_score] == list(labels)
    cli("evaluate", model=model, images=archive, out=tmp_path / "scores")
    assert metrics(tmp_path / "scores")["confusion_matrix"] == [[10, 0, 0], [0, 10, 0], [0, 0, 10]]


@pytest.fixture(scope="module")
def scored(model, files, tmp_path_factory):
    """Predictions for two images, an empty file and a note."""
    folder = tmp_path_factory.mktemp("scored")
    archive = folder / "in"
    out = folder / "out"
    write_tar(archive / "s.tar", {"猫 #1.png": files["down/000.png"], "bad.jpg": b""})
    write_folder(archive, {"a.png": files["slant/000.png"], "notes.txt": b"x"})
    found = predict(model, archive, out, "ingest.max_rejected_fraction=0.5")
    return SimpleNamespace(archive=archive, out=out, rows=found, summary=summary(out))


def test_a_readable_images_row_has_its_place_and_its_labels(scored):
    row = scored.rows["s.tar!猫 #1.png"]
    assert row["status"] == "ok"
    assert row["label"] == "down"
    assert row["reason"] is None
    assert row["location"] == f"{scored.archive}/s.tar!猫 #1.png"
    assert row["top_labels"][0] == "down"
    assert row["top_probabilities"][0] == row["probability"] > 0.5


def test_a_rejected_images_row_has_a_reason_and_no_label(scored):
    row = scored.rows["s.tar!bad.jpg"]
    assert row["status"] == "rejected"
    assert row["reason"] == "empty"
    assert row["label"] is None
    assert row["score"] is None


def test_every_row_names_the_model(scored, model):
    assert {row["model_id"] for row in scored.rows.values()} == {Model.load(model).model_id}


def test_a_finished_table_is_marked_and_summarised(scored):
    assert scored.summary["labels"] == {"down": 1, "slant": 1}
    assert scored.summary["reasons"] == {"empty": 1}
    assert (scored.out / "predictions/_SUCCESS").exists()


def test_by_default_so_many_rejections_are_refused(scored, model):
    assert "1 of 3 images were rejected" in predict(model, scored.archive, scored.out, expect=2)


def test_a_rerun_opens_only_what_is_new_and_rewrites_only_what_changed(
    model, files, tmp_path, monkeypatch
):
    monkeypatch.setattr("spark_bovw.engine.files.PART_ROWS", 48)
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 4)
    archive = write_folder(tmp_path / "in", collection(90))
    out = tmp_path / "out"
    write_tar(archive / "shard.tar", files)
    before = predict(model, archive, out)
    times = snapshot(out / "predictions")
    assert len(times) > 6
    new = {f"{path}.new": data for path, data in collection(1, seed=1).items()}
    write_folder(archive, new)
    (archive / "down/050.png").unlink()
    with opened_in(archive) as opened:
        after = predict(model, archive, out)
    assert opened == set(new)
    del before["down/050.png"]
    assert {name: row for name, row in after.items() if name not in new} == before
    assert [after[name]["label"] for name in new] == list(map(label_of, new))
    assert summary(out)["scored"] == 3
    assert summary(out)["dropped"] == 1
    changed = {name for name, _ in times.items() - snapshot(out / "predictions").items()}
    assert 1 <= len({name for name in changed if name.startswith("part-")}) <= 2


def test_limits_discard_no_row_and_do_not_defeat_keep_earlier(model, finished, files, tmp_path):
    archive = write_folder(tmp_path / "in", files)
    out = tmp_path / "out"
    small = "ingest.max_bytes=4000", "ingest.max_rejected_fraction=1"
    assert len(predict(model, archive, out, "ingest.limit=5")) == 5
    first = predict(model, archive, out, *small)
    large = {name for name, row in first.items() if row["reason"] == "oversized"}
    assert summary(out)["scored"] == 25
    assert len(first) == 30
    assert 0 < len(large) <= 12
    kept = predict(finished, archive, out, "ingest.limit=5", "predict.keep_earlier=true", *small)
    assert kept == first
    found = predict(finished, archive, out, "predict.keep_earlier=true")
    assert {name for name in found if found[name] != first[name]} == large
    assert summary(out)["reasons"] == {}
    limited = predict(finished, archive, out, "ingest.limit=5")
    assert len(limited) == 30
    assert summary(out)["dropped"] == 0
    assert 0 < summary(out)["scored"] <= 5


def test_a_damaged_ledger_or_table_is_repaired(model, archive, tmp_path):
    before = predict(model, archive, tmp_path)
    next(tmp_path.glob("predictions/part-*")).unlink()
    assert predict(model, archive, tmp_path) == before
    assert summary(tmp_path)["scored"] == 0
    next(tmp_path.glob("ledger/*.parquet")).write_bytes(b"cut short")
    assert predict(model, archive, tmp_path) == before
    assert summary(tmp_path)["scored"] == 30


@pytest.mark.every_engine
def test_a_rerun_follows_changes_and_removals(model, files, tmp_path):
    archive = write_folder(tmp_path / "in", files)
    out = tmp_path / "out"
    write_tar(archive / "s.tar", {"a.png": files["down/000.png"], "b.png": files["down/001.png"]})
    predict(model, archive, out)
    shutil.rmtree(archive / "across")
    (archive / "down/000.png").write_bytes(files["slant/000.png"])
    os.utime(write_tar(archive / "s.tar", {"a.png": files["slant/000.png"]}), (1, 1))
    found = predict(model, archive, out)
    assert len(found) == 21
    assert summary(out)["scored"] == 2
    assert summary(out)["dropped"] == 11
    assert found["down/000.png"]["label"] == found["s.tar!a.png"]["label"] == "slant"
    assert predict(model, archive, out) == found
    assert summary(out)["scored"] == 0


def test_a_failed_or_empty_listing_deletes_nothing(model, files, tmp_path):
    archive = write_folder(tmp_path / "in", files)
    out = tmp_path / "out"
    predict(model, archive, out)
    before = pq.read_table(out / "predictions")
    archive.rename(tmp_path / "away")
    assert "does not exist" in predict(model, archive, out, expect=2)
    write_folder(archive, {".DS_Store": b"x", "readme.txt": b"x"})
    assert "holds no images" in predict(model, archive, out, expect=2)
    assert pq.read_table(out / "predictions") == before
    assert (out / "predictions/_SUCCESS").exists()
    shutil.rmtree(archive)
    predict(model, (tmp_path / "away").rename(archive), out)
    assert summary(out)["scored"] == 0


def test_another_model_rescores_unless_told_to_keep(model, finished, files, tmp_path):
    archive = write_folder(tmp_path / "in", files)
    out = tmp_path / "out"
    predict(model, archive, out)
    write_folder(archive, {"new.png": files["down/000.png"]})
    first = Model.load(model).model_id
    second = Model.load(finished).model_id
    kept = predict(finished, archive, out, "predict.keep_earlier=true")
    assert kept.pop("new.png")["model_id"] == second
    assert {row["model_id"] for row in kept.values()} == {first}
    assert {row["model_id"] for row in predict(finished, archive, out).values()} == {second}
    assert "does not apply" in predict(model, archive, out, "image.longest_side=99", expect=2)


def test_evaluate_scores_the_test_side_and_counts_unknown_labels(model, tmp_path):
    files = collection(2, seed=1)
    tree = {"train/down/a.png": files["slant/000.png"], "test/down/b.png": files["down/000.png"]}
    write_folder(tmp_path / "in", tree | {"test/other/c.png": files["down/001.png"]})
    outcome = cli("evaluate", model=model, images=tmp_path / "in", out=tmp_path / "out")
    assert metrics(tmp_path / "out")["n_test"] == 2
    assert metrics(tmp_path / "out")["accuracy"] == 0.5
    assert "'other' counts as a class, all wrong (1)" in outcome.stderr


def test_evaluate_takes_validation_where_the_test_side_has_no_labels(model, tmp_path):
    files = collection(1, seed=1)
    places = ("train/down/a.png", "valid/down/b.png", "test/c.png")
    write_folder(tmp_path / "in", dict.fromkeys(places, files["down/000.png"]))
    cli("evaluate", model=model, images=tmp_path / "in", out=tmp_path / "out")
    assert list(rows(tmp_path / "out/test_predictions.parquet")) == ["valid/down/b.png"]
