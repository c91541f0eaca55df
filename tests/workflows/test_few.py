"""A short `predict` needs no Spark, and leaves what Spark would."""

import os
import random
import subprocess
import sys

import pytest

from tests.support.commands import arguments, cli, rows, snapshot, summary, verdicts, without_spark
from tests.support.images import collection, write_folder, write_tar

SPARE = [*collection(4, seed=5).values(), b"", b"junk", collection(1)["down/000.png"][:99]]
SETTINGS = ["predict.top_k=2", "ingest.max_bytes=3000", "predict.keep_earlier=true", "seed=0"]


def test_any_changes_give_the_same_rows_and_counts_either_way(model, files, tmp_path, cluster):
    images, order = write_folder(tmp_path / "images", files), random.Random(0)
    here, there = tmp_path / "here", tmp_path / "there"
    for setting in [*SETTINGS, "seed=0"]:
        names = (f"{order.randrange(8)}.{order.choice(['png', 'txt'])}" for _ in range(5))
        write_folder(images, {name: order.choice(SPARE) for name in names})
        order.choice(sorted(images.glob("*/*"))).unlink()
        settings = (setting, "ingest.max_rejected_fraction=1")
        without_spark(*settings, model=model, images=images, out=here)
        cli("predict", *settings, model=model, images=images, out=there)
        assert summary(here) == summary(there)
        assert verdicts(here / "predictions") == verdicts(there / "predictions")
        ours, theirs = (rows(out / "predictions").values() for out in (here, there))
        for column in ("location", "reason", "detail", "top_labels", "decision"):
            assert [row[column] for row in ours] == [row[column] for row in theirs]
        here, there = there, here  # Each goes on from the other's files.
    assert summary(here)["reasons"]
    before = snapshot(here / "predictions")
    without_spark(*settings, model=model, images=images, out=here)
    assert (summary(here)["scored"], snapshot(here / "predictions")) == (0, before)


@pytest.mark.parametrize(("form", "status"), [("loose", 0), ("tar", 1)])
def test_only_a_longer_job_needs_java(form, status, model, archive, files, tmp_path):
    images = archive if form == "loose" else write_tar(tmp_path / "all.tar", files)
    words = arguments("predict", model=model, images=images, out=tmp_path / "out")
    environment = os.environ | {"JAVA_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "spark_bovw", *words]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (ended.returncode, "Spark needs Java" in ended.stderr) == (status, bool(status))
