"""Starting Spark. Under spark-submit, every property that the user has set stands."""

import os
import re
import sys
import threading
from pathlib import Path
from urllib.parse import unquote

from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.sql import SparkSession

from spark_bovw.cluster import internals
from spark_bovw.cluster.java import JAVA_OPTIONS, ONLY_RELAYING, require_java
from spark_bovw.common import machine, stores
from spark_bovw.common.stores import settings
from spark_bovw.errors import InputError

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, ?\d+)?\]|-cluster\[.+\])?|yarn|(spark|k8s)://.+")
# Spark hides a property from its event log and web page if the name or the value matches. Its own
# pattern misses Azure's keys, and the credentials in a URI on the command line.
SECRETS = (
    "(?i)secret|password|token|access[._]?key|account[.]key|storage_key"
    "|sig(nature)?=|://[^/ ]*:[^ ]*@"
)
_DEFAULTS = {
    "spark.redaction.regex": SECRETS,
    # Else the tasks after a small shuffle queue for the one host that holds it.
    "spark.shuffle.reduceLocality.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # It walks the stack for each column.
}
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
_SQL = {
    # Spark cannot know how long a table from Python is, or that one row may be minutes of work.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.execution.topKSortFallbackThreshold": "100000",
    BATCH_ROWS: "10000",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    # On long chains of joins and windows, these take longer than small queries do.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "4096",
    # Queries then share their Python workers with RDDs, rather than starting a second set.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
}
SHORT_ROWS = 20_000  # Up to here, generating code and shuffling take longer than a query does.
_ROWS_PER_PARTITION = 100_000
_UNSTATED_CORES, _MOST_CORES = 64, 4096


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def check_master(master: str | None) -> None:
    if master and not _MASTER.fullmatch(master):
        raise InputError(
            f"--master {master} is none of local[N], spark://HOST:PORT, yarn, k8s://URL"
        )


def start_context(master: str | None, *, for_mllib: bool = False) -> SparkContext:
    if running := internals.running_context():
        share_storage_settings(running)
        return running
    properties = {"spark.master": master} if master else {}
    if not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        properties = _own_properties(
            master or "local[*,4]", for_mllib
        )  # four attempts, as on a cluster
    else:
        internals.connect_to_submitter()
    conf = SparkConf().setAll(list(properties.items()))
    for name, value in _DEFAULTS.items():
        conf.setIfMissing(name, value)
    context = SparkContext.getOrCreate(conf)
    share_storage_settings(context)
    if "spark.python.daemon.module" in properties:  # It starts now, while Spark SQL does.
        threading.Thread(target=context.range(1, numSlices=1).count).start()
    return context


def own_session() -> SparkSession:
    """One for our queries alone, so that its properties reach none of the user's."""
    session = SparkSession.builder.getOrCreate().newSession()
    for name, value in _SQL.items():
        session.conf.set(name, value)
    return session


def plan_for(session: SparkSession, rows: int) -> None:
    """Set how later queries are run, by the length of the longest table."""
    is_long, cores = rows > SHORT_ROWS, expected_cores(session.sparkContext)
    partitions = max(1 + rows // _ROWS_PER_PARTITION, min(cores, -(-rows // SHORT_ROWS)))
    session.conf.set("spark.sql.shuffle.partitions", str(partitions))
    session.conf.set("spark.sql.codegen.wholeStage", str(is_long).lower())
    session.conf.set("spark.sql.codegen.factoryMode", "FALLBACK" if is_long else "NO_CODEGEN")


def expected_cores(context: SparkContext) -> int:
    """The cores that will be there. `defaultParallelism` counts only those that are so far."""
    master = str(context.master)
    if master.startswith("local") and not master.startswith("local-cluster"):
        return context.defaultParallelism
    conf = context.getConf()

    def number(name: str) -> int:
        return int(conf.get(f"spark.{name}") or 0)

    executors = number("executor.instances")
    if (conf.get("spark.dynamicAllocation.enabled") or "").lower() == "true":
        executors = number("dynamicAllocation.maxExecutors")
    elif master.startswith("spark://"):
        executors = 0  # A standalone master gives every free core, up to spark.cores.max.
    stated = number("cores.max") or executors * (number("executor.cores") or 1)
    return max(context.defaultParallelism, min(stated, _MOST_CORES) or _UNSTATED_CORES)


def shipped_file(name: str) -> str:
    """A file's path, where spark-submit's --files may have put it elsewhere than `name` says."""
    if not is_submitted() or Path(name).exists():
        return name
    if Path(SparkFiles.get(name)).is_file():
        return SparkFiles.get(name)
    # In client mode, YARN sends them to the containers alone.
    for sent in (SparkConf().get("spark.yarn.dist.files") or "").split(","):
        uri, _, alias = sent.partition("#")
        if name == (alias or unquote(uri).rpartition("/")[2]):
            return uri
    return name


def _own_properties(master: str, for_mllib: bool) -> dict[str, str]:
    properties = {
        "spark.master": master,
        "spark.app.name": "spark-bovw",
        # The work is done in Python processes, which need most of the memory.
        "spark.driver.memory": f"{max(1024, machine.memory() >> 23)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.defaultJavaOptions": " ".join(
            [*JAVA_OPTIONS, *[ONLY_RELAYING] * (not for_mllib)]
        ),
        "spark.ui.showConsoleProgress": "false",
    }
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        properties["spark.ui.enabled"] = "false"
        if os.environ["PYSPARK_PYTHON"] == sys.executable:
            properties["spark.python.daemon.module"] = "spark_bovw.cluster.daemon"
            properties["spark.python.unix.domain.socket.enabled"] = "true"  # TCP adds 30 ms a task.
    return properties


def share_storage_settings(context: SparkContext) -> None:
    """Hand Spark's settings for the stores, or else the driver's own, to every process."""
    found = settings.variables(internals.hadoop_properties(context, settings.PROPERTIES))
    if found.items() - os.environ.items():
        os.environ.update(found)
        stores.connect.cache_clear()
    for name, value in found.items():
        if not context.getConf().contains(f"spark.executorEnv.{name}"):
            context.environment[name] = value
