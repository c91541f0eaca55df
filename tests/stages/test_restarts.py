import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from spark_bovw import Model
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.storage import Location
from spark_bovw.config.loading import load_settings
from spark_bovw.stages.job import Job
from spark_bovw.store.models import load_model
from spark_bovw.workflows.predict import predict
from spark_bovw.workflows.train import run_stages
from tests.support.commands import ROOT, STAGES, TINY, arguments, cli, manifest, rows, train
from tests.support.images import collection, write_tar


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    """Enough images for several chunks."""
    return write_tar(tmp_path_factory.mktemp("shard") / "all.tar", collection(400))


def killed(out, pattern, command, **options):
    words = arguments(command, out=out, master="local[1]", **options)
    doomed = [sys.executable, ROOT / "tests/support/doomed.py", out, pattern, *words]
    ended = subprocess.run(doomed, start_new_session=True, capture_output=True, check=False)
    assert ended.returncode == -signal.SIGKILL, ended.stderr


def test_a_driver_killed_in_every_stage_ends_as_an_undisturbed_one(shard, tmp_path):
    out, calm = tmp_path / "out", tmp_path / "calm"
    for number, stage in enumerate(STAGES):
        killed(out, f"stages/{stage}/*/[a-z]*", "run", images=shard, config=TINY)
        assert {file.parts[-3] for file in out.glob("stages/*/*/manifest.json")} == {
            *STAGES[:number]
        }
        assert not (out / "metrics.json").exists()
    assert train(shard, out).ran == ["evaluate"]
    assert 0 < manifest(out, "encode")["chunks_kept"] < manifest(out, "encode")["chunks"]
    train(shard, calm)
    assert rows(out / "test_predictions.parquet") == rows(calm / "test_predictions.parquet")
    assert Model.load(out).model_id == Model.load(calm).model_id


def test_a_killed_predict_is_never_seen_as_finished_and_keeps_its_chunks(
    model, archive, shard, tmp_path
):
    out = tmp_path / "out"
    cli("predict", model=model, images=archive, out=out)
    killed(out, "ledger/" + "[0-9a-f]" * 16 + ".parquet", "predict", model=model, images=shard)
    assert not (out / "predictions/_SUCCESS").exists()
    assert "unfinished" in cli("export", predictions=out, out=tmp_path / "a.csv", expect=2).stderr
    for folder in (out, tmp_path / "calm"):
        cli("predict", model=model, images=shard, out=folder)
    assert 0 < json.loads((out / "summary.json").read_text())["scored"] < 1200
    assert rows(out / "predictions") == rows(tmp_path / "calm/predictions")


def test_two_attempts_at_once_corrupt_nothing(archive, finished, tmp_path):
    images, out, settings = (
        Location.parse(archive),
        Location.parse(tmp_path),
        load_settings(str(TINY)),
    )
    assert Cluster().cores  # Spark is up before the two race for it.

    def attempt(_):
        cluster = Cluster()
        run_stages(Job(images, out, settings, cluster))
        predict(load_model(out), images, out, settings, cluster)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(attempt, range(2)))
    assert train(archive, tmp_path).ran == []
    assert Model.load(tmp_path).model_id == Model.load(finished).model_id
    assert len(rows(tmp_path / "predictions")) == 30
