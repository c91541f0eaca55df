"""Scenes are hard enough that swapped rows or a dropped channel would cost accuracy."""

import numpy as np
import pytest

from spark_bovw import Model
from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import cli, manifest, metrics, rows, train
from tests.support.images import label_of, write_folder

pytestmark = pytest.mark.slow

QUICK = ("split.train_per_class=20", "kernels.block_size=30", "extract.sample_size=20000")


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("scenes"), scenes)


@pytest.fixture(scope="module")
def exact(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("exact")
    train(folder, out, *QUICK, config="default")
    return out


def scores(out):
    tested = list(rows(out / "test_predictions.parquet").values())
    return [row["location"] for row in tested], [row["score"] for row in tested]


def test_a_run_is_accurate_and_equals_the_one_in_memory(exact, folder):
    assert metrics(exact)["mean_class_accuracy"] >= 0.85
    alone = manifest(exact, "evaluate")["comparison"]["alone"]
    assert min(alone.values()) > 0.4
    training = [
        name for name, row in rows(exact / "inventory.parquet").items() if row["split"] == "train"
    ]
    classifier = BovwClassifier(overrides={"extract.sample_size": 20000})
    twin = classifier.fit(
        [folder / name for name in training], list(map(label_of, training))
    ).model_
    assert twin.weights == pytest.approx(metrics(exact)["weights"], abs=1e-6)
    files, expected = scores(exact)
    assert twin.margins(files).max(axis=1) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_the_scalable_solver_finds_the_same_weights_from_its_sample_of_pairs(
    exact, folder, tmp_path, monkeypatch
):
    outcome = train(
        folder, tmp_path, "classifier={solver='scalable',max_rounds=4}", index=exact, config=None
    )
    assert "warning: the scalable solver stopped at classifier.max_rounds = 4" in outcome.stderr
    assert metrics(tmp_path)["weights"] == pytest.approx(metrics(exact)["weights"], abs=1e-6)
    monkeypatch.setattr("spark_bovw.train.kernels.SAMPLE_IMAGES", 50)
    train(
        folder, tmp_path, "classifier.solver=scalable", "split.repeats=2", index=exact, config=None
    )
    assert metrics(tmp_path)["mean_class_accuracy"] >= 0.85
    files, expected = scores(tmp_path)
    assert Model.load(tmp_path).margins(files).max(axis=1) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("words", [200, 900], ids=["short", "folded"])
def test_an_images_nearest_vector_is_of_its_class(folder, tmp_path, words):
    settings = [f"channels.{name}.words={words}" for name in ("fine", "coarse")]
    cli("index", *settings, QUICK[-1], images=folder, out=tmp_path, config="fast")
    found = rows(tmp_path / "vectors")
    vectors = np.array([row["vector"] for row in found.values()])
    labels = np.array(list(map(label_of, found)))
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(axis=1)
    assert np.mean(labels[nearest] == labels) >= 0.7
