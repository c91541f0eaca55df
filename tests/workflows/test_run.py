import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from spark_bovw import Model
from spark_bovw.storage.location import FORMAT
from tests.support.commands import STAGES, TOOLBOX, cli, manifest, metrics, rows, train, verdicts
from tests.support.images import collection, encoded, stripes, write_folder, write_tar
from tests.support.watching import opened_in


def test_a_run_leaves_what_users_rely_on(finished):
    found = metrics(finished)
    assert found["accuracy"] == found["mean_class_accuracy"] == 1
    assert found["n_train"] == 24
    assert found["n_test"] == 6
    assert found["images"] == {"listed": 30, "accepted": 30, "rejected": 0, "ignored": 0}
    assert sum(found["weights"].values()) == pytest.approx(1)
    assert Model.load(finished / "model").weights == found["weights"]
    assert (finished / "report.html").stat().st_size > 10_000
    assert {manifest(finished, stage)["format"] for stage in STAGES} == {FORMAT}


def test_a_second_run_touches_nothing_and_starts_no_task(archive, finished, monkeypatch):
    monkeypatch.delattr("spark_bovw.engine.table.Table.apply")
    before = {file: file.stat().st_mtime_ns for file in finished.rglob("*")}
    assert train(archive, finished).stdout.count("skipped") == len(STAGES)
    assert before == {file: file.stat().st_mtime_ns for file in finished.rglob("*")}


def test_a_changed_setting_redoes_only_what_follows(archive, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    assert train(archive, out, "classifier.c=3").ran == ["train", "evaluate"]
    assert metrics(out)["c"] == 3
    assert metrics(out)["model_id"] == Model.load(out).model_id != Model.load(finished).model_id
    assert metrics(out)["described"] == 0
    assert metrics(out)["earlier"]["n_test"] == 6
    assert len(list((out / "stages/train").iterdir())) == 1
    assert train(archive, out, "channels.fine.kernel=chi_squared").ran == list(STAGES[4:])


def test_a_damaged_stage_is_redone(archive, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    next(out.glob("stages/kernels/*/blocks/*")).write_bytes(b"cut short")
    for file in out.glob("stages/index/_index/encodings/*/*.parquet"):
        file.write_bytes(b"cut short")
    shutil.rmtree(out / "model")
    assert train(archive, out).ran == ["encode", "kernels"]
    assert Model.load(out).model_id == Model.load(finished).model_id


def test_stages_alone_on_other_partitions_and_blocks_give_the_same_model(
    archive, finished, tmp_path
):
    settings = ("spark.partitions=3", "kernels.block_size=7")
    assert "Run `spark-bovw ingest`" in train(archive, tmp_path, command="encode", expect=2).stderr
    for stage in STAGES:
        assert train(archive, tmp_path, *settings, command=stage).ran == [stage]
    assert manifest(tmp_path, "kernels")["blocks"] == 10
    assert rows(tmp_path / "inventory.parquet") == rows(finished / "inventory.parquet")
    assert verdicts(tmp_path / "test_predictions.parquet") == verdicts(
        finished / "test_predictions.parquet"
    )
    assert Model.load(tmp_path).model_id == Model.load(finished).model_id
    stale = train(archive, tmp_path, "channels.fine.words=5", command="train", expect=2)
    assert "extract, which is stale" in stale.stderr


def test_encode_reads_stored_descriptors_when_all_are_kept(archive, finished, tmp_path):
    copy = shutil.copytree(archive, tmp_path / "images")
    out = tmp_path / "out"
    for stage in STAGES[:2]:
        train(copy, out, "extract.keep=all", command=stage)
    with opened_in(copy) as opened:
        for stage in STAGES[2:-1]:
            train(copy, out, "extract.keep=all", command=stage)
    assert not opened
    assert Model.load(out).model_id == Model.load(finished).model_id


@pytest.mark.parametrize(
    "solver", ["exact", pytest.param("scalable", marks=pytest.mark.every_engine)]
)
def test_no_test_image_influences_the_model(files, tmp_path, solver):
    settings = (
        f"classifier={{solver='{solver}',c=[1,10],max_rounds=4}}",
        "channels.fine.tf_idf=true",
    )
    sides = {
        f"{'test' if n % 5 == 0 else 'train'}/{name}": files[name] for n, name in enumerate(files)
    }
    copy = write_folder(tmp_path / "images", sides)
    train(copy, tmp_path / "out", *settings)
    before = metrics(tmp_path / "out")
    for number, name in enumerate(rows(tmp_path / "out/test_predictions.parquet")):
        (copy / name).write_bytes(encoded(stripes(0, number, (200, 150))))
    assert train(copy, tmp_path / "again", *settings, "spark.partitions=1").ran == list(STAGES)
    assert metrics(tmp_path / "again")["model_id"] == before["model_id"]
    assert metrics(tmp_path / "again")["accuracy"] < before["accuracy"]


@pytest.mark.every_engine
def test_two_classes_untidy_files_and_repeats(tmp_path):
    files = collection(8, ("007", "NA"))
    odd = {
        "007/flat.png": encoded(Image.new("L", (40, 40))),
        "NA/dot.png": encoded(Image.new("L", (1, 1))),
    }
    odd |= {"NA/bad.jpg": b"", "NA/.DS_Store": b"x", "loose.png": files["NA/000.png"]}
    archive = write_folder(tmp_path / "images", files | odd | {"NA/copy.png": files["007/000.png"]})
    outcome = train(
        archive, archive / "out", "split.repeats=3", "split.train_per_class=5", config="paper"
    )
    found = metrics(archive / "out")
    assert found["classes"] == ["007", "NA"]
    assert found["images"] == {"listed": 22, "accepted": 20, "rejected": 1, "ignored": 1}
    assert found["unlabelled"] == 1
    assert found["n_train"] == 10
    assert len(found["repeats"]) == 3
    assert found["accuracy"] > 0.6
    assert "duplicates under two labels: 1, such as 007/000.png = NA/copy.png" in outcome.stderr
    assert "core-hours" in outcome.stderr
    margins = Model.load(archive / "out").margins([odd["007/flat.png"], odd["NA/dot.png"]])
    assert np.isfinite(margins).all()


def test_a_limit_with_no_test_images(archive, tmp_path):
    train(archive, tmp_path, "ingest.limit=12", "split.test_fraction=0", "weights.method=equal")
    found = metrics(tmp_path)
    assert found["n_train"] == 12
    assert found["n_test"] == 0
    assert found["accuracy"] is None
    assert found["weights"] == {"fine": 0.5, "coarse": 0.5}
    assert "100.00%" in cli("evaluate", model=tmp_path, images=archive).stdout


@pytest.mark.parametrize("solver", ["exact", "scalable"])
def test_the_whole_toolbox_passes_through_every_stage(files, tmp_path, solver):
    flat = {"down/flat.png": encoded(Image.new("L", (40, 40)))}
    archive = write_folder(tmp_path / "images", files | flat)
    train(
        archive,
        tmp_path / "out",
        f"classifier.solver={solver}",
        "classifier.max_rounds=6",
        config=TOOLBOX,
    )
    assert metrics(tmp_path / "out")["accuracy"] > 0.8
    tested = list(rows(tmp_path / "out/test_predictions.parquet").values())
    margins = Model.load(tmp_path / "out").margins([row["location"] for row in tested])
    assert margins.max(axis=1) == pytest.approx([row["score"] for row in tested], abs=1e-4)


@pytest.mark.slow
def test_a_thousand_classes_on_the_scalable_solver(tmp_path):
    random = np.random.default_rng(0)
    files = {}
    for label, pattern in enumerate(random.integers(20, 236, (1000, 16, 16))):
        for copy in range(3):
            noisy = (pattern + random.integers(-6, 7, pattern.shape)).astype(np.uint8)
            files[f"{label}/{copy}.png"] = encoded(Image.fromarray(noisy))
    (tmp_path / "s.toml").write_text(
        'descriptors.d = { kind = "hog", window = [16, 16], cell_size = 4, block_stride = 2 }\n'
        'channels.c = { descriptor = "d", encoder = "direct", pyramid = ["1x1"] }\n'
        "classifier = { exact_limit = 1999, max_rounds = 9 }\nweights.triplets = 1000"
    )
    outcome = train(
        write_tar(tmp_path / "all.tar", files), tmp_path / "out", config=tmp_path / "s.toml"
    )
    assert "solver: scalable, for 2,000 training images" in outcome.stderr
    assert metrics(tmp_path / "out")["accuracy"] > 0.95
    assert 1000 < manifest(tmp_path / "out", "kernels")["pairs"] <= 2000
    assert (tmp_path / "out/report.html").stat().st_size < 1_500_000


def test_the_saved_model_predicts_the_same_with_no_spark_or_java(finished):
    tested = list(rows(finished / "test_predictions.parquet").values())
    script = """
import sys
sys.modules["pyspark"] = None
from spark_bovw import Model
print(*Model.load(sys.argv[1]).predict(sys.argv[2:]))
"""
    command = [
        sys.executable,
        "-c",
        script,
        finished / "model",
        *(row["location"] for row in tested),
    ]
    output = subprocess.check_output(command, env={"PATH": ""}, text=True)
    assert output.split() == [row["label"] for row in tested]
