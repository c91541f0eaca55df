"""What each released format stored still opens, and means what it meant.

In each fixture, `run` has every kind of channel and the exact solver, `published` has the scalable
one, and `scored` holds the latter's predictions.
"""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from spark_bovw import Model
from spark_bovw.store.models import FORMAT
from tests.support.commands import cli, metrics, rows

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "stored")


@pytest.mark.parametrize(
    ("model", "table"),
    [("run", "run/test_predictions.parquet"), ("published", "scored/predictions")],
)
def test_models_predict_what_they_did(stored, model, table):
    then = {name: row for name, row in rows(stored / table).items() if row["label"]}
    loaded, files = Model.load(stored / model), [stored / "images" / name for name in then]
    assert loaded.predict(files) == [row["label"] for row in then.values()]
    for column, now in (("score", loaded.margins), ("probability", loaded.probabilities)):
        expected = [row[column] for row in then.values()]
        assert now(files).max(axis=1) == pytest.approx(expected, abs=0.02)


def test_a_run_gives_its_report_and_explains(stored):
    cli("report", out=stored / "run")
    page = (stored / "run/report.html").read_text("utf-8")
    assert all(name in page for name in (*metrics(stored / "run")["weights"], "down/empty.png"))
    image, picture = stored / "images/down/000.png", stored / "why.png"
    assert "down" in cli("explain", model=stored / "run", image=image, out=picture).stdout
    assert Image.open(picture).width > Image.open(image).width


def test_predictions_export_and_can_be_renewed(stored):
    cli("export", predictions=stored / "scored", out=stored / "all.csv")
    assert len((stored / "all.csv").read_text("utf-8").splitlines()) == 1 + 19
    cli("predict", model=stored / "published", images=stored / "images", out=stored / "scored")
    summary = json.loads((stored / "scored/summary.json").read_text("utf-8"))
    assert summary["labels"] == {"across": 6, "down": 6, "slant": 6}
