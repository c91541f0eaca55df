"""A standalone Spark cluster and an S3 server, on loopback, and spark-submit to reach them."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
from moto.server import create_backend_app
from werkzeug.serving import make_server

from spark_bovw.cluster.java import JAVA_OPTIONS
from tests.support.commands import ROOT, arguments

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
        time.sleep(0.002)


class Standalone:
    """Its workers have a bare Python, which cannot import the checkout, and no home folder."""

    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.folder, self.url, self.workers = folder, f"spark://127.0.0.1:{port}", []
        self._master = self._start("master.Master", "127.0.0.1", "ALIVE", "--port", str(port))

    @property
    def log(self):
        return (self.folder / "127.0.0.1.log").read_text()

    def add_worker(self):
        """Each has its own loopback address, as Spark speculates only across hosts."""
        host = f"127.0.0.{len(self.workers) + 2}"
        size = ["--cores", "1", "--memory", "2g", "--work-dir", self.folder / host]
        self.workers.append(self._start("worker.Worker", host, "registered", *size, self.url))

    def is_stalled(self, number):
        """Whether this worker's newest executor has a task, and has been silent for a while."""
        logs = (self.folder / f"127.0.0.{number + 2}").glob("app-*/*/stderr")
        text, silence = (log := max(logs)).read_text(), time.time() - log.stat().st_mtime
        return silence > 3 and text.rfind("Running task") > text.rfind("Finished task")

    def stop(self):
        for process in (*self.workers, self._master):
            kill(process)

    def _start(self, kind, host, ready, *more):
        environment = {
            "PATH": os.pathsep.join([f"{sys.base_prefix}/bin", os.defpath]),
            "HOME": "/dev/null",
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": host,
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM,
        } | {name: os.environ[name] for name in ("JAVA_HOME",) if name in os.environ}
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", host, "--webui-port", "0", *more]
        log = self.folder / f"{host}.log"
        with log.open("w") as file:
            process = psutil.Popen(
                command, env=environment, cwd=self.folder, stdout=file, stderr=file
            )
        wait_until(lambda: ready in log.read_text() or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text()
        return process


def signal_python(worker, number):
    """Stop or resume the Python processes under a worker, and leave its JVMs running."""
    for process in worker.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "python" in process.name():
                process.send_signal(number)


def kill(parent):
    if parent.poll() is None:
        for process in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        parent.wait()


@contextmanager
def s3_server(faults):
    """moto, which here wants credentials. `faults` counts down the GETs of a path that fail."""
    storage = create_backend_app("s3")

    def application(request, respond):
        path, status = request["PATH_INFO"], None
        if "HTTP_AUTHORIZATION" not in request:
            status = "403 Forbidden"
        elif request["REQUEST_METHOD"] == "GET" and faults.get(path):
            faults[path], status = faults[path] - 1, "500 Internal Server Error"
        if status is None:
            return storage(request, respond)
        respond(status, [("Content-Length", "0")])
        return []

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
