"""A model in a local MLflow store gives its own labels through each of MLflow's interfaces."""

import base64
import json
import os
import subprocess
import sys
from importlib.metadata import version
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import pytest

from spark_bovw import InputError, Model
from tests.support.commands import ROOT, metrics
from tests.support.images import collection, write_folder
from tests.support.pages import executed
from tests.support.servers import driver_environment, free_port, serving

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads it when it is imported.
mlflow = pytest.importorskip("mlflow")
flavour = pytest.importorskip("spark_bovw.mlflow")

pytestmark = pytest.mark.slow

IMAGES = list(collection(2, seed=9).values())
CELLS = [*IMAGES, b"junk"]
URI = "models:/stripes@champion"


@pytest.fixture(scope="module")
def logged(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
    with mlflow.start_run(experiment_id=mlflow.create_experiment("test", folder.as_uri())):
        info = flavour.log_model(
            Model.load(finished), name="model", registered_model_name="stripes"
        )
    mlflow.MlflowClient().set_registered_model_alias("stripes", "champion", "1")
    yield info
    mlflow.set_tracking_uri(None)


def check(rows, finished, nothing=None):
    assert [row["label"] for row in rows] == [*Model.load(finished).predict(IMAGES), nothing]
    assert [row["reason"] for row in rows] == [nothing] * len(IMAGES) + ["unsupported"]
    assert all(0 < row["probability"] <= 1 for row in rows[:-1])


def test_the_runs_settings_and_figures_are_logged_with_it(logged, finished):
    data = mlflow.get_run(logged.run_id).data
    assert data.params["channels.fine.words"] == "12"
    assert data.metrics["accuracy"] == metrics(finished)["accuracy"]
    assert logged.signature.inputs.input_names() == ["content"]


def test_load_model_gives_the_same_model(logged, finished):
    assert flavour.load_model(URI).model_id == Model.load(finished).model_id


def test_pyfunc(logged, finished):
    loaded = mlflow.pyfunc.load_model(URI)
    check(loaded.predict(pd.DataFrame({"content": CELLS})).to_dict("records"), finished)
    assert loaded.predict(pd.DataFrame({"content": [IMAGES[0], None]}))["reason"][1] == "missing"


def test_spark_udf(logged, finished, spark):
    frame = spark.createDataFrame([(cell,) for cell in CELLS], "content binary").coalesce(1)
    function = mlflow.pyfunc.spark_udf(spark, URI)
    check([row[0].asDict() for row in frame.select(function("content")).collect()], finished, "")


def test_an_http_endpoint(logged, finished, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "--model-uri", URI]
    command += ["--host", "127.0.0.1", "--port", str(port), "--env-manager", "local"]
    environment = driver_environment(MLFLOW_TRACKING_URI=mlflow.get_tracking_uri())
    records = [{"content": base64.b64encode(cell).decode()} for cell in CELLS]
    request = Request(
        f"http://127.0.0.1:{port}/invocations",
        json.dumps({"dataframe_records": records}).encode(),
        {"Content-Type": "application/json"},
    )
    with serving(command, tmp_path / "log", "Uvicorn running", environment):
        reply = build_opener(ProxyHandler({})).open(request).read()
    assert b"NaN" not in reply
    check(json.loads(reply)["predictions"], finished)


def test_a_saved_model_pins_its_libraries_and_carries_our_code(model, tmp_path):
    loaded = Model.load(model)
    flavour.save_model(loaded, tmp_path / "saved")
    assert os.fspath(loaded) == str(model)
    pins = (tmp_path / "saved/requirements.txt").read_text().split()
    assert f"numba=={version('numba')}" in pins
    assert all("==" in pin and "bovw" not in pin and "onnx" not in pin for pin in pins)
    script = (
        "import mlflow; mlflow.pyfunc.load_model('saved'); print(__import__('spark_bovw').__file__)"
    )
    used = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert used.startswith(str(tmp_path / "saved/code"))
    with pytest.raises(InputError, match="is not empty"):
        flavour.save_model(loaded, tmp_path / "saved")


def test_the_guides_programs_run(finished, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").symlink_to(finished)
    write_folder(tmp_path / "incoming", {"001.jpg": IMAGES[0]})
    names = executed(ROOT / "docs/production.md")
    assert list(names["answers"]["label"]) == ["across"]
    assert dict(names["counts"].collect()) == {"across": 1}
