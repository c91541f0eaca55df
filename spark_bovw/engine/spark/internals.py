"""All that is used of pyspark's private parts. Its version is bounded, and both ends are tested."""

import re
from typing import Any

from pyspark import SparkContext
from pyspark.sql import SparkSession

_OWN = re.compile(r"AWS_|Set by Spark to default values")


def running_context() -> SparkContext | None:
    return SparkContext._active_spark_context


def connect_to_submitter() -> None:
    """Only after this does a `SparkConf` hold the properties that spark-submit was given."""
    SparkContext._ensure_initialized()


def hadoop_properties(context: SparkContext, pattern: str) -> dict[str, str]:
    """From Hadoop's files, from `spark.hadoop.*`, and from what a program has set since.

    Not Spark's copies of the `AWS_*` variables, which are as old as the JVM; nor the endpoint of
    Amazon's that Spark 3.5 puts in.
    """
    conf = _hadoop_configuration(context)
    found = dict(conf.getValByRegex(pattern)).items()
    return {k: v for k, v in found if not _OWN.search(" ".join(conf.getPropertySources(k) or ()))}


def on_default_file_system(context: SparkContext, path: str) -> str:
    java: Any = context._jvm
    parsed = java.org.apache.hadoop.fs.Path(path)
    whole = parsed.getFileSystem(_hadoop_configuration(context)).makeQualified(parsed)
    return str(whole.toString()).removeprefix("file:")


def _hadoop_configuration(context: SparkContext) -> Any:
    if session := SparkSession.getActiveSession():
        return session._jsparkSession.sessionState().newHadoopConf()
    return context._jsc.hadoopConfiguration()
