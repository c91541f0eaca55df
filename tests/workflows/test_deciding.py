"""Rules, novelty and class floors, on real tiles."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

from spark_bovw import Model
from tests.support.commands import cli, located, metrics, rows, summary, train
from tests.support.images import encoded, write_folder

RULE = ("decision.normal=Free", "decision.max_miss=0.125")
NOISE = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)


@pytest.fixture(scope="module")
def place(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    sizes = {"Free": 150, "Uneven": 50, "Crack": 12}
    for name, size in sizes.items():
        chosen = sorted((data / "tiles" / name).iterdir())[:size]
        write_folder(folder / "images" / name, {file.name: file.read_bytes() for file in chosen})
    settings = ("extract.sample_size=20000", "split.test_fraction=0.4", *RULE)
    outcome = cli("run", *settings, images=folder / "images", out=folder / "run", config="fast")
    assert "Set classifier.class_weight=balanced" in outcome.stderr
    return folder


@pytest.fixture(scope="module")
def tested(place):
    return list(rows(place / "run/test_predictions.parquet").values())


def test_the_model_decides_as_the_run_did(place, tested):
    model = Model.load(place / "run")
    files = [row["location"] for row in tested]
    labels, decisions, novelty = zip(*model.decide(files), strict=True)
    assert list(labels) == [row["label"] for row in tested]
    assert list(decisions) == [row["decision"] for row in tested]
    assert novelty == pytest.approx([row["novelty"] for row in tested], abs=1e-3)
    probabilities = np.array([row["probabilities"] for row in tested])
    assert probabilities == pytest.approx(model.probabilities(files), abs=1e-4)


def test_the_metrics_count_the_decisions(place, tested):
    figures = metrics(place / "run")["decisions"]
    counted = [row for row in tested if not row["has_near_copy"]]  # A tile has several exposures.
    stated = Counter({name: figures[name] for name in ("accept", "review", "unknown")})
    assert Counter(row["decision"] for row in counted) == stated
    accepted = [row for row in counted if row["decision"] == "accept"]
    assert figures["accepted_as"] == Counter(row["label"] for row in accepted)


def test_most_defects_that_look_normal_are_not_accepted(tested):
    decisions = [row["decision"] for row in tested if row["label"] == "Free" != row["true_label"]]
    assert decisions.count("accept") < len(decisions) / 2


@pytest.mark.parametrize("command", ["export", "review"])
def test_the_rows_to_review_can_be_listed(place, tested, command, tmp_path):
    cli(command, predictions=place / "run", decision="review", out=tmp_path / "a.csv")
    expected = {row["location"] for row in tested if row["decision"] == "review"}
    assert located(tmp_path / "a.csv").keys() == expected


def test_a_short_page_shows_the_most_doubtful(place, tmp_path):
    outcome = cli("review", predictions=place / "run", count=2, out=tmp_path / "a.html")
    assert "the 2 most doubtful of" in outcome.stderr
    assert (tmp_path / "a.html").read_text("utf-8").count("data:image/jpeg") == 2


def test_odd_frames_are_unknown(place, tmp_path):
    frames = {"noise.png": Image.fromarray(NOISE), "black.png": Image.new("L", (200, 200))}
    write_folder(tmp_path / "new", {name: encoded(each) for name, each in frames.items()})
    cli("predict", model=place / "run", images=tmp_path / "new", out=tmp_path / "out")
    assert summary(tmp_path / "out")["decisions"] == {"unknown": 2}
    (tmp_path / "new/black.png").unlink()
    assert "gone" in cli("review", predictions=tmp_path / "out", out=tmp_path / "a.html").stderr


def test_decide_changes_the_rule_alone(place, tmp_path):
    files = sorted(place.glob("images/*/*"))[::5]
    run = Model.load(place / "run")
    cli("decide", "decision.max_novelty=1", model=place / "run", out=tmp_path / "lax")
    lax = Model.load(tmp_path / "lax")
    assert {decision for _, decision, _ in lax.decide([*files, NOISE])} == {"accept"}
    assert lax.margins(files) == pytest.approx(run.margins(files))
    cli("decide", *RULE, model=tmp_path / "lax", out=tmp_path / "lax")
    assert Model.load(tmp_path / "lax").model_id == run.model_id != lax.model_id


@pytest.mark.parametrize(
    ("settings", "out", "cause"),
    [
        (["decision.max_miss.Dent=0.1"], "new", "names 'Dent'"),
        (["decision.max_miss=5"], "new", "max_miss"),
        (["decision.max_miss=0.1"], "new", "'Crack' needs 9, and there are 7"),
        (["decision.normal=Free"], "new", "needs max_miss"),
        (["classifier.c=1"], "new", "cannot be set here"),
        ([], "run", "belongs to a run"),
        ([], "run/model", "belongs to a run"),
    ],
)
def test_decide_refuses(place, settings, out, cause):
    assert cause in cli("decide", *settings, model=place / "run", out=place / out, expect=2).stderr


def test_a_rule_that_cannot_be_kept_is_refused_before_any_image_is_described(archive, tmp_path):
    refusal = train(archive, tmp_path, "decision.max_miss=0.05", expect=2)
    assert "5% misses of 'across' needs 19, and there are 8" in refusal.stderr
    assert refusal.ran == ["ingest"]


@pytest.mark.slow
def test_evaluate_reports_each_class_and_publish_holds_it_to_a_floor(place, tmp_path):
    given = {"model": place / "run"}
    outcome = cli("evaluate", **given, images=place / "images", out=tmp_path / "judged")
    recall = metrics(tmp_path / "judged")["per_class"]["Crack"]["recall"]
    assert f"{recall:.2%} of 5" in outcome.stdout  # The model trained on the other 7.
    page = (tmp_path / "judged/report.html").read_text("utf-8")
    assert all(part in page for part in ('id="trade"', "data:image/jpeg", "Accepted wrongly"))
    given |= {"holdout": place / "images", "to": tmp_path / "live"}
    for floor, cause in (("1", "recall of 'Crack'"), ("Crak=0.5", "Crack"), ("95%", "from 0 to 1")):
        assert cause in cli("publish", **given, class_floor=floor, expect=2).stderr
    assert not (tmp_path / "live").exists()
    cli("publish", **given, class_floor=["1", f"Crack={recall}", "Uneven=0.1", "Free=0.5"])
    assert Model.load(tmp_path / "live").model_id == metrics(place / "run")["model_id"]
