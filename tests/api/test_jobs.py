"""Each command as a method, and the tables that they return."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import spark_bovw
from spark_bovw import Index, InputError, Model, Predictions, Run
from spark_bovw.api.search import SearchableIndex
from tests.support.commands import TINY, metrics, read_csv, summary
from tests.support.images import CLASSES, label_of


def stored(file):
    return json.loads(Path(file).read_text("utf-8"))


def test_an_index_has_its_summary_and_lists_its_images(index):
    assert index.summary == summary(Path(index)) == Index.open(index.path).summary
    assert index.to_arrow().equals(pq.read_table(Path(index) / "images"))
    assert len(index.to_pandas()) == 32


def test_building_an_index_loads_no_vectors_for_searching(archive, tmp_path, monkeypatch):
    monkeypatch.delattr(SearchableIndex, "read")
    assert Index.build(archive, tmp_path, TINY).summary["described"] == 30


def test_a_summary_stays_that_of_its_own_call(archive, tmp_path):
    first = Index.build(archive, tmp_path, TINY)
    second = Index.build(archive, tmp_path)
    assert (first.summary["described"], second.summary["described"]) == (30, 0)


def test_a_built_index_can_be_searched(index, untidy):
    (found,) = index.similar([untidy / "slant/004.png"], top=1)
    assert found == [("slant/004.png", pytest.approx(1, abs=1e-3))]


def test_find_gives_one_table_for_all_examples(index, untidy):
    found = index.find([untidy / "slant/004.png", str(untidy / "across/002.png")], top=2)
    assert set(found.to_pandas()["image_id"]) == {"slant/004.png", "across/002.png"}


@pytest.mark.parametrize(
    ("query", "arguments", "count"),
    [("audit", (), 32), ("duplicates", (), 2), ("topics", (3,), 31)],
)
def test_a_query_returns_what_it_wrote(index, tmp_path, query, arguments, count):
    result = getattr(index, query)(tmp_path, *arguments)
    assert result.summary == stored(tmp_path / query / "_summary.json")
    assert result.to_arrow().equals(pq.read_table(tmp_path / query))
    assert len(result.to_pandas()) == count


def test_a_list_is_selected_by_the_columns_of_a_result(index, untidy, tmp_path):
    copies = index.duplicates(tmp_path / "copies")
    chosen = index.select(tmp_path / "list.csv", with_=copies, where="keep")
    table = chosen.to_pandas()
    assert chosen.summary["images"] == len(table) == 30
    assert list(table["path"]) == [row["path"] for row in read_csv(tmp_path / "list.csv")]
    assert [Path(each).parent for each in table["location"]] == [untidy / n for n in table["label"]]


def test_a_data_set_lists_its_files(index, tmp_path):
    chosen = index.select(tmp_path / "set", where="label = 'slant'", as_="folders")
    files = [tmp_path / "set" / path for path in chosen.to_pandas()["path"]]
    assert sorted(files) == sorted((tmp_path / "set/slant").iterdir())


def test_a_run_has_its_metrics_and_its_model(run):
    assert run.metrics == metrics(Path(run)) == Run.open(run).metrics
    assert run.model.model_id == run.metrics["model_id"]
    assert len(run.predictions.to_arrow()) == run.metrics["n_test"]


def test_settings_may_be_dotted_or_nested_and_hold_numpys_numbers(untidy, index, tmp_path):
    settings = {"classifier.c": np.float32(4), "split": {"test_fraction": 0.5}}
    Run.train(untidy, tmp_path, settings=settings, index=index)
    resolved = stored(tmp_path / "run.json")["settings"]
    assert (resolved["classifier"]["c"], resolved["split"]["test_fraction"]) == (4, 0.5)


def test_a_single_stage_leaves_no_metrics(archive, tmp_path):
    run = Run.train(archive, tmp_path, TINY, stage="ingest")
    assert list(run.seconds) == ["ingest"]
    with pytest.raises(InputError, match="no finished run"):
        _ = run.metrics


def test_a_model_scores_an_archive(run, holdout, tmp_path):
    scored = run.model.score(holdout, tmp_path)
    table = scored.to_pandas()
    assert scored.summary == summary(tmp_path) == Predictions.open(tmp_path).summary
    assert list(table["label"]) == [label_of(name) for name in table["image_id"]]


def test_one_label_is_exported_without_a_list(predictions, tmp_path):
    exported = predictions.export(tmp_path / "some.csv", label="slant")
    assert exported.summary == {"rows": 10, "total": 32}
    assert set(exported.to_pandas()["label"]) == {"slant"}


def test_a_review_leaves_out_what_an_earlier_result_labels(index, run, tmp_path):
    answered = index.select(tmp_path / "known.csv", where="label != 'slant'")
    picked = index.review(tmp_path / "page.html", model=run.model, labels=answered)
    assert {label_of(name) for name in picked.to_pandas()["image_id"]} == {"slant"}


def test_an_evaluation_has_its_metrics_and_its_predictions(run, holdout, tmp_path):
    evaluation = run.model.evaluate(holdout, tmp_path)
    assert evaluation.metrics == metrics(tmp_path)
    assert len(evaluation.predictions.to_arrow()) == 30


def test_an_explanation_needs_no_file(run, holdout):
    explanation = run.model.explain(holdout / "down/000.png")
    assert explanation.summary.startswith("down")
    assert explanation._repr_png_().startswith(b"\x89PNG")


def test_a_model_is_published_and_rolled_back(run, holdout, tmp_path):
    stricter = run.model.with_rule(tmp_path / "strict", {"decision.max_error": 0.5})
    run.model.publish(tmp_path / "live", holdout=holdout, class_floor={"down": 0.5})
    assert stricter.publish(tmp_path / "live", weaker_rule=True) != run.model.model_id
    assert Model.rollback(tmp_path / "live") == run.model.model_id


def test_a_model_is_not_published_from_a_folder_that_now_holds_another(run, model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    Model.load(run).save(tmp_path / "model")
    with pytest.raises(InputError, match="now holds another model"):
        loaded.publish(tmp_path / "live")


def test_images_are_forgotten_by_a_result(run, holdout, tmp_path):
    scored = run.model.score(holdout, tmp_path / "scored")
    (tmp_path / "gone.csv").write_text(f"path\n{holdout}/down/000.png\n")
    erased = spark_bovw.forget_images(tmp_path / "gone.csv", scored)
    assert (erased.images, erased.outputs) == (1, 1)
    assert len(scored.to_arrow()) == 29


def test_inspect_counts_the_classes(archive):
    assert spark_bovw.inspect(archive).counts == {(None, name): 10 for name in CLASSES}


def test_check_reports_the_driver(archive, tmp_path):
    assert "python" in spark_bovw.check(archive, tmp_path)["driver"]


@pytest.mark.every_engine
@pytest.mark.parametrize("name", ["index", "predictions"])
def test_a_table_becomes_a_data_frame_of_the_users_session(spark, request, name):
    result = request.getfixturevalue(name)
    frame = result.to_spark()
    assert frame.sparkSession is spark
    found = [row.asDict() for row in frame.sort("image_id").collect()]
    if name == "predictions":  # Spark gives a time in the local zone, and does not name that.
        found = [row | {"scored_at": row["scored_at"].astimezone()} for row in found]
    assert found == result.to_arrow().sort_by("image_id").to_pylist()
