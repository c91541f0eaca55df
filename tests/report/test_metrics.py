"""A run's metrics, read into their records from what each release stored."""

import json

import pytest

from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.train.stored_metrics import read_run_metrics
from tests.support.commands import ROOT

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(
    str(file.parent.relative_to(FIXTURES)) for file in FIXTURES.glob("format-*/**/run.json")
)


def as_written_again(file):
    return read_run_metrics(Location.parse(file)).to_json()


@pytest.mark.parametrize("run", RUNS)
def test_the_record_keeps_every_stored_value(run):
    file = FIXTURES / run / "metrics.json"
    stored = json.loads(file.read_text("utf-8"))
    del stored["format"]
    written = as_written_again(file)
    if "flaws" in stored:
        stored["flaws"]["operating_points"] = []  # Earlier releases measured none.
    assert {key: written[key] for key in stored} == stored


@pytest.mark.parametrize(
    ("run", "added"),
    [("run", {"near_copies", "chosen"}), ("tagger", {"near_copies", "chosen"}), ("flaws", set())],
)
def test_no_kind_of_model_gains_the_keys_of_another(run, added):
    file = FIXTURES / "format-3/more" / run / "metrics.json"
    gained = as_written_again(file).keys() - json.loads(file.read_text("utf-8")).keys()
    assert gained == added | {"masks", "videos", "raw_twins", "more_frames", "blank_tiles"}


def test_format_1_gains_the_intervals_that_format_2_gave_the_same_outcomes():
    first = as_written_again(FIXTURES / "format-1/run/metrics.json")
    second = json.loads((FIXTURES / "format-2/run/metrics.json").read_text("utf-8"))
    assert first["confusion_matrix"] == second["confusion_matrix"]
    assert first["accuracy_interval"] == second["accuracy_interval"]
    assert first["mean_class_accuracy_interval"] == second["mean_class_accuracy_interval"]


def test_metrics_that_lack_a_figure_are_refused(tmp_path):
    stored = json.loads((FIXTURES / "format-3/run/metrics.json").read_text("utf-8"))
    del stored["per_class"]
    (tmp_path / "metrics.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match="is damaged"):
        as_written_again(tmp_path / "metrics.json")
