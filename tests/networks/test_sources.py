import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spark_bovw.cluster import executors
from spark_bovw.config.loading import load_settings
from spark_bovw.networks import sources
from spark_bovw.networks.preparation import with_weights
from tests.support.commands import cli
from tests.support.extensions import DINOV2, TINY_DINOV2, as_dino, convolution, write_convolution

PREPARE = """
from spark_bovw.config.loading import load_settings
from spark_bovw.networks.preparation import with_weights
changes = {"descriptors.dino": {"size": [32, 24], "length": 32}}
print(with_weights(load_settings("network", changes)).networks["dino"].sha256)
"""


def prepared(settings, stored=()):
    return with_weights(load_settings("network", as_dino(**settings)), stored)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = DINOV2 / self.path.removeprefix("/facebook/dinov2-small/resolve/main/")
        self.server.asked.append(self.path)
        if self.server.is_down or not file.is_file():
            self.send_error(403)
            return b""
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(file.read_bytes()).hexdigest()}"')
        self.send_header("Content-Length", str(file.stat().st_size))
        self.end_headers()
        return file.read_bytes()

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.mark.slow
def test_the_hub_is_asked_once_and_a_failure_says_what_to_fetch(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        outcomes = []
        for hub.is_down in (True, False, True):
            hub.asked, command = [], [sys.executable, "-c", PREPARE]
            outcomes.append(
                subprocess.run(command, env=environment, capture_output=True, text=True)
            )
        hub.shutdown()
    assert "Download config.json and model.safetensors from" in outcomes[0].stderr
    expected = prepared(TINY_DINOV2).networks["dino"].sha256
    assert [each.stdout.strip() for each in outcomes[1:]] == [expected] * 2
    assert hub.asked == []


def test_stored_weights_serve_unless_the_file_is_there_and_no_hash_is_given(tmp_path):
    write_convolution(file := tmp_path / "a.onnx")
    first = prepared(convolution(file))
    write_convolution(file, seed=1)
    assert prepared(convolution(file), [first]) != first
    assert with_weights(load_settings(inherited=first), [first]) == first
    file.unlink()
    assert prepared(convolution(file), [first]) == first


def test_weights_beside_the_file_are_taken_in(tmp_path):
    write_convolution(tmp_path / "a.onnx", save_as_external_data=True, location="a.data")
    graph = prepared(convolution(tmp_path / "a.onnx")).networks["dino"].graph
    assert (tmp_path / "a.data").read_bytes() in graph.data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    write_convolution(folder / "a.onnx")
    write_convolution(folder / "last.onnx", (1, 24, 32, 3))
    write_convolution(folder / "bare.onnx", save_as_external_data=True, location="gone")
    (folder / "gone").unlink()
    (folder / "page.onnx").write_text("<html>Sign in</html>")
    (folder / "empty.onnx").touch()
    shutil.copytree(DINOV2, folder / "cut")
    (folder / "cut/model.safetensors").write_bytes((DINOV2 / "model.safetensors").read_bytes()[:-9])
    (folder / "vit").mkdir()
    (folder / "vit/config.json").write_text('{"model_type": "vit"}')
    return folder


@pytest.mark.parametrize(
    ("source", "changes", "cause"),
    [
        ("a.onnx", {"size": [24, 32]}, "['batch', 3, 24, 32], but with size = [24, 32]"),
        ("a.onnx", {"length": 7}, "has the shape (1, 20, 1, 1), not (1, 7)"),
        ("a.onnx", {"patch_length": 7}, "has the shape (1, 20, 5, 7), not (1, 7, rows"),
        ("a.onnx", {"vector": "map"}, "has the shape (1, 20, 5, 7), not (1, 20)"),
        ("a.onnx", {"vector": "out"}, "no output 'out'; set vector to one of: map, pooled"),
        ("last.onnx", {}, "last.onnx"),
        ("bare.onnx", {}, "not a whole ONNX model"),
        ("page.onnx", {}, "not a whole ONNX model"),
        ("empty.onnx", {}, "cannot run"),
        ("none.onnx", {}, "does not exist"),
        ("cut", {}, "config.json and model.safetensors, whole"),
        (".", {}, "config.json and model.safetensors, whole"),
        ("vit", {}, "export it to an .onnx file"),
        (DINOV2, {"size": [30, 24]}, "a multiple of 8"),
    ],
)
def test_a_misfit_is_refused_before_spark_starts(
    folder, archive, tmp_path, monkeypatch, source, changes, cause
):
    monkeypatch.delattr(executors, "start_context")
    settings = [f"{k}={v!r}" for k, v in as_dino(**convolution(folder / source, **changes)).items()]
    refusal = cli("run", *settings, images=archive, out=tmp_path, config="network", expect=2)
    assert "descriptors.dino: " in refusal.stderr
    assert cause in refusal.stderr


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.onnx").open("wb") as file:
        file.truncate(sources.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit"):
        prepared(convolution(tmp_path / "a.onnx"))


def test_without_the_extra_only_a_network_is_refused(archive, tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "huggingface_hub", "safetensors"]))
import spark_bovw.workflows.train, spark_bovw.sklearn, spark_bovw.cli as cli
cli.main(["index", "--images={archive}", "--out={tmp_path}", "--config=network"])
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.count("\n") == 1
    assert 'pip install ".[network]"' in ended.stderr
