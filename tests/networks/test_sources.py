import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spark_bovw.config.loading import load_settings
from spark_bovw.networks import sources
from spark_bovw.networks.preparation import with_weights
from tests.support.commands import cli
from tests.support.extensions import DINOV2, TINY_DINOV2, as_dino, convolution, write_convolution
from tests.support.servers import BUILD

REVISION = sources.PINNED["facebook/dinov2-small"].revision
PREPARE = """
import sys
from spark_bovw.config.loading import load_settings
from spark_bovw.networks import sources
from spark_bovw.networks.preparation import with_weights
release = sources.PINNED["facebook/dinov2-small"]
sources.PINNED["facebook/dinov2-small"] = release._replace(hashes=sys.argv[1:] or release.hashes)
changes = {"descriptors.dino": {"size": [32, 24], "length": 32}}
print(with_weights(load_settings("network", changes)).networks["dino"].sha256)
"""


def prepared(settings, stored=()):
    return with_weights(load_settings("network", as_dino(**settings)), stored)


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = DINOV2 / self.path.removeprefix(f"/facebook/dinov2-small/resolve/{REVISION}/")
        self.server.asked.append(self.path)
        if self.server.is_down or not file.is_file():
            self.send_error(403)
            return b""
        self.send_response(200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{sha256(file)}"')
        self.send_header("Content-Length", str(file.stat().st_size))
        self.end_headers()
        return file.read_bytes()

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.mark.slow
def test_the_pinned_revision_is_fetched_once_and_verified(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}

        def prepare(hashes, *, is_down):
            hub.is_down = is_down
            hub.asked = []
            command = [sys.executable, "-c", PREPARE, *hashes]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        tiny = [sha256(DINOV2 / name) for name in ("config.json", "model.safetensors")]
        unreachable = prepare(tiny, is_down=True)
        fetched = prepare(tiny, is_down=False)
        cached = prepare(tiny, is_down=True)
        with_published_hashes = prepare([], is_down=True)
        hub.shutdown()
    assert "Download config.json and model.safetensors from" in unreachable.stderr
    expected = prepared(TINY_DINOV2).networks["dino"].sha256
    assert fetched.stdout.strip() == expected
    assert cached.stdout.strip() == expected
    assert "is not the published file" in with_published_hashes.stderr
    assert hub.asked == []


def test_stored_weights_serve_unless_the_file_is_there_and_no_hash_is_given(tmp_path):
    file = tmp_path / "a.onnx"
    write_convolution(file)
    first = prepared(convolution(file))
    write_convolution(file, seed=1)
    assert prepared(convolution(file), [first]) != first
    assert with_weights(load_settings(inherited=first), [first]) == first
    file.unlink()
    assert prepared(convolution(file), [first]) == first


@pytest.mark.slow
def test_the_pinned_hashes_are_those_of_the_published_files():
    files = (BUILD / "dinov2-small" / name for name in ("config.json", "model.safetensors"))
    assert tuple(map(sha256, files)) == sources.PINNED["facebook/dinov2-small"].hashes


def test_a_given_hash_is_checked_but_an_indexs_is_not_held_against_other_weights():
    first = prepared(TINY_DINOV2)
    for right in (first.networks["dino"].sha256, sha256(DINOV2 / "model.safetensors").upper()):
        assert prepared(TINY_DINOV2 | {"sha256": right}) == first
    for stored in ([], [first]):
        with pytest.raises(ValueError, match=r"sha256 is 0{64}, but .* has the hash"):
            prepared(TINY_DINOV2 | {"sha256": "0" * 64}, stored)
    smaller = with_weights(load_settings(None, as_dino(size=[24, 24]), first), [first])
    assert smaller == prepared(TINY_DINOV2 | {"size": [24, 24]})


@pytest.mark.parametrize(
    "program", ["import spark_bovw.vision.runtime", "import spark_bovw.engine.probe"]
)
def test_onnx_runtimes_telemetry_is_off_before_it_loads(program):
    program += (
        "; import os, sys; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    clean = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=clean) == b"1 False\n"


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
def test_a_misfit_is_refused_before_the_job_starts(
    folder, archive, tmp_path, monkeypatch, source, changes, cause
):
    monkeypatch.delattr("spark_bovw.engine.base.Engine.run")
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
import spark_bovw.train.job, spark_bovw.sklearn, spark_bovw.cli as cli
cli.main(["index", "--images={archive}", "--out={tmp_path}", "--config=network"])
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.count("\n") == 1
    assert 'pip install ".[network]"' in ended.stderr
