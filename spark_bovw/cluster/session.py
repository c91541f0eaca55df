"""Starting Spark. Under spark-submit, the user's properties stand as they are."""

import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pyspark
from pyspark import SparkConf, SparkContext, SparkFiles

from spark_bovw.common import machine
from spark_bovw.errors import InputError, SetupError

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, ?\d+)?\]|-cluster\[.+\])?|yarn|(spark|k8s)://.+")
# The JVM only schedules and relays, so its optimising compiler would never repay its CPU time.
_SHORT_RUN_FLAGS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmn256m"
_S3_PROPERTIES = {
    "AWS_ACCESS_KEY_ID": "access.key",
    "AWS_SECRET_ACCESS_KEY": "secret.key",
    "AWS_SESSION_TOKEN": "session.token",
    "AWS_ENDPOINT_URL": "endpoint",
    "AWS_REGION": "endpoint.region",
}


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def check_master(master: str | None) -> None:
    if master and not _MASTER.fullmatch(master):
        raise InputError(
            f"--master {master} is none of local[N], spark://HOST:PORT, yarn, k8s://URL"
        )


def start_context(master: str | None) -> SparkContext:
    """Only the context: Spark SQL takes seconds more to start, and most jobs never use it."""
    if SparkContext._active_spark_context is not None:
        return SparkContext.getOrCreate()
    properties = {"spark.master": master} if master else {}
    if not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        properties = _own_properties(master or "local[*,4]")  # four attempts, as on a cluster
    context = SparkContext.getOrCreate(SparkConf().setAll(list(properties.items())))
    _share_s3_settings(context)
    return context


def shipped_file(name: str) -> str:
    """A file's path, where spark-submit's --files may have put it elsewhere than `name` says."""
    if is_submitted() and not Path(name).exists() and Path(SparkFiles.get(name)).is_file():
        return SparkFiles.get(name)
    return name


def require_java() -> None:
    needed = 17 if int(pyspark.__version__.split(".")[0]) >= 4 else 8
    home = os.environ.get("JAVA_HOME")
    found = f"JAVA_HOME={home} holds none" if home else "none was found"
    if java := shutil.which(str(Path(home, "bin", "java")) if home else "java"):
        answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
        if version := re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout):
            if int(version[1]) >= needed:
                return
            found = f"{java} is Java {version[1]}"
    raise SetupError(
        f"Spark needs Java {needed} or later, and {found}: install it (apt install "
        "openjdk-17-jre-headless, or brew install openjdk@17), or set JAVA_HOME to it"
    )


def _own_properties(master: str) -> dict[str, str]:
    quiet = Path(str(files("spark_bovw.cluster") / "log4j2.properties")).as_uri()
    properties = {
        "spark.master": master,
        "spark.app.name": "spark-bovw",
        # The work is done in Python processes, which need most of the memory.
        "spark.driver.memory": f"{max(1024, machine.memory() >> 23)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={quiet} {_SHORT_RUN_FLAGS}",
        "spark.ui.showConsoleProgress": "false",
        # The one query joins a few rows, in less time than it takes to generate code for it.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        properties["spark.ui.enabled"] = "false"
        if os.environ["PYSPARK_PYTHON"] == sys.executable:
            properties["spark.python.daemon.module"] = "spark_bovw.cluster.daemon"
            properties["spark.python.unix.domain.socket.enabled"] = "true"  # TCP adds 30 ms a task.
    return properties


def _share_s3_settings(context: SparkContext) -> None:
    """Hand Spark's fs.s3a properties, or else the driver's own, to pyarrow in every process."""
    properties = dict(context.getConf().getAll())
    for variable, name in _S3_PROPERTIES.items():
        if value := properties.get(f"spark.hadoop.fs.s3a.{name}"):
            if name == "endpoint" and "://" not in value:
                plain = properties.get("spark.hadoop.fs.s3a.connection.ssl.enabled") == "false"
                value = f"{'http' if plain else 'https'}://{value}"
            os.environ[variable] = value
        if variable in os.environ:
            context.environment.setdefault(variable, os.environ[variable])
