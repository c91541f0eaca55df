"""`run --config auto`, and `image.symmetry`."""

import shlex

import numpy as np
import pytest
from PIL import Image, ImageDraw

from spark_bovw import Model
from spark_bovw.cli import main
from spark_bovw.config.candidates import candidate_settings
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.attribution import attribute
from spark_bovw.learning.encoding import describe
from tests.support.browser import opened
from tests.support.commands import cli, metrics, rows, train
from tests.support.images import encoded, write_folder
from tests.support.pictures import image_of

QUICK = (
    "image.enlarge_to=0",
    "auto.others=['fast']",
    "auto.symmetries=['none', 'all']",
    "extract.sample_size=5000",
)


def figure(kind, seed):
    """A few strokes that depend on the class, in noise, turned and mirrored at random."""
    random = np.random.default_rng(seed)
    image = Image.fromarray(random.integers(90, 130, (48, 48), np.uint8))
    corners = np.random.default_rng(kind).uniform(4, 44, (5, 2)) + random.normal(0, 1, (5, 2))
    ImageDraw.Draw(image).line(corners.ravel().tolist(), 255, 2)
    turn = random.integers(8)
    return encoded(image.transpose(turn) if turn < 7 else image)


@pytest.fixture(scope="module")
def figures():
    return {f"{kind}/{n}.png": figure(kind, (kind, n)) for kind in range(8) for n in range(10)}


@pytest.fixture(scope="module")
def images(figures, tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("figures"), figures)


@pytest.fixture(scope="module")
def run(images, tmp_path_factory):
    out = tmp_path_factory.mktemp("auto")
    train(images, out, *QUICK, config="auto")
    return out


@pytest.mark.every_engine
def test_it_finds_the_symmetry_from_the_training_images(run):
    found = metrics(run)
    assert found["chosen"]["symmetry"] == "all"
    assert found["chosen"]["sample_size"] == found["n_train"]
    assert len(found["chosen"]["tried"]) == 6
    assert found["accuracy"] == 1


def test_a_second_run_keeps_auto_and_does_nothing(images, run):
    chosen = metrics(run)["chosen"]
    again = cli("run", images=images, out=run)
    assert again.ran == []
    assert "choose:" not in again.stderr
    assert metrics(run)["chosen"] == chosen


def test_the_reports_options_give_the_same_model(images, run, tmp_path):
    with opened(run / "report.html") as page:
        assert page.locator("#chosen tr").count() == 7
        assert page.locator("#chosen tr.chosen").count() == 1
        options = shlex.split(page.inner_text("#chosen > code"))
    own = [f"--set={each}" for each in QUICK if not each.startswith("auto")]
    main(["run", f"--images={images}", f"--out={tmp_path}", *own, *options])
    assert metrics(tmp_path)["model_id"] == metrics(run)["model_id"]
    assert metrics(tmp_path)["chosen"] is None


def test_a_turned_image_gets_the_same_margins_and_its_regions_add_up(figures, run):
    model = Model.load(run)
    image = image_of(figures["3/0.png"])
    margins = model.margins([image, *(image.transpose(turn) for turn in range(7))])
    assert margins == pytest.approx(np.tile(margins[0], (8, 1)), abs=1e-5)
    predictor = model._predictor
    found = attribute(predictor, describe(predictor.codebooks.recipe, image), 3)
    assert found.shares.sum() + found.bias == pytest.approx(margins[0, 3], abs=5e-3)


def test_with_several_splits_no_test_image_is_used_and_too_few_give_the_default(images, tmp_path):
    said = train(images, tmp_path, *QUICK, "split.repeats=3", config="auto", command="ingest")
    assert "recipe" not in said.stderr
    said = train(images, tmp_path, *QUICK, "split.repeats=3", config="auto", command="extract")
    never_tested = sum(row["tests"] == 0 for row in rows(tmp_path / "inventory.parquet").values())
    assert f"recipe: default, since {never_tested} training images are too few" in said.stderr


def test_the_users_changes_reach_each_preset_that_has_the_setting():
    changes = {"channels.colour": False, "channels.texture.words": 7, "descriptors.fine.step": 9}
    asked = load_settings("auto", changes | {"seed": 4, "image.symmetry": "none"})
    assert asked.auto.symmetries == ("none",)
    accurate = candidate_settings(asked, "accurate", {})
    assert (accurate.seed, accurate.auto) == (4, None)
    assert accurate.channels["texture"].words == 7
    assert "colour" not in accurate.channels
    assert "fine" not in accurate.descriptors
    assert candidate_settings(asked, "surfaces", {}).descriptors["fine"].step == 9


def test_what_has_no_labels_to_choose_by_refuses_it(images, run, tmp_path):
    refusal = cli("index", images=images, out=tmp_path / "index", config="auto", expect=2)
    assert "an index needs a preset such as default" in refusal.stderr
    refusal = train(images, tmp_path / "run", config="auto", index=run, expect=2)
    assert "a run with --index needs a preset" in refusal.stderr
