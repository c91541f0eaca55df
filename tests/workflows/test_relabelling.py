import shutil
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from spark_bovw import Model
from tests.support.commands import cli, manifest, metrics, rows, train
from tests.support.images import collection, label_of, write_folder, write_tar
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
    counted = "labels: 3 relabelled, 1 newly labelled, 1 added, 1 unchanged, 1 missing"
    assert counted in outcome.stderr
    assert f"missing, such as {archive}/gone.png" in outcome.stderr
    new = {"loose.png": "down", f"{tmp_path}/outside/b.png": "slant"}
    changed = {
        "down/001.png": "across",
        "down/002.png": "slant",
        "s.tar!down/a.png": "slant",
        "gone.png": "down",
    }
    from_folders = {path: label_of(path) for path in files}
    assert inventory(tmp_path / "out", "label") == from_folders | changed | new
    assert [inventory(tmp_path / "out", "split")[name] for name in new] == ["train"] * 2


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(["a.png,"], "gives no image a label"), (["a.png,x"], "every image is missing")],
)
def test_a_table_that_does_nothing_is_refused(archive, tmp_path, lines, cause):
    labels = table(tmp_path / "a.csv", *lines)
    assert cause in train(archive, tmp_path / "out", labels=labels, expect=2).stderr


@pytest.fixture(scope="module")
def misfiled(files, tmp_path_factory):
    """A run on an archive with seven images in the wrong folder, and a table that corrects them."""
    folder = tmp_path_factory.mktemp("misfiled")
    renamed = {f"slant/00{n}.png": f"down/x{n}.png" for n in range(7)}
    content = {renamed.get(name, name): data for name, data in files.items()}
    archive = write_folder(folder / "photos", content)
    run = folder / "1"
    train(archive, run, "split.test_fraction=0.4")
    labels = table(folder / "review.csv", *(f"{file},slant" for file in archive.glob("down/x*")))
    return SimpleNamespace(archive=archive, run=run, labels=labels)


@pytest.fixture(scope="module")
def corrected(misfiled):
    """A second run with the corrections, on the first as its index, and what the first held."""
    run = misfiled.run.with_name("2")
    with (
        opened_in(misfiled.archive) as opened,
        patch("spark_bovw.train.results.write_report"),
        patch("spark_bovw.train.near_copies._related", return_value=None),
    ):
        outcome = train(
            misfiled.archive, run, index=misfiled.run, labels=misfiled.labels, config=None
        )
    cli("report", out=run)
    return SimpleNamespace(
        run=run,
        opened=opened,
        stdout=outcome.stdout,
        earlier_model_id=Model.load(misfiled.run).model_id,
        earlier_sides=inventory(misfiled.run, "split"),
        earlier_predictions=rows(misfiled.run / "test_predictions.parquet"),
    )


def test_a_corrected_run_opens_no_image_and_computes_no_kernel(corrected):
    assert not corrected.opened
    assert metrics(corrected.run)["described"] == 0
    assert manifest(corrected.run, "kernels")["pairs"] == 0


def test_a_corrected_run_counts_its_corrections_and_keeps_its_sides(corrected):
    assert metrics(corrected.run)["label_changes"]["relabelled"] == 7
    assert inventory(corrected.run, "split") == corrected.earlier_sides


def test_the_earlier_model_is_measured_against_the_corrected_labels(corrected):
    tested = corrected.earlier_predictions
    truth = inventory(corrected.run, "label")
    mistakes = sum(row["label"] != truth[name] for name, row in tested.items())
    assert mistakes > 0
    earlier = metrics(corrected.run)["earlier"]
    assert earlier["model_id"] == corrected.earlier_model_id
    assert earlier["n_test"] == len(tested)
    assert earlier["before"]["accuracy"] == pytest.approx(1 - mistakes / len(tested))
    assert earlier["after"]["accuracy"] == 1
    assert earlier["mended"] == mistakes
    assert earlier["broken"] == 0


def test_the_comparison_is_printed_and_in_the_report(corrected):
    assert corrected.stdout.count("95% interval") == 4
    assert "Against the earlier model" in (corrected.run / "report.html").read_text()


def test_a_run_that_gains_images_describes_only_those_and_keeps_its_sides(misfiled, corrected):
    new = {f"{name}.png": data for name, data in collection(2, seed=1).items()}
    archive = write_folder(misfiled.archive, new)
    outcome = train(archive, misfiled.run, "split.test_fraction=0.4", labels=misfiled.labels)
    found = metrics(misfiled.run)
    assert "dictionaries" not in outcome.ran
    assert found["described"] == 6
    assert inventory(misfiled.run, "split").items() > corrected.earlier_sides.items()
    assert found["earlier"]["n_test"] == found["n_test"]


def test_dictionaries_that_saw_a_test_image_are_learned_again(archive, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    assert "dictionaries" in train(archive, out, "split.test_fraction=0.5").ran
    assert metrics(out)["described"] == 30
    assert metrics(out)["earlier"] is None


def test_images_that_the_earlier_model_trained_on_are_not_compared(archive, finished, tmp_path):
    train(archive, tmp_path, "split.test_fraction=0.5", index=finished)
    assert metrics(tmp_path)["n_test"] == 15
    assert metrics(tmp_path)["earlier"]["n_test"] == 6
