"""No command removes, replaces or hides a file that it did not write."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_bovw import InputError, Model
from tests.support.commands import TINY, cli, metrics, snapshot, train
from tests.support.images import write_folder

JSON = b'{"format": "layers-model", "accuracy": 1}'
THEIRS = {
    "run": [
        "stages/train/mine.txt",
        "stages",
        "report.html",
        "metrics.json",
        "model/weights.pt",
        "model/model.json",
        "run.json",
        "inventory.parquet",
        "test_predictions.parquet/a",
        "kernel_sample.npz",
    ],
    "index": ["images/a.png", "vectors/part-0.parquet", "summary.json", "_index/a"],
    "predict": [
        "ledger/2024.png",
        "ledger/all.parquet",
        "predictions/part-0.parquet",
        "summary.json",
    ],
    "evaluate": ["metrics.json", "test_predictions.parquet"],
    "publish": ["published.json", "models/mine/model.json"],
    "demo": ["digits/notes.txt", "report.html"],
}


@pytest.mark.parametrize(
    ("command", "name"), [(c, n) for c, names in THEIRS.items() for n in names]
)
def test_a_first_write_is_refused_where_our_names_are_taken(
    command, name, archive, model, tmp_path
):
    write_folder(tmp_path, {name: JSON})
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"image_id": ["mine"]}), tmp_path / name)
    options = {
        "run": {"images": archive, "out": tmp_path},
        "index": {"images": archive, "out": tmp_path},
        "predict": {"images": archive, "out": tmp_path, "model": model},
        "evaluate": {"images": archive, "out": tmp_path, "model": model},
        "publish": {"model": model, "to": tmp_path},
        "demo": {"out": tmp_path},
    }
    before = snapshot(tmp_path)
    refusal = cli(command, expect=2, **options[command])
    assert f"{tmp_path / name.split('/')[0]} was not written by" in refusal.stderr
    assert snapshot(tmp_path) == before


def test_a_model_is_not_saved_over_someone_elses(model, tmp_path):
    with pytest.raises(InputError, match="was not written by"):
        Model.load(model).save(write_folder(tmp_path, {"model.json": JSON}))
    assert list(snapshot(tmp_path)) == ["model.json"]


def test_a_file_that_took_the_place_of_ours_is_kept(archive, finished, tmp_path):
    out = write_folder(shutil.copytree(finished, tmp_path / "out"), {"report.html": b"my notes"})
    assert "was not written by" in train(archive, out, expect=2).stderr
    assert "was not written by" in cli("report", out=out, expect=2).stderr
    refusal = cli("evaluate", model=out, images=archive, out=out, expect=2)
    assert "earlier run output" in refusal.stderr


def test_what_users_add_to_our_folders_stays(archive, finished, tmp_path):
    added = dict.fromkeys(
        ("stages/train/mine/a", "stages/b", "model/c", "stages/index/_index/d"), b"x"
    )
    out = write_folder(shutil.copytree(finished, tmp_path / "out"), added)
    train(archive, out, "classifier.c=2")
    assert added.keys() <= snapshot(out).keys()


def test_an_output_never_covers_an_input_even_through_a_link(files, model, tmp_path):
    scans = write_folder(tmp_path / "scans/ledger", files).parent
    link = tmp_path / "link"
    link.symlink_to(scans)
    before = snapshot(scans)
    image = "ledger/down/000.png"
    for out in (scans, link):
        refusal = cli("predict", model=model, images=scans / "ledger", out=out, expect=2)
        assert "is an input" in refusal.stderr
        assert "must differ" in train(scans, out, expect=2).stderr
        refusal = cli("explain", model=model, image=scans / image, out=out / image, expect=2)
        assert "would alter the input" in refusal.stderr
    assert snapshot(scans) == before


def test_an_output_in_a_class_folder_hides_none_of_its_images(files, tmp_path):
    archive = write_folder(tmp_path / "images", files)
    (tmp_path / "link").symlink_to(archive / "down")
    train(archive, tmp_path / "link")
    assert metrics(archive / "down")["images"] == {
        "listed": 30,
        "accepted": 30,
        "rejected": 0,
        "ignored": 0,
    }
    assert train(archive, archive / "down").ran == []
    cli("predict", model=archive / "down", images=archive, out=archive / "down", config=TINY)
    table = archive / "down/predictions"
    assert pq.read_table(table).num_rows == 30
    assert "would alter" in cli("export", predictions=table, out=table / "a.csv", expect=2).stderr
