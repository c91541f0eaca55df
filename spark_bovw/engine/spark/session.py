"""Starting Spark. Under spark-submit, every property that the user has set stands."""

import os
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from pyspark import SparkConf, SparkContext, SparkFiles

from spark_bovw.common import machine
from spark_bovw.engine.choice import is_submitted
from spark_bovw.engine.spark import internals
from spark_bovw.engine.spark.java import JAVA_OPTIONS, require_java
from spark_bovw.engine.tasks import set_variables
from spark_bovw.storage import settings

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
_UNSTATED_CORES, _MOST_CORES = 64, 4096


def start_context(master: str | None) -> SparkContext:
    if running := internals.running_context():
        share_storage_settings(running)
        return running
    properties = {"spark.master": master} if master else {}
    if not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        properties = _own_properties(master or "local[*]")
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


def expected_cores(stated_property: Callable[[str], str | None], present: int) -> int:
    """The cores that will be there, by Spark's properties. Only some may be `present` so far."""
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
    # In client mode, YARN sends them to the containers alone.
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
    if local := re.fullmatch(r"local(?:\[(\*|\d+)\])?", master):
        properties["spark.master"] = f"local[{local[1] or 1},4]"  # four attempts, as on a cluster
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        properties["spark.ui.enabled"] = "false"
        if os.environ["PYSPARK_PYTHON"] == sys.executable:
            properties["spark.python.daemon.module"] = "spark_bovw.engine.spark.daemon"
            properties["spark.python.unix.domain.socket.enabled"] = "true"  # TCP adds 30 ms a task.
    return properties


def share_storage_settings(context: SparkContext) -> None:
    """Hand Spark's settings for the stores, or else the driver's own, to every process."""
    found = settings.variables(internals.hadoop_properties(context, settings.PROPERTIES))
    set_variables(found)
    for name, value in found.items():
        if not context.getConf().contains(f"spark.executorEnv.{name}"):
            context.environment[name] = value
