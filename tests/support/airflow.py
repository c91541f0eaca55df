"""Airflow, in environments of its own, with no server."""

import json
import subprocess

from tests.support.commands import ROOT
from tests.support.servers import BUILD, driver_environment


class Airflow:
    def __init__(self, folder, master, name="airflow", **more):
        self.bin = BUILD / name / "bin"
        self._folder = folder
        self.environment = driver_environment(
            AIRFLOW_HOME=str(folder / "airflow"),
            AIRFLOW__CORE__DAGS_FOLDER=str(ROOT / "deploy/airflow"),
            AIRFLOW__CORE__LOAD_EXAMPLES="false",
            AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="1",
            AIRFLOW_CONN_SPARK_DEFAULT=json.dumps({"conn_type": "spark", "host": master}),
            SPARK_BOVW_JOBS=str(ROOT / "jobs"),
            **more,
        )

    def run(self, program, *words):
        ended = subprocess.run(
            [self.bin / program, *words],
            env=self.environment,
            cwd=self._folder,
            capture_output=True,
            text=True,
            check=False,
        )
        assert ended.returncode == 0, (ended.stdout + ended.stderr)[-6000:]
        return ended.stdout

    def test(self, dag, **params):
        if not (self._folder / "airflow/airflow.db").exists():
            self.run("airflow", "db", "migrate")
        return self.run("airflow", "dags", "test", dag, "--conf", json.dumps(params, default=str))
