"""Starting Spark. Under spark-submit, every property that the user has set stands.

No other module uses pyspark's private parts. Its version is bounded, and both ends are tested.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.sql import DataFrame, SparkSession

from spark_bovw.common import machine
from spark_bovw.engine.choice import is_submitted
from spark_bovw.engine.tasks import set_variables
from spark_bovw.errors import SetupError
from spark_bovw.storage import settings

# Spark hides a property from its event log and web page if the name or the value matches. Its own
# pattern misses Azure's keys, and the credentials in a URI on the command line.
SECRETS = (
    "(?i)secret|password|token|access[._]?key|account[.]key|storage_key"
    "|sig(nature)?=|://[^/ ]*:[^ ]*@|https?://[^ ]*[?]"
)
_DEFAULTS = {
    "spark.redaction.regex": SECRETS,
    # Else the tasks after a small shuffle queue for the one host that holds it.
    "spark.shuffle.reduceLocality.enabled": "false",
    # A lost executor counts against each of its tasks, and each stage that needs its rows. On spot
    # instances, Spark's own limit of four would end a sound job.
    "spark.task.maxFailures": "12",
    "spark.stage.maxConsecutiveAttempts": "100",
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # It walks the stack for each column.
}
_UNSTATED_CORES = 64
_MOST_CORES = 4096
_HERE = Path(__file__).parent
JAVA_OPTIONS = (
    f"-Dlog4j2.configurationFile={(_HERE / 'log4j2.properties').as_uri()}",
    # The JVM only schedules and relays, so its optimising compiler would never repay its CPU time.
    "-XX:TieredStopAtLevel=1",
    # That also shrinks the room for compiled code to 48 MB, which Spark fills within minutes.
    "-XX:ReservedCodeCacheSize=256m",
    "-XX:+UseSerialGC -Xmn256m",
    # The JVM loads only Spark's own classes, and verifying them would add two seconds to its start.
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
_OWN = re.compile(r"AWS_|Set by Spark to default values")


def start_context(master: str | None) -> SparkContext:
    if running := running_context():
        share_storage_settings(running)
        return running
    properties = {"spark.master": master} if master else {}
    if not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        properties = _own_properties(master or "local[*]")
    else:
        connect_to_submitter()
    conf = SparkConf().setAll(list(properties.items()))
    for name, value in _DEFAULTS.items():
        conf.setIfMissing(name, value)
    context = SparkContext.getOrCreate(conf)
    share_storage_settings(context)
    return context


def start_workers(context: SparkContext) -> None:
    """Have the workers for the first few tasks load our libraries, while the driver goes on."""

    def load(numbers: Iterable[int]) -> None:
        for _ in numbers:  # Spark ends a worker that leaves its input unread.
            with suppress(ImportError):  # The job's own tasks will fail too, and explain it.
                import_module("spark_bovw.engine.spark.classic")
                import_module("spark_bovw.engine.warming").warm_up()

    def run() -> None:
        count = min(context.defaultParallelism, machine.cores())
        context.setJobDescription("starting workers")
        with suppress(Py4JError):
            context.parallelize([*range(count)], count).foreachPartition(load)

    threading.Thread(target=run, daemon=True).start()


class CachedRows(NamedTuple):
    frame: DataFrame
    release: Callable[[], object]


def cache_rows(frame: DataFrame) -> CachedRows:
    """Keep a frame's rows on the executors, behind a plan that is one scan.

    `persist` would have Spark plan the frame's whole history again for each query.
    `localCheckpoint` cuts the plan, but also has the RDD forget how it was made, so that a lost
    executor fails the job. Withdrawing that second request leaves a cached RDD with its lineage.
    """
    scan = frame.localCheckpoint(eager=False)
    rdd = scan._jdf.queryExecution().logical().rdd()
    java: Any = scan.sparkSession._jvm
    getattr(rdd, "checkpointData_$eq")(java.scala.Option.empty())
    return CachedRows(scan, partial(rdd.unpersist, False))


def expected_cores(stated_property: Callable[[str], str | None], present: int) -> int:
    """The cores that Spark's properties ask for. `present` counts those that have joined so far."""
    master = stated_property("spark.master") or ""
    if master.startswith("local") and not master.startswith("local-cluster"):
        return present

    def number(name: str) -> int:
        return int(stated_property(f"spark.{name}") or 0)

    executors = number("executor.instances")
    if (stated_property("spark.dynamicAllocation.enabled") or "").lower() == "true":
        executors = number("dynamicAllocation.maxExecutors")
    elif master.startswith("spark://"):
        executors = 0  # A standalone master gives every free core, up to spark.cores.max.
    stated = number("cores.max") or executors * (number("executor.cores") or 1)
    return max(present, min(stated, _MOST_CORES) or _UNSTATED_CORES)


def shipped_file(name: str) -> str:
    """A file's path, where spark-submit's --files may have put it elsewhere than `name` says."""
    if not is_submitted() or Path(name).exists():
        return name
    if Path(SparkFiles.get(name)).is_file():
        return SparkFiles.get(name)
    # In client mode, YARN copies the files only to its containers, and not to the driver.
    for sent in (SparkConf().get("spark.yarn.dist.files") or "").split(","):
        uri, _, alias = sent.partition("#")
        if name == (alias or unquote(uri).rpartition("/")[2]):
            return uri
    return name


def _own_properties(master: str) -> dict[str, str]:
    properties = {
        "spark.master": master,
        "spark.app.name": "spark-bovw",
        # The work is done in Python processes, which need most of the memory.
        "spark.driver.memory": f"{max(1024, machine.memory() >> 23)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.defaultJavaOptions": " ".join(JAVA_OPTIONS),
        "spark.ui.showConsoleProgress": "false",
    }
    if local := re.fullmatch(r"local(?:\[(?P<cores>\*|\d+)\])?", master):
        cores = local["cores"] or 1
        properties["spark.master"] = f"local[{cores},4]"  # four attempts, as on a cluster
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        properties["spark.ui.enabled"] = "false"
        if os.environ["PYSPARK_PYTHON"] == sys.executable:
            properties["spark.python.daemon.module"] = "spark_bovw.engine.spark.daemon"
            properties["spark.python.unix.domain.socket.enabled"] = "true"  # TCP adds 30 ms a task.
    return properties


def share_storage_settings(context: SparkContext) -> None:
    """Pass Spark's storage settings, or else the driver's own, to every process."""
    found = settings.variables(hadoop_properties(context, settings.PROPERTIES))
    set_variables(found)
    for name, value in found.items():
        if not context.getConf().contains(f"spark.executorEnv.{name}"):
            context.environment[name] = value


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
        "openjdk-17-jre-headless, or brew install openjdk@17), set JAVA_HOME to it, or leave "
        "out --master to work on this machine without Spark"
    )


def running_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def connect_to_submitter() -> None:
    """Attach to spark-submit's JVM. Only then does a `SparkConf` hold the submitted properties."""
    SparkContext._ensure_initialized()


def hadoop_properties(context: SparkContext, pattern: str) -> dict[str, str]:
    """Return the Hadoop properties whose names match the pattern.

    They come from Hadoop's files, from `spark.hadoop.*`, and from what a program has set since.
    Left out are Spark's copies of the `AWS_*` variables, which date from the JVM's start, and the
    default Amazon endpoint that Spark 3.5 adds.
    """
    conf = _hadoop_configuration(context)

    def is_sparks_own(name: str) -> bool:
        sources = conf.getPropertySources(name) or ()
        return bool(_OWN.search(" ".join(sources)))

    found = dict(conf.getValByRegex(pattern))
    return {name: value for name, value in found.items() if not is_sparks_own(name)}


def on_default_file_system(context: SparkContext, path: str) -> str:
    java: Any = context._jvm
    parsed = java.org.apache.hadoop.fs.Path(path)
    whole = parsed.getFileSystem(_hadoop_configuration(context)).makeQualified(parsed)
    return str(whole.toString()).removeprefix("file:")


def _hadoop_configuration(context: SparkContext) -> Any:
    if session := SparkSession.getActiveSession():
        return session._jsparkSession.sessionState().newHadoopConf()
    return context._jsc.hadoopConfiguration()
