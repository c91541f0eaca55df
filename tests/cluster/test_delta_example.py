"""The example that labels a Delta table, under spark-submit with Delta Lake's own library."""

import subprocess

import pytest
from deltalake import DeltaTable

from tests.support.commands import ROOT
from tests.support.delta import write_delta
from tests.support.images import collection, label_of
from tests.support.servers import bare_environment, properties

pytestmark = pytest.mark.slow

PROGRAMS = ROOT / "build/lowest/bin"
WITH_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": 2,
    "spark.ui.enabled": "false",
}


def test_each_run_appends_the_labels_of_the_new_rows(model, tmp_path):
    files = collection(2, seed=3)
    jars = ",".join(map(str, (ROOT / "build/delta").glob("*.jar")))
    command = [PROGRAMS / "spark-submit", "--jars", jars, *properties(WITH_DELTA)]
    command += [ROOT / "examples/score_delta_table.py", model, tmp_path / "in", tmp_path / "out"]
    environment = bare_environment() | {"PYSPARK_PYTHON": str(PROGRAMS / "python")}
    environment["PATH"] = f"{PROGRAMS}:{environment['PATH']}"
    for added in (files, {"bad": b""}):
        columns = {"path": list(added), "content": list(added.values())}
        write_delta(tmp_path / "in", columns, mode="append")
        ended = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert ended.returncode == 0, (ended.stdout + ended.stderr)[-5000:]
    found = DeltaTable(tmp_path / "out").to_pyarrow_table().to_pylist()
    expected = [(path, label_of(path), None) for path in files] + [("bad", None, "empty")]
    assert sorted((row["path"], row["label"], row["reason"]) for row in found) == sorted(expected)
