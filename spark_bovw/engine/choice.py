"""Which engine a job runs on. Only the chosen one's libraries are imported."""

import os
import re
import sys
from contextlib import suppress

from spark_bovw.engine.base import Engine
from spark_bovw.errors import InputError, needing

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, ?\d+)?\]|-cluster\[.+\])?|yarn|(spark|k8s|sc)://.+")


def choose_engine(master: str | None = None) -> Engine:
    """Return the engine that `--master` names, else any available Spark, else the embedded one."""
    if master and not _MASTER.fullmatch(master):
        raise InputError(
            f"--master {master} is none of local[N], spark://HOST:PORT, yarn, k8s://URL and "
            "sc://HOST:PORT. Leave it out to work on this machine without Spark"
        )
    remote = master or os.environ.get("SPARK_REMOTE")
    uses_connect = master.startswith("sc://") if master else remote or _has_connect_session()
    if uses_connect:
        with needing("connect"):
            import grpc  # noqa: F401 - pyspark's own message would not name our extra.
        from spark_bovw.engine.spark.connect import ConnectEngine

        return ConnectEngine(remote)
    if master or is_submitted() or _has_spark_context():
        from spark_bovw.engine.spark.classic import ClassicEngine

        return ClassicEngine(master)
    from spark_bovw.engine.embedded import EmbeddedEngine

    return EmbeddedEngine()


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_in_spark_task() -> bool:
    module = sys.modules.get("pyspark.taskcontext")
    return module is not None and module.TaskContext.get() is not None


def _has_connect_session() -> bool:
    if module := sys.modules.get("pyspark.sql.connect.session"):
        with suppress(RuntimeError, sys.modules["pyspark.errors"].PySparkException):
            return bool(module.SparkSession.active())
    return False


def _has_spark_context() -> bool:
    if "pyspark" not in sys.modules:
        return False
    from spark_bovw.engine.spark.session import running_context

    return running_context() is not None
