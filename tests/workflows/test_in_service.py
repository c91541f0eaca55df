"""After a model is published: drift, a true figure from a sample, and lineage."""

import csv
import json
from datetime import UTC, datetime
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from spark_bovw import Model, Predictions
from tests.support.browser import HOSTILE, opened
from tests.support.commands import ROOT, cli, located, metrics, read_csv, rows, summary, train
from tests.support.images import collection, encoded, label_of, write_folder
from tests.support.printed import commands_in, paste, save_beside

FAIL = "predict.fail_on_drift=true"


def usual(seed, per_class=10, **options):
    return collection(per_class, seed=seed, **options)


def noise(count=30):
    pixels = np.random.default_rng(0).integers(256, size=(count, 48, 56), dtype=np.uint8)
    return {f"{HOSTILE[0]}{n}.png": encoded(Image.fromarray(each)) for n, each in enumerate(pixels)}


@pytest.fixture
def score(finished, tmp_path):
    """Add a day's folder to an archive, and score what is new."""

    def scored(day, files, *settings, model=finished, **options):
        write_folder(tmp_path / "in" / day, files)
        places = {"images": tmp_path / "in", "out": tmp_path / "out"}
        return cli("predict", *settings, model=model, **places, **options)

    return scored


@pytest.mark.every_engine
def test_a_batch_is_this_calls_images_alone(score, tmp_path):
    out = tmp_path / "out"
    started = datetime.now(UTC)
    assert "No large change" in score("1", usual(1, 100)).stdout
    assert summary(out)["batch"]["drift"]["alarm"] is False
    before = rows(out / "predictions", without=None)

    outcome = score("2", noise())
    batch = summary(out)["batch"]
    assert (batch["images"], batch["drift"]["alarm"]) == (30, True)
    assert "drift alarm" in outcome.stderr
    assert "Mean novelty rose" in outcome.stdout
    after = rows(out / "predictions", without=None)
    times = {row["scored_at"] for name, row in after.items() if name not in before}
    assert times == {datetime.fromisoformat(batch["scored_at"])}
    assert all(after[name] == row for name, row in before.items())
    assert started < before["1/down/000.png"]["scored_at"] < min(times)

    score("2", {})
    batch = summary(out)["batch"]
    assert (batch["images"], batch["drift"]["alarm"]) == (0, False)
    history = json.loads((out / "batches.json").read_text())["batches"]
    assert [each["drift"]["alarm"] for each in history] == [False, True]


def test_another_mix_is_reported_and_fails_nothing(score, tmp_path):
    outcome = score("1", usual(1, 60, classes=["across"]), FAIL)
    assert "across from 33% to 100%" in outcome.stdout
    assert summary(tmp_path / "out")["batch"]["drift"]["alarm"] is False


def test_an_alarm_fails_the_job_and_its_retry_until_a_batch_passes(score, tmp_path):
    assert "predictions are written" in score("1", noise(), FAIL, expect=3).stderr
    assert len(Predictions.open(tmp_path / "out").to_arrow()) == 30
    score("1", {}, FAIL, expect=3)
    score("2", usual(2), FAIL)


def test_the_rows_of_a_killed_job_join_the_next_batch(score, tmp_path):
    killed = patch("spark_bovw.predict.job.Batch.of", side_effect=ZeroDivisionError)
    with killed, pytest.raises(ZeroDivisionError):
        score("1", noise())
    score("1", {})
    found = summary(tmp_path / "out")
    assert (found["scored"], found["batch"]["images"]) == (0, 30)
    assert found["batch"]["drift"]["alarm"]


@pytest.mark.parametrize(
    ("run", "alarm"),
    [("format-1/run", False), ("format-3/more/run", True), ("format-3/more/flaws", True)],
)
def test_a_stored_model_is_compared_as_far_as_it_can_be(score, tmp_path, run, alarm):
    score("1", noise(), model=ROOT / "tests/fixtures" / run)
    assert summary(tmp_path / "out")["batch"]["drift"]["alarm"] is alarm


def test_forget_takes_the_page_that_shows_an_image(score, tmp_path):
    score("1", noise(20))
    (tmp_path / "gone.csv").write_text("path\n" + "\n".join(f"in/1/{n}" for n in list(noise(3))))
    cli("forget", images=tmp_path / "gone.csv", **{"from": tmp_path / "out"})
    assert not (tmp_path / "out/drift.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_shows_the_changed_images_and_the_trend(score, tmp_path, width):
    score("1", usual(1))
    score("2", noise())
    with opened(tmp_path / "out/drift.html", width) as page:
        assert page.inner_text("h1") == "Drift alarm"
        assert page.locator("#changed img").count() == 18
        assert HOSTILE[0] in page.inner_text("#changed")
        assert [page.locator(f"circle.{kind}").count() for kind in ("right", "wrong")] == [1, 1]


def test_a_sample_of_the_latest_batch_gives_an_accuracy_with_its_interval(score, tmp_path):
    score("1", usual(1))
    score("2", usual(2))
    out = tmp_path / "out"
    file = tmp_path / "sample.csv"
    cli("review", predictions=out, sample=True, count=20, out=file)
    drawn = read_csv(file)
    assert {(row["path"][:4], row["label"]) for row in drawn} == {("in/2", "")}
    for number, row in enumerate(drawn):
        row["label"] = "other" if number < 5 else label_of(row["path"][5:])
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([drawn[0], *(row.values() for row in drawn)])
    shown = cli("evaluate", predictions=out, labels=file).stdout
    assert "75.00% (95% interval 52.8 to 89.2), on 20 images" in shown


def test_a_larger_sample_adds_to_a_smaller_and_since_reaches_earlier_batches(score, tmp_path):
    score("1", usual(1))
    score("2", usual(2))
    drawn = []
    for count in (10, 40):
        file = tmp_path / f"{count}.csv"
        options = {"sample": True, "since": "2020-01-01", "count": count}
        cli("review", predictions=tmp_path / "out", out=file, **options)
        drawn.append(set(located(file)))
    assert drawn[0] < drawn[1]
    assert len(drawn[1]) == 40


def test_labels_that_are_no_random_sample_are_refused(score, tmp_path):
    score("1", usual(1))
    (tmp_path / "picked.csv").write_text("path,label\nin/1/down/000.png,down\n")
    options = {"predictions": tmp_path / "out", "labels": tmp_path / "picked.csv"}
    assert "biased" in cli("evaluate", expect=2, **options).stderr


@pytest.mark.slow
def test_the_drift_page_leads_to_a_sample_page_and_that_to_the_figure(score, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    score("1", usual(1))
    (review,) = commands_in(tmp_path / "out/drift.html")
    paste(review)
    with opened(tmp_path / "sample.html") as page:
        assert set(page.locator("figcaption").all_inner_texts()) == {"no label"}
        page.keyboard.press("Control+a")
        page.click("#classes button:has-text('down')")
        _, (evaluate,) = save_beside(page, tmp_path)
    assert "33.33%" in paste(evaluate).stdout


def test_the_history_has_each_models_run_figures_and_gate_and_each_rollback(
    finished, model, archive, holdout, tmp_path
):
    to = tmp_path / "published"
    train(archive, tmp_path / "third", "seed=3")
    cli("publish", model=model, to=to)
    cli("publish", model=finished, to=to, holdout=holdout, floor=0.5, class_floor="down=0.4")
    cli("publish", model=tmp_path / "third", to=to)
    cli("publish", rollback=True, to=to)
    assert Model.load(to).lineage.run == str(finished)
    cli("publish", rollback=True, to=to)
    cli("publish", rollback=True, to=to, expect=2)

    first, second, third, *rollbacks = json.loads((to / "published.json").read_text())["history"]
    assert (first["run"], first["gate"]) == (None, None)
    assert second["run"] == str(finished)
    assert second["figures"]["accuracy"] == metrics(finished)["accuracy"]
    assert third["settings"]["seed"] == 3
    gate = second["gate"]
    assert (gate["floor"], gate["class_floors"], gate["images"]) == (0.5, {"down": 0.4}, 30)
    assert (gate["candidate"], gate["current"]) == (1, 1)
    assert [(each["action"], each["replaced"], each["model_id"]) for each in rollbacks] == [
        ("rollback", third["model_id"], second["model_id"]),
        ("rollback", second["model_id"], first["model_id"]),
    ]
    assert Model.load(to).model_id == first["model_id"]
