"""spark-submit on YARN. Containers have a bare Python, and all files are on HDFS."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hdfs_native import Client

from spark_bovw.storage.location import Location
from tests.support.airflow import Airflow
from tests.support.commands import BLOCKS, ROOT, TINY, arguments, rows, verdicts
from tests.support.extensions import EXTENDED, WITH_NETWORK
from tests.support.hadoop import USER, mini_cluster
from tests.support.servers import (
    PACKED,
    QUICK_JVM,
    SPARK_HOME,
    event_log,
    is_stalled,
    kill,
    properties,
    signal_python,
    submit,
    tasks_by_stage,
    wait_until,
)

pytestmark = pytest.mark.slow

IMAGES = "hdfs:/images/all.tar"
FILES = {"client": "yarn.properties", "cluster": "yarn-cluster.properties"}


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory, shard):
    with mini_cluster(tmp_path_factory.mktemp("hadoop")) as started:
        assert started.log_folder
        Location.parse(f"{started.url}/images/all.tar").write(shard.read_bytes())
        # A public file is unpacked once on each node, for all jobs.
        Location.parse(f"{started.url}/{PACKED.name}").write(PACKED.read_bytes())
        yield started


@pytest.fixture
def conf(tmp_path):
    return event_log(tmp_path) | {
        "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*",
        "spark.yarn.maxAppAttempts": 1,
        "spark.yarn.report.interval": "200ms",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        # Containers do not inherit these, and other kernels would round otherwise than local mode.
        **{f"spark.executorEnv.{k}": v for k, v in os.environ.items() if k.startswith("OPENBLAS")},
        "spark.executor.instances": 1,
        "spark.executor.cores": 2,
        "spark.ui.enabled": "false",
        **{f"spark.{each}.defaultJavaOptions": QUICK_JVM for each in ("executor", "yarn.am")},
    }


@pytest.fixture
def on_yarn(hadoop, conf, driver, tmp_path):
    def submitted(mode, job, *settings, more=(), fails=False, **options):
        spark = ["--properties-file", ROOT / "conf/spark" / FILES[mode], *properties(conf), *more]
        spark += ["--archives", f"hdfs:///{PACKED.name}#environment"]
        environment = driver | hadoop.environment
        ended = submit(
            job, *settings, spark=spark, environment=environment, cwd=tmp_path, **options
        )
        output = ended.stdout + (driver_output(hadoop) if mode == "cluster" else "")
        assert (ended.returncode != 0) == fails, output[-6000:]
        return output

    return submitted


def logs(hadoop, pattern):
    """Of the newest application."""
    newest = max(hadoop.log_folder.glob("application_*"), key=lambda each: each.name)
    return sorted(newest.glob(pattern))


def driver_output(hadoop):
    return "".join(file.read_text() for file in logs(hadoop, "*_000001/stdout"))


def executor(hadoop):
    """The process of the newest, and its log."""
    for process in reversed(hadoop.process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            if process.name() == "java" and "--executor-id" in process.cmdline():
                return process, logs(hadoop, f"{Path(process.cwd()).name}/stderr")[0]
    raise AssertionError("there is no executor")


def fetched(hadoop, path):
    return Location.parse(hadoop.url + path)


def test_check_finds_the_packed_environment_and_hdfs(on_yarn):
    report = on_yarn("cluster", "check", images=IMAGES, out="hdfs:///check")
    assert report.count("brightness 1.0, overlap 1.0, peak 1.0") == report.count("onnxruntime") == 2
    assert report.count("\nexecutor ") == 1


def test_run_and_predict_equal_local_mode(on_yarn, hadoop, calm, tmp_path):
    """A container is killed as it encodes."""
    mode = "cluster"
    out = "/runs/first"
    client = Client(hadoop.url)
    with ThreadPoolExecutor(1) as pool:
        options = {"images": IMAGES, "out": f"hdfs:{out}", "config": TINY.name}
        job = pool.submit(on_yarn, mode, "run", BLOCKS, more=["--files", TINY], **options)
        stage = Location.parse(f"{hadoop.url}{out}/stages/encode")
        wait_until(lambda: stage.stat() or job.done())
        process, log = executor(hadoop)
        signal_python(process, signal.SIGSTOP)
        wait_until(lambda: is_stalled(log) or job.done())
        kill(process)
        job.result()
    endings = {task.ending for task in tasks_by_stage(tmp_path)["encode"]}
    assert "ExecutorLostFailure" in endings
    on_yarn(mode, "predict", model=f"hdfs:{out}", images=IMAGES, out=f"hdfs:{out}")
    for name in ("test_predictions.parquet", "predictions"):
        assert verdicts(fetched(hadoop, f"{out}/{name}")) == verdicts(calm / name)
    assert {each.owner for each in client.list_status(out, recursive=True)} == {USER}
    assert not [each for each in tmp_path.iterdir() if not each.name.startswith(("app", ".app"))]


def test_an_index_is_shared_with_executors_that_come_late(on_yarn, hadoop, driver, shard, tmp_path):
    """They get the plug-ins from the packed environment, and the network from the driver."""
    late = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.executor.instances": 0,
        "spark.dynamicAllocation.maxExecutors": 2,
        "spark.executor.cores": 1,
    }
    options = {"images": IMAGES, "out": "hdfs:/late", "config": EXTENDED}
    on_yarn("client", "index", *WITH_NETWORK, more=properties(late), **options)
    assert len({task.executor for task in tasks_by_stage(tmp_path)["encode"]}) == 2
    words = arguments("index", *WITH_NETWORK, images=shard, out=tmp_path / "local", config=EXTENDED)
    subprocess.run([sys.executable, "-m", "spark_bovw", *words], env=driver, check=True)
    assert rows(fetched(hadoop, "/late/vectors")) == rows(tmp_path / "local/vectors")


@pytest.mark.parametrize("mode", FILES)
def test_a_failed_job_fails_spark_submit(mode, on_yarn):
    output = on_yarn(mode, "run", images="hdfs:/nowhere", out="hdfs:/failed", fails=True)
    assert "error: hdfs:///nowhere does not exist" in output


def test_the_nightly_dag_indexes_and_finds_duplicates_in_cluster_mode(
    hadoop, conf, files, tmp_path
):
    for path, data in (files | {"copy.png": files["down/000.png"]}).items():
        Location.parse(f"{hadoop.url}/nightly/{path}").write(data)
    submitting = {
        "deploy_mode": "cluster",
        "archives": f"hdfs:///{PACKED.name}#environment",
        "properties_file": str(ROOT / "conf/spark" / FILES["cluster"]),
        "files": str(TINY),
        "conf": conf,
    }
    airflow = Airflow(
        tmp_path, "yarn", SPARK_BOVW_SUBMIT=json.dumps(submitting), **hadoop.environment
    )
    places = {"images": "hdfs:/nightly", "index": "hdfs:/index", "duplicates": "hdfs:/copies"}
    airflow.test("bovw_indexing", config=TINY.name, **places)
    found = rows(fetched(hadoop, "/copies/duplicates"))
    assert found["copy.png"]["group"] == found["down/000.png"]["group"]
