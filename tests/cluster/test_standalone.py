import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import BLOCKS, ROOT, TINY, verdicts
from tests.support.servers import (
    PACKED,
    QUICK_JVM,
    event_log,
    is_stalled,
    kill,
    properties,
    signal_python,
    submit,
    tasks_by_stage,
    wait_until,
)
from tests.support.standalone import Standalone

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The properties for an environment at a fixed path, where the hot loops compile only once."""
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "-xf", PACKED], cwd=folder, check=True)
    assert not (folder / "site/pyspark").exists()
    yield properties({"spark.pyspark.python": folder / "bin/python"})
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Standalone(tmp_path_factory.mktemp("cluster")) as standalone:
        standalone.add_worker()
        standalone.add_worker()
        yield standalone


@pytest.fixture
def on_cluster(cluster, unpacked, tmp_path):
    def submitted(job, *settings, more=(), **options):
        conf = event_log(tmp_path) | {
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.ui.enabled": "false",
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
        }
        spark = ["--master", cluster.url, *unpacked, *properties(conf)]
        spark += ["--properties-file", ROOT / "conf/spark/standalone.properties", *more]
        ended = submit(job, *settings, spark=spark, cwd=tmp_path, **options)
        assert ended.returncode == 0, ended.stdout[-5000:]

    return submitted


def test_check_fails_on_bare_workers(cluster, tmp_path):
    conf = {"spark.pyspark.python": "python3", "spark.pyspark.driver.python": "python"}
    bare = submit("check", spark=["--master", cluster.url, *properties(conf)], cwd=tmp_path)
    assert bare.returncode == 1
    assert "spark-bovw failed: PackageNotFoundError" in bare.stdout


def test_a_straggler_and_a_lost_worker_change_no_result(cluster, on_cluster, shard, calm, tmp_path):
    out, (slow, lost) = tmp_path / "out", cluster.workers
    speculation = {
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.5,
        "spark.speculation.task.duration.threshold": "8s",  # for a stage of one task
    }
    more = ["--files", TINY, *properties(speculation)]

    def wait_for(path):
        wait_until(lambda: any(out.glob(f"stages/{path}")) or job.done())

    with ThreadPoolExecutor(1) as pool:
        options = {"images": shard, "out": out, "config": TINY.name}
        job = pool.submit(on_cluster, "run", BLOCKS, more=more, **options)
        wait_for("encode/*/.started")
        signal_python(slow, signal.SIGSTOP)
        wait_for("encode/*/manifest.json")
        signal_python(slow, signal.SIGCONT)
        wait_for("kernels/*/.started")
        signal_python(lost, signal.SIGSTOP)
        wait_until(lambda: is_stalled(cluster.executor_log(1)) or job.done())
        kill(lost)
        job.result()
    assert verdicts(out / "test_predictions.parquet") == verdicts(calm / "test_predictions.parquet")
    tasks = tasks_by_stage(tmp_path)
    assert ("Success", True) in [task[1:] for task in tasks["encode"]]
    assert "ExecutorLostFailure" in [task[1] for stage in tasks.values() for task in stage]
    for stage in ("ingest", "extract", "dictionaries", "encode"):
        assert len({task[0] for task in tasks[stage]}) == 2
