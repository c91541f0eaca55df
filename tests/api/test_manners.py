"""What a program that calls the interface may rely on: its errors, its messages and its state."""

import inspect
import logging
import pickle
import re
import subprocess
import sys

import pandas as pd
import pytest

import spark_bovw
from spark_bovw import Index, InputError, Model, Run, errors
from spark_bovw.common.console import log
from spark_bovw.storage.location import Location
from tests.support.commands import TINY

MISTAKES = {
    "count must be from 2 to 500": lambda index, out: index.topics(out, 1),
    "a whole number; it is 2.5": lambda index, out: index.topics(out, 2.5),
    "method must be one of kmeans, nmf, lda": lambda index, out: index.topics(out, 3, method="pca"),
    "as_ must be one of": lambda index, out: index.select(out, as_="zip"),
    "count must be 1 or more": lambda index, out: index.select(out / "a.csv", count=0),
    "a .csv or .html file": lambda index, out: index.review(out / "page.txt"),
    "settings must be a mapping": lambda index, out: index.audit(out, settings=["seed=1"]),
    "does not apply": lambda index, out: index.audit(out, settings={"classifier": {"c": 1}}),
    "expected a path or a URI": lambda index, out: index.audit(None),
    "Save a table as": lambda index, out: index.duplicates(out, labels=pd.DataFrame({"path": []})),
    "is an index": lambda index, out: Run.train(index, out),
    "stage must be one of": lambda index, out: Run.train("photos", out, stage="fit"),
    "holds no index": lambda index, out: Index.load(out),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistaken_argument_is_refused_before_anything_is_written(index, tmp_path, message):
    with pytest.raises(InputError, match=re.escape(message)):
        MISTAKES[message](index, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_every_error_is_exported():
    for name, error in inspect.getmembers(errors, inspect.isclass):
        if issubclass(error, Exception):
            assert getattr(spark_bovw, name) is error


def test_every_exported_name_exists():
    assert all(getattr(spark_bovw, name).__name__ == name for name in spark_bovw.__all__)


def test_a_programs_own_handler_sees_no_credentials(monkeypatch):
    records = []
    handler = logging.Handler()
    handler.emit = records.append
    monkeypatch.setattr(log, "handlers", [handler])
    log.warning("cannot read %s", "s3://name:secret@bucket/a.png")
    assert [record.getMessage() for record in records] == ["cannot read s3://bucket/a.png"]


def test_a_pickled_model_holds_no_credentials(run):
    model = Model(Location.parse("s3://name:hunter2@bucket/model"), run.model._predictor)
    data = pickle.dumps(model)
    assert b"hunter2" not in data
    assert pickle.loads(data).model_id == model.model_id


SCRIPT = """
import logging, os, signal, sys
from spark_bovw import Index

def state():
    ours = logging.getLogger("spark_bovw")
    handlers = [*ours.handlers, *logging.root.handlers]
    return handlers, ours.level, ours.propagate, signal.getsignal(signal.SIGINT), dict(os.environ)

logging.basicConfig(format="%(name)s %(levelname)s %(message)s")
before = state()
index = Index.build(*sys.argv[1:])
index.select(index.path + ".csv", count=99)
assert state() == before
"""


def test_a_script_gets_warnings_through_logging_and_keeps_its_state(archive, tmp_path):
    command = [sys.executable, "-c", SCRIPT, archive, tmp_path / "index", TINY]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    warning = "spark_bovw WARNING --count is 99, but only 30 images are there to choose\n"
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", warning)


@pytest.mark.every_engine
def test_a_job_runs_on_the_active_session(spark, engine_name, index, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.engine.choice._has_spark_context", lambda: True)
    expected = "connect" if engine_name == "connect" else "spark"
    assert index.audit(tmp_path).summary["engine"] == expected


def test_the_users_next_spark_job_keeps_its_description(spark, engine_name, index, tmp_path):
    if engine_name == "connect":
        pytest.skip("Spark Connect has no descriptions of jobs")
    spark.sparkContext.setJobDescription("mine")
    index.audit(tmp_path, master="local[*]")
    assert spark.sparkContext.getLocalProperty("spark.job.description") == "mine"
