import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from spark_bovw.config.loading import load_settings
from spark_bovw.learning.encoding import describe
from spark_bovw.networks.dinov2 import _regridded
from spark_bovw.networks.preparation import with_weights
from spark_bovw.vision.network import Network
from tests.support.commands import ROOT
from tests.support.extensions import DINOV2, TINY_DINOV2, as_dino, convolution, write_convolution
from tests.support.images import stripes


def recipe(settings, more=None):
    return with_weights(load_settings("network", as_dino(**settings) | (more or {}))).recipe


def cosines(name, settings):
    stored = np.load(DINOV2 / f"{name}.npz")
    described = describe(recipe(settings), Image.fromarray(stored["pixels"]))
    ours = np.vstack([described["dino"].values, described["dino.patches"].values])
    theirs = stored["tokens"].astype(float)
    return (ours * theirs).sum(axis=1) / np.linalg.norm(theirs, axis=1)


@pytest.mark.parametrize(("precision", "least"), [("float32", 0.99999), ("int8", 0.995)])
def test_tokens_agree_with_the_transformers_library(precision, least):
    assert cosines("tiny", TINY_DINOV2 | {"precision": precision}).min() > least


@pytest.mark.slow
def test_so_do_those_of_the_published_weights():
    settings = {"source": str(ROOT / "build/dinov2-small"), "size": [112, 84]}
    assert cosines("small", settings | {"precision": "float32"}).min() > 0.9999
    assert cosines("small", settings).mean() > 0.97


def test_a_users_network_gets_the_stated_input_and_gives_its_grid_in_place(tmp_path):
    filters = write_convolution(tmp_path / "a.onnx")
    mean = [0.1, 0.2, 0.3]
    deviation = [1, 2, 4]
    image = stripes(1, 0, (32, 24), colour=True)
    settings = convolution(tmp_path / "a.onnx", mean=mean, deviation=deviation)
    described = describe(recipe(settings, {"image.padding": 3}), image)
    windows = sliding_window_view((np.asarray(image) / 255 - mean) / deviation, (8, 8), (0, 1))
    grid = np.maximum(np.einsum("yxcij,fcij->yxf", windows[::4, ::4], filters), 0).reshape(35, 20)
    for name, rows in (("dino.patches", grid), ("dino", grid.mean(axis=0, keepdims=True))):
        units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        assert described[name].values == pytest.approx(units, abs=1e-4)
    centres = [((x + 0.5) / 7, (y + 0.5) / 5) for y in range(5) for x in range(7)]
    assert described["dino.patches"].frames[:, :2] == pytest.approx(np.array(centres))


@pytest.mark.parametrize("size", [(1, 1), (300, 9), (9, 300), (90, 70)])
def test_grey_is_three_equal_planes_at_any_size(size):
    tiny = recipe(TINY_DINOV2)
    image = stripes(0, 0, size)
    grey, colour = (describe(tiny, each)["dino"].values for each in (image, image.convert("RGB")))
    assert grey == pytest.approx(colour, abs=0.02)


def test_one_pass_serves_all_channels(monkeypatch):
    tiny = recipe(TINY_DINOV2)
    passes = []
    run = Network._run

    def counted_run(*arguments):
        passes.append(arguments)
        return run(*arguments)

    monkeypatch.setattr(Network, "_run", counted_run)
    assert len(describe(tiny, stripes(0, 0))) == 2
    assert len(passes) == 1


def test_antialias_smooths_the_positions_as_they_shrink():
    slow = np.linspace(0, 1, 37)
    quick = np.arange(37) % 2
    positions = np.tile(np.column_stack([slow, quick]), (37, 1))
    plain, smooth = (_regridded(positions, 1, 8, antialias) for antialias in (False, True))
    assert smooth[:, 0] == pytest.approx(plain[:, 0], abs=0.02)
    assert smooth[:, 1].std() < 0.02 < 0.2 < plain[:, 1].std()
