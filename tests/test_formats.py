"""What each released format stored still opens, and means what it meant.

In each fixture, `run` has every kind of channel and the exact solver, `published` has the scalable
one, and `scored` holds the latter's predictions. Later ones add the `index` that it was trained on.
`more` has the other kinds of output. Format 4 has only what holds tiles and frames.
"""

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image

from spark_bovw import Model
from spark_bovw.archive.addresses import Origin
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.randomness import digest
from spark_bovw.ml import BovwEncoderModel, BovwModel
from spark_bovw.storage.location import FORMAT
from tests.support.commands import (
    STAGES,
    best_match,
    cli,
    metrics,
    rows,
    summary,
    train,
    verdicts,
)
from tests.support.faults import Killed, failing_after
from tests.support.images import collection, spoil, write_folder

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
    loaded = Model.load(stored / model)
    files = [stored / "images" / name for name in then]
    assert loaded.predict(files) == [row["label"] for row in then.values()]
    for column, now in (("score", loaded.margins), ("probability", loaded.probabilities)):
        expected = [row[column] for row in then.values()]
        assert now(files).max(axis=1) == pytest.approx(expected, abs=0.02)


def test_a_run_gives_its_report_and_explains(stored):
    cli("report", out=stored / "run")
    page = (stored / "run/report.html").read_text("utf-8")
    assert all(name in page for name in (*metrics(stored / "run")["weights"], "down/empty.png"))
    image = stored / "images/down/000.png"
    picture = stored / "why.png"
    assert "down" in cli("explain", model=stored / "run", image=image, out=picture).stdout
    assert Image.open(picture).width > Image.open(image).width


def test_predictions_export_and_can_be_renewed(stored):
    cli("export", predictions=stored / "scored", out=stored / "all.csv")
    assert len((stored / "all.csv").read_text("utf-8").splitlines()) == 1 + 19
    cli("predict", model=stored / "published", images=stored / "images", out=stored / "scored")
    assert summary(stored / "scored")["labels"] == {"across": 6, "down": 6, "slant": 6}


@pytest.mark.parametrize("stored", [1, 2], indirect=True)
def test_a_model_from_before_decisions_gives_none(stored):
    cli("predict", model=stored / "published", images=stored / "images", out=stored / "scored")
    renewed = rows(stored / "scored/predictions").values()
    assert {(row["novelty"], row["decision"], row["labels"]) for row in renewed} == {(None,) * 3}
    refusal = cli("decide", model=stored / "run", out=stored / "new", expect=2)
    assert "train it again" in refusal.stderr


@pytest.mark.parametrize("stored", [3], indirect=True)
def test_format_3_goes_on_from_its_snapshots_after_a_move(stored, monkeypatch):
    images = stored / "images"
    index = stored / "index"
    vectors = rows(index / "vectors")
    scored = verdicts(stored / "scored/predictions")
    (retained,) = index.glob("_index/retained/*")
    monkeypatch.setattr("spark_bovw.index.retention.now", lambda: int(retained.name[:10]))
    write_folder(images / "away", collection(1, seed=7))
    cli("index", images=images, out=index)
    assert summary(index)["described"] == 0
    assert summary(index)["images"]["accepted"] == 21
    assert rows(index / "vectors").items() > vectors.items()
    cli("predict", model=stored / "published", index=index, out=stored / "scored")
    assert summary(stored / "scored")["scored"] == 3 + 1  # The rejected file has no hash.
    assert verdicts(stored / "scored/predictions").items() > scored.items()
    for name in ("found", "fresh"):
        cli("duplicates", index=index, out=stored / name)
    assert rows(stored / "found/duplicates") == rows(stored / "fresh/duplicates")
    train(images, stored / "whole-run", "ingest.layout={label}/*.png")
    assert metrics(stored / "whole-run")["described"] == 3
    assert best_match(stored / "whole-run", images / "down/001.png").image_id == "down/001.png"


@pytest.fixture
def more(tmp_path):
    """The rest of what format 1 stored, as if it had been written in this folder."""
    folder = shutil.copytree(FIXTURES / "format-1/more", tmp_path / "more")
    ledger = pq.read_table(folder / "incremental/ledger/all.parquet")
    moved = pc.replace_substring(ledger["location"], "/tmp/example", str(folder))
    pq.write_table(
        ledger.set_column(1, "location", moved), folder / "incremental/ledger/all.parquet"
    )
    for source in ledger["source"].to_pylist():
        _, _, modified, path = source.split(":")
        os.utime(folder / "archive" / path, ns=(int(modified),) * 2)
    return folder


def test_format_1_predictions_go_on_without_their_images(more):
    before = verdicts(more / "incremental/predictions")
    out = more / "incremental"
    new = (more / "archive/down/000.png").read_bytes()
    spoil(*more.glob("archive/**/*.*"))
    write_folder(more / "archive", {"new.png": new})
    outcome = cli("predict", model=more / "whole-run", images=more / "archive", out=out)
    assert verdicts(out / "predictions") == before | {"new.png": before["down/000.png"]}
    assert summary(out)["scored"] == 1
    assert summary(out)["dropped"] == 0
    assert "warning" not in outcome.stderr
    assert not (out / "ledger/all.parquet").exists()


def test_predict_goes_on_from_converted_predictions_of_format_1(more):
    options = {"model": more / "whole-run", "out": more / "incremental"}
    for container in more.glob("archive/**/*.tar"):
        container.unlink()
    cli("predict", images=more / "archive", **options)
    before = verdicts(more / "incremental/predictions")
    cli("predict", images=more / "archive", **options)
    assert verdicts(more / "incremental/predictions") == before


@pytest.mark.slow
def test_format_1_outputs_are_ours_to_go_on_with(more):
    run = more / "whole-run"
    images = more / "archive"
    tested = rows(run / "test_predictions.parquet").keys()
    earlier = metrics(run)["model_id"]
    cli("run", "classifier.c=2", images=images, out=more / "next", index=run)
    assert metrics(more / "next")["earlier"]["model_id"] == earlier
    assert metrics(more / "next")["earlier"]["before"]["accuracy"] == metrics(run)["accuracy"]
    before = verdicts(more / "evaluated/test_predictions.parquet")
    cli("evaluate", model=run, images=images, out=more / "evaluated")
    unseen = {name: before[name] for name in tested}
    assert verdicts(more / "evaluated/test_predictions.parquet") == unseen
    cli("publish", rollback=True, to=more / "history")
    assert Model.load(more / "history").model_id == earlier
    cli("publish", model=more / "next", to=more / "history")
    train(images, run)
    assert rows(run / "test_predictions.parquet").keys() == tested
    assert [len(list((run / "stages" / stage).iterdir())) for stage in STAGES] == [1] * 8


@pytest.mark.parametrize("number", [1, 2])
def test_spark_models_give_what_they_did(spark, number):
    more = FIXTURES / f"format-{number}/more"
    then = json.loads((more / "ml-results.json").read_text())
    image = [((more / "archive" / then["image"]).read_bytes(),)]
    frame = spark.createDataFrame(image, "content binary")
    for kind, name, column in (
        (BovwModel, "model", "rawPrediction"),
        (BovwEncoderModel, "encoder", "features"),
    ):
        row = kind.load(str(more / f"ml-{name}")).transform(frame).first()
        assert list(row[column]) == pytest.approx(then[column], abs=1e-4)


def test_a_format_2_index_scores_and_grows(tmp_path):
    stored = shutil.copytree(FIXTURES / "format-2", tmp_path / "stored")
    cli("predict", model=stored / "published", index=stored / "index", out=tmp_path / "out")
    assert verdicts(tmp_path / "out/predictions") == verdicts(stored / "scored/predictions")
    vectors = rows(stored / "index/vectors")
    cli("index", images=stored / "images", out=stored / "index")
    assert summary(stored / "index")["described"] == 0
    assert rows(stored / "index/vectors") == vectors


@pytest.mark.slow
def test_a_format_2_index_is_upgraded_with_its_encodings_wherever_that_is_killed(tmp_path):
    for changes in count(0, 2):
        stored = shutil.copytree(FIXTURES / "format-2", tmp_path / str(changes))
        index = stored / "index"
        images = as_indexed(stored)
        vectors = rows(index / "vectors")
        is_whole = False
        with suppress(Killed), failing_after(changes, index):
            cli("index", images=images, out=index)
            is_whole = True
        cli("predict", model=stored / "published", index=index, out=stored / "new")
        cli("index", images=images, out=index)
        assert summary(index)["described"] == 0
        assert rows(index / "vectors") == vectors
        assert verdicts(stored / "new/predictions") == verdicts(stored / "scored/predictions")
        if is_whole:
            break
    assert changes > 4


def test_a_part_of_format_2_stays_as_a_segment(tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 0)
    stored = shutil.copytree(FIXTURES / "format-2", tmp_path / "stored")
    images = as_indexed(stored)
    before = rows(stored / "index/vectors")
    write_folder(images / "new", {"a.png": (images / "down/000.png").read_bytes()})
    cli("index", images=images, out=stored / "index", only="new")
    assert rows(stored / "index/vectors").keys() == {*before, "new/a.png"}
    assert len(list(stored.glob("index/_index/ledger/part-*"))) == 1


def as_indexed(stored):
    """Make the archive the one that the index was written for: its place, and its files' times."""
    images = stored / "images"
    state = stored / "index/_index/ledger/_state.json"
    (part,) = state.parent.glob("part-*")
    values = json.loads(state.read_text())
    listed = pq.read_table(part).to_pylist()
    for row in listed:
        file = images / row["file"]
        os.utime(file, ns=(int(row["version"].split(":")[1]),) * 2)
        origin = Origin.of(str(file), row["file"], row["version"], "", IngestOptions())
        row |= {"location": str(file), "source": origin.source}
    pq.write_table(pa.Table.from_pylist(listed, pq.read_schema(part)), part)
    values["parts"]["0"][2] = part.stat().st_size
    state.write_text(json.dumps(values | {"images": str(images)}))
    file = stored / "index/_index/index.json"
    described = json.loads(file.read_text())
    file.write_text(json.dumps(described | {"finished": digest([(0, values["parts"]["0"])])}))
    return images


def test_a_format_2_run_goes_on_with_its_encodings_and_its_split(tmp_path):
    stored = shutil.copytree(FIXTURES / "format-2", tmp_path / "stored")
    run = stored / "whole-run"
    before = metrics(stored / "whole-run")
    train(stored / "images", run, "classifier.c=2")
    assert metrics(run)["described"] == 0
    assert metrics(run)["earlier"]["n_test"] == before["n_test"]


@pytest.mark.parametrize("name", ["ruled", "tagger", "network"])
def test_format_2_models_decide_as_they_did(name):
    folder = FIXTURES / "format-2/models" / name
    then = json.loads((folder / "results.json").read_text())
    model = Model.load(folder)
    files = [FIXTURES / "format-2/images" / image for image in then]
    _, decisions, novelty = zip(*model.decide(files), strict=True)
    tags_then, decisions_then, novelty_then = zip(*then.values(), strict=True)
    assert model.tags(files) == list(tags_then)
    assert decisions == decisions_then
    assert novelty == pytest.approx(novelty_then, abs=0.05)


@pytest.fixture
def later(tmp_path):
    """The rest of what format 2 stored. Its archive has moved, but the run finds its index."""
    folder = shutil.copytree(FIXTURES / "format-2/more", tmp_path / "more")
    file = folder / "borrowing/stages/index/_index/index.json"
    file.write_text(file.read_text().replace("/tmp/example", str(folder)))
    return folder


def test_a_format_2_index_describes_again_only_what_it_took_for_flat(later):
    images = later / "archive"
    index = later / "index"
    before = rows(later / "index/vectors")
    odd = {name for name, row in rows(index / "images").items() if row["detail"] == "flat"}
    cli("index", images=images, out=index)
    assert summary(index)["described"] == 3
    assert summary(index)["flat"] == 0
    assert len(odd) == 3
    after = rows(index / "vectors")
    assert all(after[name] == before[name] for name in before.keys() - odd)
    assert before["white0.png"]["vector"] == before["white1.png"]["vector"]
    assert after["white0.png"]["vector"] != after["white1.png"]["vector"]
    cli("predict", model=later / "borrowing", index=index, out=later / "scored")
    assert best_match(later / "borrowing", images / "down/001.png").image_id == "down/001.png"


def test_a_format_2_index_of_two_images_gains_vectors_that_tell_images_apart(later):
    images = later / "archive"
    index = later / "pair-index"
    pair = {name: (images / name).read_bytes() for name in ("down/000.png", "slant/000.png")}
    stranger = images / "across/000.png"
    assert best_match(index, stranger).similarity == pytest.approx(1)
    cli("index", images=write_folder(later / "pair", pair), out=index)
    assert best_match(index, stranger).similarity < 0.9


@pytest.mark.slow
def test_format_2_answers_and_evaluations_are_ours_to_go_on_with(later):
    images = later / "archive"
    found = later / "found"
    run = later / "borrowing"
    cli("index", images=images, out=later / "index")
    cli("run", images=images, index=later / "index", out=later / "grouped", groups=found)
    before = verdicts(later / "evaluated/test_predictions.parquet")
    cli("evaluate", model=run, images=images, out=later / "evaluated")
    tested = rows(run / "test_predictions.parquet").keys()
    unseen = {name: before[name] for name in tested}
    assert verdicts(later / "evaluated/test_predictions.parquet") == unseen
    cli("duplicates", index=later / "index", out=found)
    kinds = {name: row["kind"] for name, row in rows(found / "duplicates").items()}
    assert kinds["down/000.png"] == "original"
    assert kinds["down/twin.png"] == "exact"
    cli("topics", index=later / "index", out=found, count=3)
    assert rows(found / "topics").keys() == rows(later / "index/vectors").keys()
    tables = [later / "scored.csv", later / "tested.csv"]
    cli(
        "run",
        "split.test_fraction=0.34",
        images=images,
        index=later / "index",
        out=run,
        labels=tables,
    )
    assert metrics(run)["label_changes"]["missing"] == 0
    assert rows(run / "test_predictions.parquet").keys() >= tested


def test_a_format_2_rule_that_had_too_few_examples_is_kept_by_reviewing(later):
    files = sorted(later.glob("archive/*/*"))
    found = Model.load(later / "history").decide(files)
    assert [label for label, _, _ in found] == [file.parent.name for file in files]
    assert "accept" not in {decision for _, decision, _ in found}
    cli("publish", rollback=True, to=later / "history")
    assert "accept" in {decision for _, decision, _ in Model.load(later / "history").decide(files)}


@pytest.mark.parametrize("stored", [4], indirect=True)
def test_format_4_keeps_its_tiles_and_frames(stored):
    then = rows(stored / "scored/predictions")
    assert {row["source"] for row in then.values()} == {"a.tif", "clip.mp4"}
    cli("export", predictions=stored / "scored", out=stored / "shares.csv", by="source")
    assert len((stored / "shares.csv").read_text("utf-8").splitlines()) == 1 + 2
    cli("index", images=stored / "images", out=stored / "index")
    assert rows(stored / "index/images").keys() == then.keys()
    for number, archive in enumerate(({"images": stored / "images"}, {"index": stored / "index"})):
        cli("predict", model=stored / "run", out=stored / f"again-{number}", **archive)
        now = rows(stored / f"again-{number}/predictions")
        assert {n: row["label"] for n, row in now.items()} == {n: then[n]["label"] for n in then}
