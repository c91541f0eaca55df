import json

import pytest

from spark_bovw import Model
from tests.support.airflow import Airflow
from tests.support.commands import ROOT, STAGES, TINY, metrics, rows, train
from tests.support.images import collection, write_folder

pytestmark = pytest.mark.slow

SECRET = "bm90IGEgcmVhbCBrZXk"
DESCRIBE = """
import json, airflow, bovw_indexing, bovw_scoring, bovw_training
dags = (module.dag for module in (bovw_indexing, bovw_scoring, bovw_training))
tasks = {dag.dag_id: [[t.task_id, t.retries] for t in dag.topological_sort()] for dag in dags}
print(json.dumps([airflow.__version__, tasks]))
"""
NIGHTS = """
import json, types, bovw_indexing
from datetime import datetime
context = {
    "params": bovw_indexing.dag.params.dump(),
    "dag_run": types.SimpleNamespace(run_type="scheduled", run_after=datetime(2026, 1, 1, 2)),
}
nights = (context | {"prev_start_date_success": last} for last in (None, datetime(2025, 12, 30, 2)))
print(json.dumps([bovw_indexing.index_options(each)["only"] for each in nights]))
"""


def test_the_dags_import_on_the_oldest_airflow(tmp_path):
    more = {"PYTHONPATH": str(ROOT / "deploy/airflow")}
    more |= {"SPARK_BOVW_SUBMIT": '{"deploy_mode": "cluster"}'}
    printed = Airflow(tmp_path, "yarn", "airflow-oldest", **more).run("python", "-c", DESCRIBE)
    assert json.loads(printed.splitlines()[-1]) == [
        "3.0.0",
        {
            "bovw_indexing": [["index", 2], ["duplicates", 2]],
            "bovw_scoring": [["predict", 2]],
            "bovw_training": [*([stage, 2] for stage in STAGES), ["publish", 0]],
        },
    ]


def test_from_training_through_the_gate_to_scheduled_scoring(archive, tmp_path):
    events = tmp_path / "events"
    events.mkdir()
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": str(events)}
    conf |= {"spark.eventLog.compress": "false", "spark.hadoop.fs.azure.account.key": SECRET}
    conf |= {"spark.yarn.tags": f"abfss://a@b.dfs.core.windows.net/c?sv=1&sig={SECRET[::-1]}"}
    airflow = Airflow(tmp_path, "local[2]", SPARK_BOVW_SUBMIT=json.dumps({"conf": conf}))
    run = tmp_path / "runs/first"
    published = tmp_path / "published"
    unseen = write_folder(tmp_path / "unseen", collection(4, seed=1))
    for stage in STAGES[:-2]:  # It is quicker here, and the DAG's tasks must then agree with it.
        train(archive, run, "classifier.c=5", command=stage)
    log = airflow.test(
        "bovw_training",
        images=archive,
        runs=run.parent,
        run_name=run.name,
        config=TINY,
        settings=["classifier.c=5"],
        holdout=unseen,
        published=published,
    )
    assert all(f"{stage}: skipped" in log for stage in STAGES[:-2])
    assert all(f"{stage}: done" in log for stage in STAGES[-2:])
    recorded = "".join(file.read_text("utf-8") for file in events.glob("*/events_*"))
    for text in (log, recorded):
        assert "fs.azure.account.key" in text
        assert SECRET not in text
        assert SECRET[::-1] not in text
    assert metrics(run)["c"] == 5
    assert Model.load(published).model_id == metrics(run)["model_id"]
    places = {"model": published, "images": unseen, "out": tmp_path / "scored"}
    airflow.test("bovw_scoring", only=["down", "slant"], **places)
    assert len(rows(tmp_path / "scored/predictions")) == 8


def test_a_nightly_run_lists_the_days_from_a_week_before_the_last_success(tmp_path):
    more = {"PYTHONPATH": str(ROOT / "deploy/airflow"), "SPARK_BOVW_DAILY_FOLDER": "%Y/%m/%d"}
    printed = Airflow(tmp_path, "yarn", **more).run("python", "-c", NIGHTS)
    days = [*(f"2025/12/{day}" for day in range(23, 32)), "2026/01/01"]
    assert json.loads(printed.splitlines()[-1]) == [None, days]
