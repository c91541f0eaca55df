import shutil
from unittest.mock import patch

import pytest

from spark_bovw import Model
from tests.support.commands import cli, manifest, metrics, rows, train
from tests.support.images import collection, write_folder, write_tar
from tests.support.watching import opened_in


def table(file, *lines):
    file.write_text("\n".join(["path,label", *lines]), "utf-8")
    return file


def inventory(out, column):
    return {name: row[column] for name, row in rows(out / "inventory.parquet").items()}


def test_later_tables_win_and_what_changed_is_counted(files, tmp_path):
    archive = write_folder(tmp_path / "photos", files | {"loose.png": files["down/000.png"] + b"!"})
    write_tar(archive / "s.tar", {"down/a.png": files["slant/000.png"] + b"!"})
    write_folder(tmp_path / "outside", {"b.png": files["slant/001.png"] + b"!"})
    (tmp_path / "link").symlink_to(archive)
    first = table(tmp_path / "a.csv", "down/001.png,slant", "down/002.png,slant", "loose.png,down")
    second = table(
        tmp_path / "b.csv",
        f"{tmp_path}/link/down/001.png,across",
        "photos/s.tar!down/a.png,slant",
        "photos/down/002.png,",
        "photos/down/003.png,down",
        "outside/b.png,slant",
        "photos/gone.png,down",
    )
    outcome = train(
        archive,
        tmp_path / "out",
        "split.train_on_new=true",
        labels=[first, second],
        command="ingest",
    )
    assert (
        "labels: 3 relabelled, 1 newly labelled, 1 added, 1 unchanged, 1 missing" in outcome.stderr
    )
    assert f"missing, such as {archive}/gone.png" in outcome.stderr
    new = {"loose.png": "down", f"{tmp_path}/outside/b.png": "slant"}
    changed = {
        "down/001.png": "across",
        "down/002.png": "slant",
        "s.tar!down/a.png": "slant",
        "gone.png": "down",
    }
    assert (
        inventory(tmp_path / "out", "label") == {p: p.split("/")[0] for p in files} | changed | new
    )
    assert [inventory(tmp_path / "out", "split")[name] for name in new] == ["train"] * 2


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(["a.png,"], "gives no image a label"), (["a.png,x"], "every image is missing")],
)
def test_a_table_that_does_nothing_is_refused(archive, tmp_path, lines, cause):
    labels = table(tmp_path / "a.csv", *lines)
    assert cause in train(archive, tmp_path / "out", labels=labels, expect=2).stderr


def test_a_corrected_run_opens_no_image_keeps_its_sides_and_meets_the_earlier(files, tmp_path):
    wrong = {
        name.replace("slant/00", "down/x") if name < "slant/007" else name: d
        for name, d in files.items()
    }
    archive = write_folder(tmp_path / "photos", wrong)
    first = tmp_path / "1"
    second = tmp_path / "2"
    train(archive, first, "split.test_fraction=0.4")
    labels = table(tmp_path / "review.csv", *(f"{file},slant" for file in archive.glob("down/x*")))
    with (
        opened_in(archive) as opened,
        patch("spark_bovw.train.results.write_report"),
        patch("spark_bovw.train.near_copies._related", return_value=None),
    ):
        outcome = train(archive, second, index=first, labels=labels, config=None)
    assert not opened
    cli("report", out=second)
    assert manifest(second, "kernels")["pairs"] == 0
    found = metrics(second)
    tested = rows(first / "test_predictions.parquet")
    assert found["described"] == 0
    assert found["label_changes"]["relabelled"] == 7
    assert inventory(second, "split") == inventory(first, "split")
    truth = inventory(second, "label")
    mistakes = sum(row["label"] != truth[name] for name, row in tested.items())
    earlier = found["earlier"]
    assert earlier["model_id"] == Model.load(first).model_id
    assert earlier["n_test"] == len(tested)
    assert earlier["before"]["accuracy"] == pytest.approx(1 - mistakes / len(tested))
    assert earlier["after"]["accuracy"] == 1
    assert earlier["mended"] == mistakes
    assert earlier["broken"] == 0
    assert mistakes > 0
    assert outcome.stdout.count("95% interval") == 4
    assert "Against the earlier model" in (second / "report.html").read_text()

    write_folder(archive, {f"{name}.png": data for name, data in collection(2, seed=1).items()})
    before = inventory(first, "split")
    assert "dictionaries" not in train(archive, first, "split.test_fraction=0.4", labels=labels).ran
    assert metrics(first)["described"] == 6
    assert inventory(first, "split").items() > before.items()
    assert metrics(first)["earlier"]["n_test"] == metrics(first)["n_test"]


def test_dictionaries_that_saw_a_test_image_are_learned_again(archive, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    assert "dictionaries" in train(archive, out, "split.test_fraction=0.5").ran
    assert metrics(out)["described"] == 30
    assert metrics(out)["earlier"] is None


def test_images_that_the_earlier_model_trained_on_are_not_compared(archive, finished, tmp_path):
    train(archive, tmp_path, "split.test_fraction=0.5", index=finished)
    assert metrics(tmp_path)["n_test"] == 15
    assert metrics(tmp_path)["earlier"]["n_test"] == 6
