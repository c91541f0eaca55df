import pytest

from spark_bovw import InputError, Model
from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import TINY, cli, rows
from tests.support.images import label_of


@pytest.fixture(scope="module")
def worse(files, tmp_path_factory):
    """A model that has two of the three classes the wrong way round."""
    swap = {"across": "down", "down": "across"}
    folder = tmp_path_factory.mktemp("worse")
    labels = [swap.get(label, label) for label in map(label_of, files)]
    BovwClassifier(TINY).fit(files.values(), labels).model_.save(folder)
    return folder


def test_publishing_keeps_earlier_models_and_rolls_back(model, worse, archive, tmp_path):
    for each in (model, worse, worse):
        cli("publish", model=each, to=tmp_path / "live")
    cli("predict", model=tmp_path / "live", images=archive, out=tmp_path / "out")
    assert rows(tmp_path / "out/predictions")["down/000.png"]["label"] == "across"
    cli("publish", rollback=True, to=tmp_path / "live")
    assert Model.load(tmp_path / "live").model_id == Model.load(model).model_id
    assert len(list((tmp_path / "live/models").iterdir())) == 2
    refusal = cli("publish", rollback=True, to=tmp_path / "live", expect=2)
    assert "no earlier model" in refusal.stderr


def test_the_gate_holds_a_floor_and_the_current_model(model, worse, holdout, tmp_path):
    gate = {"to": tmp_path, "holdout": holdout}
    assert "under the floor" in cli("publish", model=worse, floor=0.5, expect=2, **gate).stderr
    with pytest.raises(InputError, match="holds no model"):
        Model.load(tmp_path)
    cli("publish", model=model, floor=0.5, **gate)
    assert "under the current" in cli("publish", model=worse, max_drop=0.5, expect=2, **gate).stderr
    assert Model.load(tmp_path).model_id == Model.load(model).model_id


@pytest.fixture(scope="module")
def with_rule(finished, tmp_path_factory):
    """Gives a model's folder with the rule of some settings."""

    def make(*settings, model=finished):
        folder = tmp_path_factory.mktemp("rule")
        cli("decide", *settings, model=model, out=folder)
        return folder

    return make


@pytest.mark.parametrize(
    ("current", "candidate", "is_kept"),
    [
        (["max_miss=0.2"], [], False),
        (["max_error=0.2"], ["max_miss=0.2"], False),
        (["max_novelty=0.9"], [], False),
        (["max_miss=0.2"], ["max_miss=0.3"], False),
        (["max_miss=0.2"], ["max_miss.down=0.2"], False),
        (["max_miss.down=0.2"], ["max_miss.down=0.2", "normal=across"], False),
        (["max_miss=0.3"], ["max_miss=0.2", "max_error=0.2"], True),
    ],
)
def test_a_retrained_model_keeps_the_current_rule(
    with_rule, model, tmp_path, current, candidate, is_kept
):
    cli("publish", model=with_rule(*(f"decision.{each}" for each in current)), to=tmp_path)
    retrained = with_rule(*(f"decision.{each}" for each in candidate), model=model)
    cli("publish", model=retrained, to=tmp_path, expect=0 if is_kept else 2)
    assert (Model.load(tmp_path).model_id == Model.load(retrained).model_id) == is_kept
    cli("publish", model=retrained, to=tmp_path, weaker_rule=True)


def test_decide_may_raise_the_current_models_bound(with_rule, finished, tmp_path):
    cli("publish", model=with_rule("decision.max_miss=0.2"), to=tmp_path)
    cli("publish", model=with_rule("decision.max_miss=0.3"), to=tmp_path)
    assert "not set here" in cli("publish", model=finished, to=tmp_path, expect=2).stderr


def test_check_reports_the_executors_and_names_a_mismatch(archive, tmp_path, monkeypatch):
    assert cli("check", images=archive, out=tmp_path).stdout.count("vector instructions") == 2
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.0")
    assert "but the driver's is 0.0" in cli("check", expect=1).stderr
