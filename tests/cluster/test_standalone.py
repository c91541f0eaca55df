import json
import os
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.commands import PLUG_INS, ROOT, TINY, arguments, cli, rows, train, verdicts
from tests.support.extensions import EXTENDED, WITH_NETWORK, register_plug_ins
from tests.support.images import collection, write_tar
from tests.support.servers import (
    QUICK_JVM,
    Standalone,
    driver_environment,
    kill,
    properties,
    signal_python,
    submit,
    wait_until,
)

pytestmark = pytest.mark.slow

BLOCKS = "kernels.block_size=300"


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    file = tmp_path_factory.mktemp("packed") / "environment.tar.gz"
    subprocess.run(
        [ROOT / "deploy/pack-environment.sh", file, PLUG_INS], env=driver_environment(), check=True
    )
    yield file
    file.unlink()


@pytest.fixture(scope="module")
def unpacked(packed):
    """The properties for an environment at a fixed path, where the hot loops compile only once."""
    subprocess.run(["tar", "-xf", packed], cwd=packed.parent, check=True)
    assert not (packed.parent / "site/pyspark").exists()
    yield properties({"spark.pyspark.python": packed.parent / "bin/python"})
    shutil.rmtree(packed.parent / "site")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    standalone = Standalone(tmp_path_factory.mktemp("cluster"))
    try:
        standalone.add_worker()
        standalone.add_worker()
        yield standalone
    finally:
        standalone.stop()


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    return write_tar(tmp_path_factory.mktemp("shard") / "all.tar", collection(500))


@pytest.fixture(scope="module")
def local(shard, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    train(shard, out, BLOCKS)
    cli("predict", model=out, images=shard, out=out)
    return out


@pytest.fixture
def driver(tmp_path):
    """The environment of a driver that has the plug-ins."""
    (site := tmp_path / "site").mkdir()
    register_plug_ins(site)
    return driver_environment(PYTHONPATH=os.pathsep.join(map(str, (site, PLUG_INS))))


def submitted(cluster, python, folder, job, *settings, more=(), **options):
    conf = {
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.dir": folder,
        "spark.ui.enabled": "false",
    }
    if cores := sum(worker.poll() is None for worker in cluster.workers):
        conf |= {"spark.cores.max": cores, "spark.scheduler.minRegisteredResourcesRatio": 1}
    spark = ["--master", cluster.url, *python, *properties(conf)]
    spark += ["--properties-file", ROOT / "conf/spark/standalone.properties", *more]
    ended = submit(job, *settings, spark=spark, cwd=folder, **options)
    assert ended.returncode == 0, ended.stdout[-5000:]
    return ended.stdout


@pytest.fixture
def on_cluster(cluster, unpacked, tmp_path):
    return partial(submitted, cluster, unpacked, tmp_path)


def tasks_by_stage(folder):
    """From Spark's event logs: (host, how it ended, whether speculative) for each task."""
    names, tasks = {}, defaultdict(list)
    for log in folder.glob("app-*"):
        for event in map(json.loads, log.read_text().splitlines()):
            if event["Event"] == "SparkListenerJobStart":
                names |= dict.fromkeys(
                    event["Stage IDs"], event["Properties"].get("spark.job.description")
                )
            if event["Event"] == "SparkListenerTaskEnd":
                info, reason = event["Task Info"], event["Task End Reason"]["Reason"]
                tasks[names[event["Stage ID"]]].append((info["Host"], reason, info["Speculative"]))
    return tasks


def test_check_fails_on_bare_workers_and_passes_with_the_archive(
    cluster, packed, driver, shard, tmp_path
):
    conf = {"spark.pyspark.python": "python3", "spark.pyspark.driver.python": "python"}
    bare = submit("check", spark=["--master", cluster.url, *properties(conf)], cwd=tmp_path)
    assert bare.returncode == 1
    assert "spark-bovw failed: PackageNotFoundError" in bare.stdout
    shipped = ["--archives", f"{packed}#environment"]
    report = submitted(
        cluster, shipped, tmp_path, "check", environment=driver, images=shard, out=tmp_path / "out"
    )
    assert report.count("brightness 1.0, overlap 1.0, peak 1.0") == report.count("onnxruntime") == 3
    assert report.count("\nexecutor ") == 2


def test_the_cluster_equals_local_mode_and_both_workers_work(on_cluster, shard, local, tmp_path):
    out = tmp_path / "out"
    on_cluster("run", BLOCKS, more=["--files", TINY], images=shard, out=out, config=TINY.name)
    on_cluster("predict", model=out / "model", images=shard, out=out)
    for name in ("test_predictions.parquet", "predictions"):
        assert verdicts(out / name) == verdicts(local / name)
    hosts = {
        stage: len({task[0] for task in tasks}) for stage, tasks in tasks_by_stage(tmp_path).items()
    }
    distributed = ("ingest", "extract", "dictionaries", "encode", "kernels", "evaluate", "predict")
    assert hosts == dict.fromkeys(distributed, 2)


def test_an_index_is_shared_with_a_worker_that_joins_late(unpacked, driver, shard, tmp_path):
    """No executor is there as the job starts, and nothing says how many will be.

    The executors get the plug-ins from the packed environment, and the network from the driver.
    """
    out, late = tmp_path / "out", Standalone(tmp_path)
    try:
        with ThreadPoolExecutor(1) as pool:
            options = {"images": shard, "out": out, "config": EXTENDED, "environment": driver}
            job = pool.submit(
                submitted, late, unpacked, tmp_path, "index", *WITH_NETWORK, **options
            )
            wait_until(lambda: "Registered app" in late.log or job.done())
            late.add_worker()
            late.add_worker()
            job.result()
    finally:
        late.stop()
    tasks = tasks_by_stage(tmp_path)["encode"]
    assert len(tasks) >= len({file.name for file in out.glob("_index/encodings/*/*.parquet")}) >= 6
    assert len({task[0] for task in tasks}) == 2
    words = arguments("index", *WITH_NETWORK, images=shard, out=tmp_path / "local", config=EXTENDED)
    subprocess.run([sys.executable, "-m", "spark_bovw", *words], env=driver, check=True)
    assert rows(out / "vectors") == rows(tmp_path / "local/vectors")


def disturbed(on_cluster, shard, out, disturb, more=()):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(
            on_cluster, "run", BLOCKS, more=more, images=shard, out=out, config=TINY.as_uri()
        )
        disturb(lambda path: wait_until(lambda: any(out.glob(f"stages/{path}")) or job.done()))
        job.result()
    return verdicts(out / "test_predictions.parquet")


def test_a_straggler_is_overtaken_by_speculation(cluster, on_cluster, shard, local, tmp_path):
    def stall(wait_for):
        wait_for("encode/*/.started")
        signal_python(cluster.workers[0], signal.SIGSTOP)
        wait_for("encode/*/manifest.json")
        signal_python(cluster.workers[0], signal.SIGCONT)

    speculation = properties(
        {
            "spark.speculation": "true",
            "spark.speculation.quantile": 0.5,
            "spark.speculation.task.duration.threshold": "5s",  # for a stage of one task
        }
    )
    found = disturbed(on_cluster, shard, tmp_path / "out", stall, speculation)
    assert found == verdicts(local / "test_predictions.parquet")
    assert ("127.0.0.3", "Success", True) in tasks_by_stage(tmp_path)["encode"]


def test_workers_killed_in_encode_and_in_kernels(cluster, on_cluster, shard, local, tmp_path):
    def murder(wait_for):
        for number, stage in enumerate(("encode", "kernels")):
            wait_for(f"{stage}/*/.started")
            signal_python(cluster.workers[number], signal.SIGSTOP)
            wait_until(partial(cluster.is_stalled, number), 90)
            kill(cluster.workers[number])

    cluster.add_worker()
    assert disturbed(on_cluster, shard, tmp_path / "out", murder) == verdicts(
        local / "test_predictions.parquet"
    )
    tasks = tasks_by_stage(tmp_path)
    assert ("127.0.0.2", "ExecutorLostFailure", False) in tasks["encode"]
    assert ("127.0.0.3", "ExecutorLostFailure", False) in tasks["kernels"]
