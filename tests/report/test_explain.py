import numpy as np
import pytest
from PIL import Image

from spark_bovw.learning.attribution import attribute, heat_map
from spark_bovw.learning.encoding import describe
from spark_bovw.sklearn import BovwClassifier
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model
from tests.support.commands import TINY, TOOLBOX, cli
from tests.support.images import label_of, stripes, write_tar


def fitted(files, config, overrides):
    return BovwClassifier(config, overrides).fit(files.values(), list(map(label_of, files))).model_


@pytest.mark.parametrize(
    ("config", "scheme"), [(TINY, "one_vs_rest"), (TINY, "one_vs_one"), (TOOLBOX, "one_vs_rest")]
)
def test_the_regions_add_up_to_the_margin(files, config, scheme):
    predictor = fitted(
        files, config, {"classifier.scheme": scheme, "weights.method": "equal"}
    )._predictor
    described = describe(predictor.codebooks.recipe, files["slant/003.png"])
    for label, margin in enumerate(predictor.margins([described])[0]):
        found = attribute(predictor, described, label)
        assert heat_map(found, (90, 70)).sum() + found.bias == pytest.approx(margin, abs=5e-3)


def test_each_half_of_a_collage_speaks_for_its_own_class(model):
    predictor = load_model(Location.parse(model))
    collage = stripes(0, 1)
    collage.paste(stripes(np.pi / 3, 2).crop((28, 0, 56, 48)), (28, 0))
    described = describe(predictor.codebooks.recipe, collage)
    for label, signs in ((0, [1, -1]), (1, [-1, 1])):
        halves = np.hsplit(heat_map(attribute(predictor, described, label), (56, 48)), 2)
        assert [np.sign(half.sum()) for half in halves] == signs


def test_the_command_draws_an_image_from_inside_a_shard(model, files, tmp_path):
    options = {"model": model, "out": tmp_path / "why.png"}
    image = f"{write_tar(tmp_path / 's.tar', files)}!down/001.png"
    assert "down: probability" in cli("explain", image=image, hog=True, **options).stdout
    assert Image.open(tmp_path / "why.png").width > 3 * 480
    misspelt = cli("explain", image=image, label="dwn", expect=2, **options)
    assert "did you mean down" in misspelt.stderr
    assert "missing" in cli("explain", image=f"{image}x", expect=2, **options).stderr


def test_an_rbf_model_has_cells_but_no_regions(files, archive, tmp_path):
    fitted(files, TINY, {"channels.fine.kernel": "rbf"}).save(tmp_path)
    options = {"model": tmp_path, "image": archive / "down/000.png", "out": tmp_path / "why.png"}
    assert "not a sum over regions" in cli("explain", expect=2, **options).stderr
    assert "the regions" not in cli("explain", hog=True, **options).stdout
