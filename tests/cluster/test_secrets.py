"""Credentials that are given in URIs reach no file, page or message."""

import json
import shutil

import pytest

from spark_bovw import Model
from tests.support import stores
from tests.support.commands import ROOT, cli, metrics
from tests.support.extensions import as_dino, convolution, write_convolution
from tests.support.images import collection

pytestmark = pytest.mark.slow


def test_no_output_holds_the_key_of_a_networks_source_or_of_an_example(
    archive, tmp_path, monkeypatch
):
    file = tmp_path / "a.onnx"
    write_convolution(file)
    out = tmp_path / "out"
    messages = ""
    with stores.moto(tmp_path) as store:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        store.put("a.onnx", file.read_bytes())
        store.put("a.png", collection(1)["down/000.png"])
        server = store.environment["AWS_ENDPOINT_URL"].removeprefix("http://")
        uri = (
            f"s3://me:hush-hush@bucket/{{}}?region=us-east-1&scheme=http&endpoint_override={server}"
        )
        network = [f"{k}={v!r}" for k, v in as_dino(**convolution(uri.format("a.onnx"))).items()]
        for command in ("run", "index"):
            options = {"images": archive, "out": out / command, "config": "network-fast"}
            outcome = cli(command, *network, **options)
            messages += outcome.stdout + outcome.stderr
        for name in ("like.html", "like.csv"):
            examples = [uri.format("a.png"), archive / "down/001.png"]
            cli("similar", index=out / "index", image=examples, out=out / name)
    cli("run", images=archive, index=out / "index", out=out / "later")  # The store is gone now.
    assert metrics(out / "later")["described"] == 0
    assert "s3://bucket/a.onnx" in (out / "run/model/model.json").read_text()
    leaks = [
        file for file in out.rglob("*") if file.is_file() and b"hush-hush" in file.read_bytes()
    ]
    assert leaks == []
    assert "hush-hush" not in messages


def test_a_stored_models_key_is_not_passed_on(tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/format-2/models/network", tmp_path / "model")
    values = json.loads((model / "model.json").read_text())
    for each in values["recipe"]["descriptors"].values():
        if "source" in each:
            each["source"] = "s3://me:hush-hush@bucket/a.onnx"
    (model / "model.json").write_text(json.dumps(values))
    cli("publish", model=model, to=tmp_path / "out/published")
    Model.load(model).save(tmp_path / "out/saved")
    copies = [file.read_text() for file in tmp_path.glob("out/**/model.json")]
    assert ['"s3://bucket/a.onnx"' in text for text in copies] == [True, True]
