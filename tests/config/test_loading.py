import pytest

from spark_bovw.config.loading import PRESETS, load_settings, parse_assignments
from spark_bovw.config.settings import as_toml
from spark_bovw.errors import InputError
from tests.support.commands import TOOLBOX

FILE = 'extends = "paper"\nseed = 3\n\n[split]\nrepeats = 2\n'


def load(*assignments, config="paper"):
    return load_settings(str(config), parse_assignments(assignments))


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE, FILE.replace("\n", "\r\n")])
def test_a_file_extends_a_preset_however_it_was_saved(tmp_path, text):
    (tmp_path / "s.toml").write_bytes(text.encode())
    assert load(config=tmp_path / "s.toml") == load("seed=3", "split.repeats=2") != load()


@pytest.mark.parametrize("config", [*PRESETS, TOOLBOX])
def test_resolved_settings_load_again(tmp_path, config):
    (tmp_path / "s.toml").write_text(as_toml(load(config=config)))
    assert load(config=tmp_path / "s.toml").plain() == load(config=config).plain()


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_hold_no_settings_of_a_data_set(preset):
    assert not {"split", "ingest", "seed"} & load(config=preset).model_fields_set


def test_the_default_preset_keeps_to_800_hard_words():
    channels = load(config="default").channels.values()
    assert sum(channel.words for channel in channels) <= 800
    assert {channel.encoder.kind for channel in channels} == {"hard"}


def test_false_removes_a_channel():
    assert list(load("channels.words100=false").channels) == ["words50", "words150"]


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("split.repeat=3", "unknown setting split.repeat; the nearest valid one is split.repeats"),
        ("repeats=3", "the nearest valid one is split.repeats"),
        ("clasifier.c=1", "the nearest valid one is classifier.c"),
        ("descriptors.sift.stepp=1", "the nearest valid one is descriptors.sift.step"),
        ("classifier.solver=exakt", "classifier.solver cannot be 'exakt'.*did you mean exact"),
        ("split.test_fraction=20", "split.test_fraction cannot be 20"),
        ("classifier.c=nan", "classifier.c cannot be nan"),
        ("seed", "takes KEY=VALUE"),
        ("split.train_per_class=5 split.test_fraction=0.5", "not both"),
        ("channels.words50.descriptor=x", "no descriptor named 'x'"),
        ("channels.words50.encoder=fisher", "negative values"),
        ("channels.words50.whiten=true", "whiten needs pca"),
        ("channels.words50.pca=129", "exceeds the descriptor's 128"),
        ('descriptors.sift={kind="hog",window=[64,64]}', "whole-window descriptor needs"),
        ("channels.words50.kernel=rbf classifier.solver=scalable", "channels.words50 uses rbf"),
        ('channels.words50={words=999,encoder="vlad",kernel="linear"}', "the limit is 1,000,000"),
    ],
)
def test_mistakes_are_named(assignments, message):
    with pytest.raises(InputError, match=message):
        load(*assignments.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"seed = ", "not valid TOML"), (b"# \xe9", "not UTF-8"), (b'extends = "s.toml"', "itself")],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "s.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(config=tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("image.size=[100000, 100000]", "image.size cannot be 100000"),
        ("descriptors.sift.step=1000000000000", "step cannot be"),
        ("descriptors.sift.bin_sizes=[true]", "bin_sizes cannot be true"),
        ("classifier.c=true", "c cannot be true"),
        (f"ingest.max_pixels={10**30}", "max_pixels is too large"),
        ("seed=" + "[" * 5000, "nested too deeply"),
        ("a." * 5000 + "b=1", "nested too deeply"),
        ("image.range=[9, 1]", "lower value first"),
        ("ingest.layout={class}", "may be written in braces"),
        ("ingest.name_encoding=klingon", "not a known code page"),
    ],
    ids=lambda text: text[:30],
)
def test_absurd_values_are_refused(assignment, cause):
    with pytest.raises(InputError, match=cause):
        load_settings("paper", parse_assignments([assignment]))


@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "[" + "a." * 5000 + "b]"], ids=len)
def test_a_deeply_nested_file_is_refused(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match="nested too deeply"):
        load_settings(str(tmp_path / "deep.toml"))


def test_a_new_size_of_the_split_overrules_an_indexs_other():
    ways = ({"split.train_per_class": 5}, {"split.test_fraction": 0})
    for earlier, later in (ways, ways[::-1]):
        inherited = load_settings(None, earlier)
        assert load_settings(None, later, inherited).split == load_settings(None, later).split
        assert load_settings(None, {}, inherited).split == inherited.split
