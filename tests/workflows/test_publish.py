import pytest

from spark_bovw import InputError, Model
from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import TINY, cli, rows
from tests.support.images import label_of


@pytest.fixture(scope="module")
def worse(files, tmp_path_factory):
    """A model that has two of the three classes the wrong way round."""
    swap, folder = {"across": "down", "down": "across"}, tmp_path_factory.mktemp("worse")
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
    assert (
        "no earlier model" in cli("publish", rollback=True, to=tmp_path / "live", expect=2).stderr
    )


def test_the_gate_holds_a_floor_and_the_current_model(model, worse, archive, tmp_path):
    gate = {"to": tmp_path, "holdout": archive}
    assert "under the floor" in cli("publish", model=worse, floor=0.5, expect=2, **gate).stderr
    with pytest.raises(InputError, match="holds no model"):
        Model.load(tmp_path)
    cli("publish", model=model, floor=0.5, **gate)
    assert "under the current" in cli("publish", model=worse, max_drop=0.5, expect=2, **gate).stderr
    assert Model.load(tmp_path).model_id == Model.load(model).model_id


def test_check_reports_the_executors_and_names_a_mismatch(archive, tmp_path, monkeypatch):
    assert cli("check", images=archive, out=tmp_path).stdout.count("vector instructions") == 2
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.0")
    assert "but the driver's is 0.0" in cli("check", expect=1).stderr
