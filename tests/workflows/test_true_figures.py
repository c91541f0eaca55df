"""No figure counts an image that the model trained on, or a near copy of one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spark_bovw import Model
from tests.support.commands import cli, metrics, rows, train
from tests.support.images import collection, encoded, label_of, number_of, write_folder
from tests.support.pictures import image_of, jpeg, part, photos

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def unseen():
    return {path.replace("/", "/new-"): data for path, data in collection(4, seed=7).items()}


@pytest.mark.every_engine
def test_evaluate_leaves_out_the_training_images_under_any_name(finished, files, tmp_path):
    renamed = {path.replace(".png", "-copy.png"): data for path, data in files.items()}
    holdout = write_folder(tmp_path / "holdout", renamed)
    Model.load(finished).save(tmp_path / "bare")
    cli("decide", "decision.max_error=0.3", model=tmp_path / "bare", out=tmp_path / "ruled")
    outcome = cli("evaluate", model=tmp_path / "ruled", images=holdout, out=tmp_path / "out")
    trained = metrics(finished)
    found = metrics(tmp_path / "out")
    assert found["seen_in_training"] == trained["n_train"]
    assert found["n_test"] == trained["n_test"]
    assert len(rows(tmp_path / "out/test_predictions.parquet")) == trained["n_test"]
    assert "seen in training" in outcome.stdout


def test_a_model_holds_no_hash_of_its_training_images(finished):
    stored = b"".join(file.read_bytes() for file in (finished / "model").iterdir())
    for row in rows(finished / "inventory.parquet").values():
        assert row["hash"][:12].encode() not in stored
        assert bytes.fromhex(row["hash"][:12]) not in stored


def test_only_training_images_measure_nothing(model, archive, tmp_path):
    assert "trained on all 30" in cli("evaluate", model=model, images=archive, expect=2).stderr
    cli("publish", model=model, to=tmp_path, holdout=archive, expect=2)
    assert not (tmp_path / "published.json").exists()


def test_an_earlier_releases_run_knows_its_training_images(tmp_path):
    run = FIXTURES / "format-3/whole-run"
    images = FIXTURES / "format-3/images"
    splits = [row["split"] for row in rows(run / "inventory.parquet").values()]
    cli("evaluate", model=run, images=images, out=tmp_path / "of-run")
    assert metrics(tmp_path / "of-run")["seen_in_training"] == splits.count("train")
    shutil.copytree(run / "model", tmp_path / "bare")
    cli("evaluate", model=tmp_path / "bare", images=images, out=tmp_path / "of-model")
    assert 0.8 * splits.count("train") <= metrics(tmp_path / "of-model")["seen_in_training"]
    assert metrics(tmp_path / "of-model")["n_test"] >= splits.count("test")


def test_a_model_that_memorised_the_holdout_keeps_no_honest_one_out(model, unseen, tmp_path):
    """Only the leaky model can know the wrong labels, which it was taught."""
    mislabelled = {f"down/{n}.png": data for n, data in enumerate(collection(3, seed=8).values())}
    taught = write_folder(tmp_path / "taught", collection(seed=9) | mislabelled)
    train(taught, tmp_path / "leaky", "split.test_fraction=0", "classifier.c=1e4")
    cli("publish", model=tmp_path / "leaky", to=tmp_path / "live")
    holdout = write_folder(tmp_path / "holdout", unseen | mislabelled)
    outcome = cli("publish", model=model, to=tmp_path / "live", holdout=holdout)
    assert f"on {len(unseen)} images, on which the candidate has 1.0000" in outcome.stderr


def test_a_gate_with_nothing_to_compare_needs_a_floor(model, unseen, tmp_path):
    holdout = write_folder(tmp_path / "holdout", unseen)
    train(holdout, tmp_path / "leaky", "split.test_fraction=0")
    cli("publish", model=tmp_path / "leaky", to=tmp_path / "live")
    gate = {"model": model, "to": tmp_path / "live", "holdout": holdout}
    assert "cannot be compared" in cli("publish", expect=2, **gate).stderr
    cli("publish", floor=0.5, **gate)


def view(photo, seed):
    """Another shot of a photo: a little turned and cropped."""
    random = np.random.default_rng(seed)
    image = image_of(photo)
    x, y = random.uniform(0, 0.08, 2) * image.size
    box = (x, y, x + 0.92 * image.width, y + 0.92 * image.height)
    return jpeg(image.rotate(random.uniform(-4, 4), Image.BICUBIC).resize(image.size, box=box))


def arbitrary_classes(views):
    """Each photo has so many views, and a class that has nothing to do with it."""
    return {
        f"{'ab'[n % 2]}/{n}-{k}.jpg": view(photo, (n, k))
        for n, (photo, count) in enumerate(zip(photos(), views, strict=False))
        for k in range(count)
    }


def leaked(out):
    """The test images of which another view is a training image."""
    inventory = rows(out / "inventory.parquet")
    trained = {name.split("-")[0] for name, row in inventory.items() if row["split"] == "train"}
    tests = (name for name, row in inventory.items() if row["split"] == "test")
    return {name for name in tests if name.split("-")[0] in trained}


@pytest.fixture(scope="module")
def partly_copied(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("views"), arbitrary_classes([3] * 8 + [1] * 22))


@pytest.mark.every_engine
def test_near_copies_do_not_count_in_a_split_that_we_drew(partly_copied, tmp_path):
    train(partly_copied, tmp_path, "split.test_fraction=0.4")
    tested = rows(tmp_path / "test_predictions.parquet")
    found = metrics(tmp_path)
    assert {name for name, row in tested.items() if row["has_near_copy"]} == leaked(tmp_path)
    fair = [
        row["label"] == row["true_label"] for row in tested.values() if not row["has_near_copy"]
    ]
    assert found["n_test"] == len(fair)
    assert found["accuracy"] == np.mean(fair)
    assert found["near_copies"]["count"] == len(leaked(tmp_path)) > 0
    assert found["near_copies"]["with"]["n_test"] == len(tested)


def test_the_users_protocol_gives_both_figures(partly_copied, tmp_path):
    outcome = train(partly_copied, tmp_path, "split.train_per_class=12", "split.repeats=2")
    found = metrics(tmp_path)
    tested = rows(tmp_path / "test_predictions.parquet")
    assert found["n_test"] == len(tested)
    assert found["near_copies"]["with"]["accuracy"] == found["accuracy"]
    assert found["near_copies"]["without"]["n_test"] == len(tested) - len(leaked(tmp_path))
    assert "without near copies" in outcome.stdout


def test_an_exact_copy_across_a_given_split_is_a_near_copy(files, unseen, tmp_path):
    split = {f"train/{path}": data for path, data in files.items()}
    split |= {f"test/{path}": data for path, data in unseen.items()}
    split["test/down/leak.png"] = files["down/000.png"]
    train(write_folder(tmp_path / "photos", split), tmp_path / "out")
    assert rows(tmp_path / "out/test_predictions.parquet")["test/down/leak.png"]["has_near_copy"]
    assert metrics(tmp_path / "out")["n_test"] == len(unseen) + 1


def test_there_is_no_accuracy_where_all_test_images_are_copies(tmp_path):
    archive = write_folder(tmp_path / "photos", arbitrary_classes([4] * 10))
    outcome = train(archive, tmp_path / "out")
    assert metrics(tmp_path / "out")["accuracy"] is None
    assert "the accuracy cannot be measured" in outcome.stderr
    assert "has a near copy in training" in (tmp_path / "out/report.html").read_text()


def test_parts_under_a_fixed_camera_are_no_copies(tmp_path):
    parts = {
        f"{name}/{n}.png": encoded(part((n, name == "cracked"), name == "cracked"))
        for name in ("cracked", "good")
        for n in range(10)
    }
    train(write_folder(tmp_path / "parts", parts), tmp_path / "out")
    assert metrics(tmp_path / "out")["near_copies"] is None


def test_a_manifests_unchecked_predictions_are_never_test_images(archive, files, tmp_path):
    guessed = {path for path in files if number_of(path) < 6}
    lines = [f"{archive}/{p},{label_of(p)},{label_of(p) if p in guessed else ''}" for p in files]
    (tmp_path / "all.csv").write_text("\n".join(["path,label,exported_label", *lines]))
    train(tmp_path / "all.csv", tmp_path / "out", "split.test_fraction=0.5")
    tested = rows(tmp_path / "out/test_predictions.parquet")
    assert len(tested) == 6
    assert not tested.keys() & {f"{archive}/{path}" for path in guessed}
