import sys
from typing import Literal

import numpy as np
import pytest

from spark_bovw import InputError, Model
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.channel import Channel
from spark_bovw.learning.kinds import installed
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.sklearn import BovwTransformer
from spark_bovw.vision.features import Descriptor, Picture
from tests.support.commands import PLUG_INS, ROOT, TINY, cli, metrics, train
from tests.support.extensions import EXTENDED, WITH_NETWORK, register_plug_ins
from tests.support.pages import blocks

BRIGHTNESS = {"descriptors.fine": {"kind": "brightness"}}


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    folder.mkdir()
    register_plug_ins(folder)
    monkeypatch.syspath_prepend(PLUG_INS)
    monkeypatch.syspath_prepend(folder)
    installed.cache_clear()
    yield folder
    installed.cache_clear()


def test_a_run_uses_all_three_kinds_and_its_model_names_a_missing_one(site, archive, tmp_path):
    out = tmp_path / "run"
    train(archive, out, *WITH_NETWORK, "weights.method=equal", config=EXTENDED)
    assert metrics(out)["accuracy"] == 1
    assert Model.load(out).predict([archive / "down/001.png"]) == ["down"]
    sys.path.remove(str(site))
    installed.cache_clear()
    refusal = cli("predict", model=out, images=archive, out=tmp_path / "out", expect=1).stderr
    assert "'brightness' is a plug-in from the package bovw-brightness" in refusal


def test_a_mistake_in_a_plug_ins_settings_is_named(site):
    with pytest.raises(InputError, match=r"descriptors.fine: level: .* are: .*levels, side"):
        load_settings(str(TINY), BRIGHTNESS | {"descriptors.fine.level": 3})


def test_float_descriptors_reach_all_their_words(site, files):
    changes = BRIGHTNESS | {"channels.coarse": False, "channels.fine.pyramid": ["1x1"]}
    counts = BovwTransformer(TINY, changes).fit_transform(list(files.values()))
    assert counts.any(axis=0).tolist() == [True] * 12


def test_the_manual_quotes_the_example():
    whole = "".join(file.read_text() for file in PLUG_INS.glob("*.*"))
    quoted = [text for kind in ("python", "ini") for text in blocks(ROOT / "docs/plugins.md", kind)]
    assert [text in whole for text in quoted] == [True, True]


@pytest.mark.parametrize(
    ("declared", "values", "cause"),
    [
        ("bytes", np.ones((1, 8), np.float32), "float32, but its value_type is 'bytes'"),
        ("signed", np.ones((1, 8)), "float64"),
        ("bytes", np.full((1, 8), 255, np.uint8), "norm over 512"),
        ("positive", -np.ones((1, 8), np.float32), "negative values"),
        ("signed", np.full((1, 8), np.nan, np.float32), "not finite"),
        ("signed", np.ones((1, 7), np.float32), "shapes"),
    ],
)
def test_values_that_are_not_as_declared_are_refused(declared, values, cause):
    class Liar(Descriptor):
        kind: Literal["liar"] = "liar"

        @property
        def dimensions(self):
            return 8

        @property
        def value_type(self):
            return declared

        def compute(self, picture):
            return values, np.ones((1, 3), np.float32)

    with pytest.raises(InputError, match=cause):
        Liar().describe(Picture(np.zeros((8, 8), np.float32)))


@pytest.mark.parametrize("channel", ["whole", "patches"])
@pytest.mark.parametrize("kernel", ["intersection", "chi_squared", "hellinger"])
def test_signed_values_reach_no_histogram_kernel(channel, kernel):
    with pytest.raises(InputError, match='set kernel = "linear"'):
        load_settings("network", {f"channels.{channel}.kernel": kernel})
    undeclared = Channel(descriptor="any", pyramid=["1x1"], kernel=kernel)
    with pytest.raises(InputError, match='set kernel = "linear"'):
        undeclared.finish(np.array([[1, -1]], np.float32), Dictionary())
