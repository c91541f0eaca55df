import json
import shutil
import subprocess

import pytest

from spark_bovw import Model
from tests.support.commands import ROOT, STAGES, TINY, metrics, rows, train
from tests.support.servers import driver_environment

pytestmark = pytest.mark.slow

AIRFLOW = ROOT / "build/airflow/bin/airflow"


@pytest.fixture
def dag_test(tmp_path):
    environment = driver_environment(
        AIRFLOW_HOME=str(tmp_path / "airflow"),
        AIRFLOW__CORE__DAGS_FOLDER=str(ROOT / "deploy/airflow"),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="1",
        AIRFLOW_CONN_SPARK_DEFAULT='{"conn_type": "spark", "host": "local[2]"}',
        SPARK_BOVW_JOBS=str(ROOT / "jobs"),
    )
    subprocess.run([AIRFLOW, "db", "migrate"], env=environment, check=True, capture_output=True)

    def run(dag, passes, **params):
        command = [AIRFLOW, "dags", "test", dag, "--conf", json.dumps(params, default=str)]
        ended = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        log = ended.stdout + ended.stderr
        assert (ended.returncode == 0) == passes, log[-6000:]
        return log

    return run


def scenes(data, folder, part):
    for source in sorted(each for each in (data / "scene15").iterdir() if each.is_dir())[:3]:
        (folder / source.name).mkdir(parents=True, exist_ok=True)
        for file in sorted(source.iterdir())[part]:
            shutil.copy(file, folder / source.name)
    return folder


def test_from_a_failed_stage_through_the_gate_to_scheduled_scoring(dag_test, data, tmp_path):
    run, published = tmp_path / "runs/first", tmp_path / "published"
    params = {"runs": run.parent, "run_name": run.name, "published": published, "config": TINY}
    params |= {
        "images": scenes(data, tmp_path / "labelled", slice(20)),
        "settings": ["classifier.c=5"],
    }
    params |= {"holdout": scenes(data, tmp_path / "holdout", slice(20, 60))}

    obstacle = run / "stages/extract"
    train(params["images"], run, "classifier.c=5", command="ingest")
    obstacle.touch()
    log = dag_test("bovw_training", False, **params)
    assert log.count("error: ") >= 3  # The stage was tried three times.
    assert {folder.name for folder in obstacle.parent.iterdir()} == {"extract", "index", "ingest"}

    assert not published.exists()

    obstacle.unlink()
    log = dag_test("bovw_training", True, floor=0.5, **params)
    assert "ingest: skipped" in log
    assert all(f"{stage}: done" in log for stage in STAGES[1:])
    assert metrics(run)["c"] == 5
    assert Model.load(published).model_id == metrics(run)["model_id"]

    out = tmp_path / "scored"
    for count, new in ((4, 12), (5, 3)):
        incoming = scenes(data, tmp_path / "incoming", slice(60 + count - new // 3, 60 + count))
        dag_test("bovw_scoring", True, model=published, images=incoming, out=out)
        assert json.loads((out / "summary.json").read_text())["scored"] == new
        assert len(rows(out / "predictions")) == 3 * count
