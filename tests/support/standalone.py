"""A standalone Spark cluster."""

from contextlib import ExitStack

from tests.support.servers import QUICK_JVM, SPARK_HOME, bare_environment, free_port, serving


class Standalone(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.workers = []
        self._port = str(free_port())
        self.url = f"spark://127.0.0.1:{self._port}"

    def __enter__(self):
        self._start("master.Master", "127.0.0.1", "ALIVE", "--port", self._port)
        return self

    def add_worker(self):
        """Each has its own loopback address, as Spark speculates only across hosts."""
        host = f"127.0.0.{len(self.workers) + 2}"
        size = ["--cores", "1", "--memory", "2g", "--work-dir", self.folder / host]
        self.workers.append(self._start("worker.Worker", host, "registered", *size, self.url))

    def executor_log(self, number):
        return max((self.folder / f"127.0.0.{number + 2}").glob("app-*/*/stderr"))

    def _start(self, kind, host, ready, *more):
        environment = bare_environment() | {
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": host,
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
            "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM,
        }
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", host, "--webui-port", "0", *more]
        return self.enter_context(serving(command, self.folder / f"{host}.log", ready, environment))
