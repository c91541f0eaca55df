"""Starting and ending servers on loopback, and spark-submit to reach them."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pyspark

from spark_bovw.engine.spark.session import JAVA_OPTIONS
from tests.support.commands import ROOT, arguments

BUILD = ROOT / "build"
PACKED = BUILD / "environment.tar.gz"
SPARK_HOME = Path(pyspark.__file__).parent
QUICK_JVM = " ".join(JAVA_OPTIONS[1:])


def driver_environment(**more):
    """As in a shell where the project's environment is active."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return (
        inherited
        | {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SUBMIT_OPTS": QUICK_JVM}
        | more
    )


def submit(job, *settings, spark=(), environment=None, cwd=None, **options):
    command = [SPARK_HOME / "bin/spark-submit", *spark, ROOT / f"jobs/{job}.py"]
    return subprocess.run(
        [*command, *arguments(job, *settings, **options)[1:]],
        env=environment or driver_environment(),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=500,
        check=False,
    )


def properties(values):
    return [word for name, value in values.items() for word in ("--conf", f"{name}={value}")]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def bare_environment():
    """Its Python cannot import the checkout, and it has no home folder."""
    java = {name: os.environ[name] for name in ("JAVA_HOME",) if name in os.environ}
    path = os.pathsep.join([f"{sys.base_prefix}/bin", os.defpath])
    return {"PATH": path, "HOME": "/dev/null"} | java


def logged_so_far(log):
    """The text of a log that is still being written, and so may end in half a character."""
    return log.read_text("utf-8", errors="replace")


@contextmanager
def serving(command, log, ready, environment=None):
    """A server, once its log shows the text `ready`."""
    with log.open("w") as file:
        process = psutil.Popen(command, env=environment, cwd=log.parent, stdout=file, stderr=file)
    try:
        wait_until(lambda: ready in logged_so_far(log) or process.poll() is not None, 120)
        assert process.poll() is None, logged_so_far(log)[-5000:]
        yield process
    finally:
        kill(process)


@contextmanager
def connect_server(folder):
    """The URL of a Spark Connect server."""
    port = free_port()
    main = "org.apache.spark.sql.connect.service.SparkConnectServer"
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.driver.memory": "2g",
    }
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2,2]", "--class", main]
    command += [*properties(conf), "spark-internal"]
    environment = driver_environment(PYSPARK_PYTHON=sys.executable)
    with serving(command, folder / "connect.log", "Spark Connect server started", environment):
        yield f"sc://127.0.0.1:{port}"


def signal_python(worker, number):
    """Stop or resume the Python processes under a worker, and leave its JVMs running."""
    for process in worker.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "python" in process.name():
                process.send_signal(number)


def kill(parent):
    with suppress(psutil.NoSuchProcess):
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        parent.wait()


def kill_executor(worker):
    """Kill a worker's executor, if it has begun to run our tasks. Returns whether it had."""
    for executor in worker.children():
        with suppress(psutil.NoSuchProcess):
            if processes := executor.children(recursive=True):
                for process in [executor, *processes]:
                    process.send_signal(signal.SIGKILL)
                return True
    return False


def event_log(folder):
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.dir": folder.as_uri(),
    }


class Task(NamedTuple):
    executor: str
    ending: str
    is_speculative: bool


def tasks_by_stage(folder):
    """The tasks in Spark's event logs, by the name of our stage."""
    names = {}
    tasks = defaultdict(list)
    for log in folder.glob("app*"):
        for event in map(json.loads, log.read_text().splitlines()):
            if event["Event"] == "SparkListenerJobStart":
                title = event["Properties"].get("spark.job.description")
                names |= dict.fromkeys(event["Stage IDs"], title)
            if event["Event"] == "SparkListenerTaskEnd":
                info = event["Task Info"]
                reason = event["Task End Reason"]["Reason"]
                task = Task(info["Executor ID"], reason, info["Speculative"])
                tasks[names[event["Stage ID"]]].append(task)
    return tasks


def is_stalled(log):
    """Whether an executor has a task, and has been silent for a while."""
    text = logged_so_far(log)
    silence = time.time() - log.stat().st_mtime
    return silence > 3 and text.rfind("Running task") > text.rfind("Finished task")
