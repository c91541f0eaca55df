"""Every kind of output of release 0.2.0 opens whole, and none of its work is done again.

That release wrote `fixtures/format-3/more` in /tmp/example, so each copy is a project that has
moved.

| Output | What it is |
|---|---|
| `index` | `archive`, after an update that added one image and lost the one in `away` |
| `found` | Its duplicates, topics and audit |
| `run` | The exact solver on `archive`, with `labels.csv`. `ruled` is its model with a rule |
| `borrowing` | The scalable solver with `--index`, and with `outside.csv`, which adds an image |
| `tagger`, `flaws` | Runs on `tags.csv` and on `parts` |
| `published` | `borrowing`, and then `ruled` |
| `scored`, `evaluated` | The predictions and the evaluation of `published` |
| `scored-index`, `tagged`, `inspected` | The predictions of `borrowing`, `tagger` and `flaws` |
| `chosen.csv`, `shards`, `folders` | What `select` wrote |
"""

import json
import os
import shutil
from itertools import pairwise
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from spark_bovw import Index, Model
from spark_bovw.common.randomness import content_hash, content_id, digest
from spark_bovw.ledger.segments import Segment
from spark_bovw.ml import BovwEncoderModel, BovwModel
from spark_bovw.storage.location import Location
from spark_bovw.train.models import load_model
from tests.support.commands import STAGES, cli, manifest, metrics, read_csv, rows, summary, verdicts
from tests.support.traces import files_with, hash_of, stored_values

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = FIXTURES / "format-3/more"
RUNS = ("run", "borrowing", "tagger", "flaws")
IMAGES_TIME = 1_700_000_000
THEN_USUAL = ("classifier.c=10", "classifier.max_rounds=30")  # A stored run keeps these.
FLAWS_THEN = Path(__file__).with_name("support") / "flaws-0.2.toml"
FLAW_SETTINGS = ("image.size=[64, 64]", "channels.fine.words=40", "channels.coarse.words=40")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy, at a time when the index still retains the encodings of the image that has gone."""
    folder = shutil.copytree(RELEASED, tmp_path / "project")
    for images in ("archive", "outside", "parts"):
        for file in (folder / images).rglob("*"):
            os.utime(file, (IMAGES_TIME, IMAGES_TIME))
    (retained,) = folder.glob("index/_index/retained/*")
    monkeypatch.setattr("spark_bovw.index.retention.now", lambda: int(retained.name[:10]))
    return folder


@pytest.fixture
def reindexed(project):
    """The project, with an index that knows the archive's new place."""
    cli("index", images=project / "archive", out=project / "index")
    return project


def run_again(project, name):
    """Repeat the command that wrote this run."""
    if name == "flaws":
        return cli(
            "run",
            *FLAW_SETTINGS,
            images=project / "parts",
            out=project / name,
            config=FLAWS_THEN,
        )
    settings = ["split.test_fraction=0.25"]
    options = {"images": project / "archive", "out": project / name}
    if name == "run":
        options |= {"config": project / "tiny.toml", "labels": project / "labels.csv"}
    elif name == "borrowing":
        settings.append("classifier.solver=scalable")
        options |= {"index": project / "index", "labels": project / "outside.csv"}
    else:
        settings.append("ingest.label_separator=;")
        options |= {"config": project / "tiny.toml", "images": project / "tags.csv"}
    return cli("run", *settings, **options)


def columns(table, *names):
    return {key: [row[name] for name in names] for key, row in rows(table).items()}


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def chunks(table):
    """Each hash's chunk. A new chunk's name ends in -a, which tells it from the release's."""
    readable = [row for row in rows(table).values() if row["chunk"]]
    return {row["hash"]: row["chunk"].removesuffix("-a") for row in readable}


def splits(run):
    return sorted(columns(run / "inventory.parquet", "hash", "label", "split").values(), key=str)


def latest_snapshot(index):
    return json.loads(max(index.glob("_index/ledger/_snapshots/*.json")).read_text())


def latest_segment(index):
    (segment,) = latest_snapshot(index)["segments"]
    return index / "_index/ledger" / segment["name"]


# Opening


@pytest.mark.parametrize(
    ("model", "table", "images"),
    [
        ("run", "run/test_predictions.parquet", "archive"),
        ("published", "scored/predictions", "archive"),
        ("borrowing", "scored-index/predictions", "archive"),
        ("tagger", "tagged/predictions", "archive"),
        ("flaws", "inspected/predictions", "parts"),
    ],
)
def test_models_predict_what_they_did(model, table, images, tmp_path):
    cli("predict", model=RELEASED / model, images=RELEASED / images, out=tmp_path)
    now = rows(tmp_path / "predictions")
    for name, then in rows(RELEASED / table).items():
        for column in ("label", "labels", "decision"):
            assert now[name][column] == then.get(column)
        for column in ("score", "probability", "novelty"):
            assert now[name][column] == pytest.approx(then[column], abs=0.05)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_report(project, name):
    (project / name / "report.html").unlink()
    cli("report", out=project / name)
    page = (project / name / "report.html").read_text("utf-8")
    assert metrics(project / name)["model_id"] in page


@pytest.mark.parametrize(("output", "table"), [("scored", "scored.csv"), ("run", "tested.csv")])
def test_an_export_is_replaced_by_the_same_rows(project, output, table):
    before = read_csv(project / table)
    cli("export", predictions=project / output, out=project / table)
    for then, now in zip(before, read_csv(project / table), strict=True):
        assert now["path"].endswith(then.pop("path"))
        assert now.items() > then.items()


def test_the_index_finds_the_images_that_it_did():
    then = read_csv(RELEASED / "like.csv")
    (now,) = Index.load(RELEASED / "index").similar([RELEASED / "archive/down/001.png"], len(then))
    assert {f"archive/{name}" for name, _ in now} == {row["path"] for row in then}


def test_review_replaces_its_files_and_picks_the_images_that_it_did(reindexed):
    before = read_csv(reindexed / "review.csv")
    for name in ("review.csv", "review.html"):
        cli("review", index=reindexed / "index", count=6, out=reindexed / name)
    assert read_csv(reindexed / "review.csv") == before


@pytest.mark.parametrize(
    ("query", "options", "compared"),
    [
        ("duplicates", {}, ("group", "kind", "keep", "reason")),
        ("audit", {}, ("flags",)),
    ],
)
def test_a_query_replaces_its_answer_by_the_same(reindexed, query, options, compared):
    before = columns(reindexed / "found" / query, *compared)
    cli(query, index=reindexed / "index", out=reindexed / "found", **options)
    assert columns(reindexed / "found" / query, *compared) == before != {}


def test_topics_replaces_its_answer_by_the_same_groups(reindexed):
    """Their numbers may differ, since k-means starts from other centres."""
    before = columns(reindexed / "found/topics", "topic")
    cli("topics", index=reindexed / "index", out=reindexed / "found", count=3)
    after = columns(reindexed / "found/topics", "topic")
    pairs = {(*before[name], *after[name]) for name in before}
    assert len(pairs) == len({new for _, new in pairs}) == 3


def test_select_replaces_its_manifest_and_data_sets_by_the_same(reindexed):
    index = reindexed / "index"
    found = reindexed / "found"
    scored = reindexed / "scored-index"
    cli("duplicates", index=index, out=found)
    cli("audit", index=index, out=found)
    cli("topics", index=index, out=found, count=3)
    cli("predict", model=reindexed / "borrowing", index=index, out=scored)
    for name, where, options in (
        ("chosen.csv", "keep AND size(flags) = 0", {"with": [found, scored]}),
        ("shards", "keep", {"with": [found, scored], "as": "webdataset"}),
        ("folders", "label = 'down'", {"with": scored, "as": "folders"}),
    ):
        cli("select", index=index, out=reindexed / name, where=where, **options)
    chosen = [row["path"] for row in read_csv(reindexed / "chosen.csv")]
    assert chosen == [row["path"] for row in read_csv(RELEASED / "chosen.csv")]
    assert files_in(reindexed / "folders/down") == files_in(RELEASED / "folders/down")
    assert [file.name for file in reindexed.glob("shards/*.tar")] == ["shard-000000.tar"]


def test_an_evaluation_is_replaced_by_one_that_agrees(project):
    """The release also counted the images that the model trained on."""
    out = project / "evaluated"
    before = verdicts(out / "test_predictions.parquet")
    cli("evaluate", model=project / "published", images=project / "archive", out=out)
    after = verdicts(out / "test_predictions.parquet")
    assert after == {name: before[name] for name in after}
    assert len(after) + metrics(out)["seen_in_training"] == len(before)


def test_a_published_model_is_rolled_back(project):
    assert Model.load(project / "published").model_id == Model.load(project / "ruled").model_id
    cli("publish", rollback=True, to=project / "published")
    assert Model.load(project / "published").model_id == metrics(project / "borrowing")["model_id"]


@pytest.mark.parametrize(
    ("kind", "name", "column"),
    [(BovwModel, "ml-model", "rawPrediction"), (BovwEncoderModel, "ml-encoder", "features")],
)
def test_spark_models_give_what_they_did(spark, kind, name, column):
    then = json.loads((RELEASED / "ml-results.json").read_text())
    image = (RELEASED / "archive" / then["image"]).read_bytes()
    frame = spark.createDataFrame([(image,)], "content binary")
    row = kind.load(str(RELEASED / name)).transform(frame).first()
    assert list(row[column]) == pytest.approx(then[column], abs=1e-4)


# Going on


def test_a_second_index_describes_nothing(reindexed):
    assert summary(reindexed / "index")["described"] == 0
    assert files_in(reindexed / "index/vectors") == files_in(RELEASED / "index/vectors")
    encodings = "index/_index/encodings"  # What only the snapshot before the last one named goes.
    assert files_in(reindexed / encodings).items() <= files_in(RELEASED / encodings).items()


def test_an_image_that_comes_back_is_found_among_the_retained_encodings(project):
    (project / "away/gone.png").rename(project / "archive/across/gone.png")
    cli("index", images=project / "archive", out=project / "index")
    assert summary(project / "index")["described"] == 0
    assert "across/gone.png" in rows(project / "index/vectors")


@pytest.mark.parametrize("name", RUNS)
def test_a_second_run_describes_nothing_and_keeps_its_split(reindexed, name):
    run_again(reindexed, name)
    assert metrics(reindexed / name)["described"] == 0
    assert splits(reindexed / name) == splits(RELEASED / name)
    assert metrics(reindexed / name)["accuracy"] == metrics(RELEASED / name)["accuracy"]


@pytest.mark.parametrize(
    ("model", "option", "source", "out"),
    [
        ("published", "images", "archive", "scored"),
        ("borrowing", "index", "index", "scored-index"),
        ("tagger", "images", "archive", "tagged"),
        ("flaws", "images", "parts", "inspected"),
    ],
)
def test_a_second_predict_scores_no_readable_image(project, model, option, source, out):
    cli("predict", model=project / model, out=project / out, **{option: project / source})
    assert summary(project / out)["scored"] <= summary(project / out)["images"]["rejected"]
    assert verdicts(project / out / "predictions") == verdicts(RELEASED / out / "predictions")


@pytest.mark.parametrize(
    ("image", "path"),
    [
        ("archive/down/001.png", "project/archive/down/001.png"),
        ("parts/test/blot/24.png", "project/parts/test/blot/24.png"),
        ("outside/extra.png", "project/outside/extra.png"),
        ("outside/extra.png", "/tmp/example/outside/extra.png"),
    ],
)
def test_forget_erases_an_image_from_every_output(project, image, path, tmp_path):
    image_hash = hash_of((project / image).read_bytes())
    traces = [image.partition("/")[2], image_hash, *stored_values(project, {image_hash})]
    assert len(files_with(project, traces)) > 5
    (project / image).unlink()
    (tmp_path / "takedown.csv").write_text(f"path\n{path}\n")
    cli("forget", images=tmp_path / "takedown.csv", **{"from": project})
    assert set(files_with(project, traces)) <= {"labels.csv", "outside.csv", "tags.csv"}


# Names and digests


def test_images_get_the_hashes_and_chunks_that_they_did(project):
    """The index is built anew, in the same two steps."""
    archive = project / "archive"
    (project / "away/gone.png").rename(archive / "across/gone.png")
    (archive / "slant/late.png").rename(project / "away/late.png")
    cli("index", images=archive, out=project / "new", config=project / "tiny.toml")
    (archive / "across/gone.png").unlink()
    (project / "away/late.png").rename(archive / "slant/late.png")
    cli("index", images=archive, out=project / "new")
    assert chunks(latest_segment(project / "new")) == chunks(latest_segment(RELEASED / "index"))


def test_a_runs_chunks_get_the_names_that_they_did(project):
    shutil.rmtree(project / "run")
    run_again(project, "run")
    assert chunks(project / "run/inventory.parquet") == chunks(RELEASED / "run/inventory.parquet")


@pytest.mark.parametrize("name", [*RUNS, "ruled", "published", "ml-model"])
def test_a_model_has_the_id_that_it_did(name):
    ids = {file.stem.removeprefix("arrays-") for file in (RELEASED / name).rglob("arrays-*.npz")}
    assert Model.load(RELEASED / name).model_id in ids


@pytest.mark.parametrize("index", ["index", "run/stages/index", "flaws/stages/index"])
def test_dictionaries_have_the_digest_that_they_did(index):
    (file,) = (RELEASED / index).glob("_index/dictionaries-*.npz")
    stored = Location.parse(file).read_arrays()
    learned = {name: array for name, array in stored.items() if not name.endswith("seen")}
    assert file.stem == f"dictionaries-{content_id(None, learned)}"


@pytest.mark.parametrize("name", RUNS)
def test_encodings_have_the_digests_that_they_did(name):
    then = manifest(RELEASED / name, "encode")["encodings"]
    codebooks = load_model(Location.parse(RELEASED / name)).codebooks
    assert {channel: codebooks.identity(channel) for channel in then} == then != {}


def test_a_segment_has_the_digests_that_it_did():
    (then,) = latest_snapshot(RELEASED / "index")["segments"]
    file = latest_segment(RELEASED / "index")
    data = file.read_bytes()
    now = Segment.of(file.name, len(data), content_hash(data)[:16], pq.read_table(file))
    assert (now.digest, now.content) == (then["digest"], then["content"])


def chained_fingerprints(run, inputs):
    """Each stage's fingerprint, from the inputs in `fixtures/fingerprints` and the stage before."""
    fingerprints = {}
    for earlier, stage in pairwise(STAGES):
        before = manifest(run, earlier)
        fingerprints[stage] = digest([before["fingerprint"], before.get("result")], inputs[stage])
    return fingerprints


def pinned_inputs(name):
    """What each stage's fingerprint covers. A change makes every stored run repeat that stage."""
    return json.loads((FIXTURES / f"fingerprints/{name}.json").read_text())


@pytest.mark.parametrize("name", ["run", "flaws"])
def test_the_pinned_inputs_of_the_middle_stages_are_those_of_the_release(name):
    expected = chained_fingerprints(RELEASED / name, pinned_inputs(name))
    for stage in STAGES[1:-1]:
        assert manifest(RELEASED / name, stage)["fingerprint"] == expected[stage]


@pytest.mark.parametrize(
    ("name", "folder", "settings", "config"),
    [
        ("run", "archive", ["split.test_fraction=0.25", *THEN_USUAL], RELEASED / "tiny.toml"),
        ("flaws", "parts", FLAW_SETTINGS, FLAWS_THEN),
    ],
)
def test_a_new_run_has_the_pinned_fingerprints(project, name, folder, settings, config):
    images = project / folder
    out = project / "new"
    cli("run", *settings, images=images, out=out, config=config)
    files = sorted(files_in(images).items())
    listed = [[path, len(data), IMAGES_TIME * 10**9, None] for path, data in files]
    inputs = pinned_inputs(name)
    expected = chained_fingerprints(out, inputs)
    expected["ingest"] = digest(3, [[digest(str(images), digest(listed))], *inputs["ingest"]])
    assert {stage: manifest(out, stage)["fingerprint"] for stage in STAGES} == expected
