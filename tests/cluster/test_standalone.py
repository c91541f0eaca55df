import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.commands import BLOCKS, ROOT, TINY, verdicts
from tests.support.servers import (
    PACKED,
    QUICK_JVM,
    event_log,
    is_stalled,
    kill,
    kill_executor,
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


@pytest.fixture
def cluster(tmp_path_factory):
    with Standalone(tmp_path_factory.mktemp("cluster")) as standalone:
        standalone.add_worker()
        standalone.add_worker()
        yield standalone


@pytest.fixture
def disturbed(cluster, unpacked, shard, calm, tmp_path):
    """A run that must end as the calm one did. Gives a wait for a condition, or for its end."""

    @contextmanager
    def running(more):
        conf = event_log(tmp_path) | {
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.ui.enabled": "false",
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.locality.wait": 0,  # Any stage of two tasks reaches the worker that is stopped.
        }
        spark = ["--master", cluster.url, "--files", TINY, *unpacked, *properties(conf | more)]
        spark += ["--properties-file", ROOT / "conf/spark/standalone.properties"]
        options = {"images": shard, "out": tmp_path / "out", "config": TINY.name}
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(submit, "run", BLOCKS, spark=spark, cwd=tmp_path, **options)
            yield lambda condition: wait_until(lambda: condition() or job.done())
        assert job.result().returncode == 0, job.result().stdout[-5000:]
        assert "starting again" not in job.result().stdout
        assert " INFO " not in job.result().stdout.partition("engine: spark")[2]
        assert None not in tasks_by_stage(tmp_path)  # Each has a title.
        name = "test_predictions.parquet"
        assert verdicts(tmp_path / "out" / name) == verdicts(calm / name)

    return running


def test_check_fails_on_bare_workers(cluster, tmp_path):
    conf = {"spark.pyspark.python": "python3", "spark.pyspark.driver.python": "python"}
    bare = submit("check", spark=["--master", cluster.url, *properties(conf)], cwd=tmp_path)
    assert bare.returncode == 1
    assert "spark-bovw failed: PackageNotFoundError" in bare.stdout


def test_a_straggler_changes_no_result(cluster, disturbed, tmp_path):
    speculation = {
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.5,
        "spark.speculation.task.duration.threshold": "8s",  # for a stage of one task
    }
    with disturbed(speculation) as wait_for:
        wait_for(lambda: any(tmp_path.glob("out/stages/encode/*/.started")))
        signal_python(cluster.workers[0], signal.SIGSTOP)
        wait_for(lambda: any(tmp_path.glob("out/stages/encode/*/manifest.json")))
        signal_python(cluster.workers[0], signal.SIGCONT)
    tasks = tasks_by_stage(tmp_path)["encode"]
    assert any(task.is_speculative and task.ending == "Success" for task in tasks)


def test_a_lost_worker_changes_no_result(cluster, disturbed, tmp_path):
    """Speculation would take the stopped task away before its worker is killed."""
    with disturbed({"spark.speculation": "false"}) as wait_for:
        wait_for(lambda: any(tmp_path.glob("out/stages/kernels/*/.started")))
        signal_python(cluster.workers[1], signal.SIGSTOP)
        wait_for(lambda: is_stalled(cluster.executor_log(1)))
        kill(cluster.workers[1])
    tasks = tasks_by_stage(tmp_path)
    assert "ExecutorLostFailure" in [task.ending for stage in tasks.values() for task in stage]
    for stage in ("ingest", "extract", "dictionaries", "encode"):
        assert len({task.executor for task in tasks[stage]}) == 2


def test_executors_that_are_killed_again_and_again_change_no_result(cluster, disturbed, tmp_path):
    """Spark's own limits allow four losses. Finished stages are not run again."""
    stages = ("ingest", "extract", "dictionaries", "encode", "kernels", "evaluate")
    with disturbed({}) as wait_for:
        for number, stage in enumerate(stages):
            worker = cluster.workers[number % 2]
            wait_for(lambda name=stage: any(tmp_path.glob(f"out/stages/{name}/*/.started")))
            wait_for(lambda worker=worker: kill_executor(worker))
    tasks = [task for stage in tasks_by_stage(tmp_path).values() for task in stage]
    assert len({task.executor for task in tasks}) > 5
    assert sum(task.ending != "Success" for task in tasks) < len(tasks) / 5
