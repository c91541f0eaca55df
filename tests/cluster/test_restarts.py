import os
import signal
import subprocess
import sys
from unittest.mock import patch

import pytest

from spark_bovw import Model
from spark_bovw.engine.checkpoints import Checkpoint
from tests.support.commands import (
    BLOCKS,
    ROOT,
    STAGES,
    TINY,
    arguments,
    cli,
    metrics,
    rows,
    summary,
    train,
)

pytestmark = pytest.mark.slow

IMAGES = 1200
JOURNAL = "ledger/_journal/part-*"
ENCODINGS = "_index/encodings/*/*.parquet"


def killed(out, pattern, command, *settings, **options):
    words = arguments(command, *settings, out=out, **options)
    doomed = [sys.executable, ROOT / "tests/support/doomed.py", out, pattern, *words]
    one_at_a_time = os.environ | {"LOKY_MAX_CPU_COUNT": "1", "TMPDIR": str(out.parent)}
    ended = subprocess.run(
        doomed, env=one_at_a_time, start_new_session=True, capture_output=True, check=False
    )
    assert ended.returncode == -signal.SIGKILL, ended.stderr


def twice_at_once(command, **options):
    words = [sys.executable, "-m", "spark_bovw", *arguments(command, **options)]
    attempts = [subprocess.Popen(words, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    outputs = [attempt.communicate() for attempt in attempts]
    for attempt, (_, log) in zip(attempts, outputs, strict=True):
        assert attempt.returncode == 0, log


def interrupted(stage, shard, out):
    """With all its files written but the manifest."""
    commit = Checkpoint.commit

    def commit_others(folder, *facts):
        if folder.stage == stage:
            sys.exit(1)
        return commit(folder, *facts)

    with patch.object(Checkpoint, "commit", commit_others):
        train(shard, out, BLOCKS, expect=1)


def test_a_driver_stopped_in_every_stage_ends_as_an_undisturbed_one(shard, calm, tmp_path):
    out = tmp_path / "out"
    for number, stage in enumerate(STAGES):
        pattern = f"stages/index/{ENCODINGS}" if stage == "encode" else f"stages/{stage}/*/[a-z]*"
        if stage in ("encode", "kernels"):
            master = "local[1]" if stage == "kernels" else None  # It is finished without Spark.
            killed(out, pattern, "run", BLOCKS, images=shard, config=TINY, master=master)
        else:
            interrupted(stage, shard, out)
        finished = {file.parts[-3] for file in out.glob("stages/*/*/manifest.json")}
        assert finished == set(STAGES[:number])
        assert not (out / "metrics.json").exists()
    assert train(shard, out, BLOCKS).ran == ["evaluate"]
    assert rows(out / "test_predictions.parquet") == rows(calm / "test_predictions.parquet")
    assert Model.load(out).model_id == Model.load(calm).model_id


def test_a_killed_index_keeps_its_work_and_ends_as_an_undisturbed_one(shard, tmp_path):
    out = tmp_path / "out"
    calm = tmp_path / "calm"
    for pattern, master in (
        (f"_index/{JOURNAL}", None),
        ("_index/encodings/*/*-00002-*", "local[1]"),
    ):
        killed(out, pattern, "index", images=shard, config=TINY, master=master)
        assert not list(out.glob("*/_SUCCESS"))
    for folder in (out, calm):
        cli("index", images=shard, out=folder, config=TINY)
    assert 0 < summary(out)["described"] < summary(calm)["described"] == IMAGES
    for table in ("images", "vectors"):
        assert rows(out / table) == rows(calm / table)


def test_a_killed_predict_is_never_seen_as_finished_and_keeps_its_chunks(
    model, archive, shard, tmp_path
):
    out = tmp_path / "out"
    cli("predict", model=model, images=archive, out=out)
    killed(out, JOURNAL, "predict", model=model, images=shard)
    assert not (out / "predictions/_SUCCESS").exists()
    assert "unfinished" in cli("export", predictions=out, out=tmp_path / "a.csv", expect=2).stderr
    for folder in (out, tmp_path / "calm"):
        cli("predict", model=model, images=shard, out=folder)
    assert 0 < summary(out)["scored"] < IMAGES
    assert rows(out / "predictions") == rows(tmp_path / "calm/predictions")


def test_two_runs_at_once_corrupt_nothing(archive, finished, tmp_path):
    twice_at_once("run", images=archive, out=tmp_path, config=TINY)
    assert train(archive, tmp_path).ran == []
    assert metrics(tmp_path)["model_id"] == Model.load(finished).model_id
    assert rows(tmp_path / "test_predictions.parquet") == rows(
        finished / "test_predictions.parquet"
    )


@pytest.mark.parametrize(("command", "table"), [("index", "vectors"), ("predict", "predictions")])
def test_two_attempts_at_once_leave_the_same_rows(command, table, model, archive, tmp_path):
    options = {"images": archive} | ({"config": TINY} if command == "index" else {"model": model})
    twice_at_once(command, out=tmp_path / "out", **options)
    cli(command, out=tmp_path / "calm", **options)
    assert (tmp_path / "out" / table / "_SUCCESS").exists()
    assert rows(tmp_path / "out" / table) == rows(tmp_path / "calm" / table)
