import os
import shutil
from types import SimpleNamespace

import pytest

from spark_bovw.engine.spark.session import require_java
from spark_bovw.errors import SetupError
from spark_bovw.train.ingest import _look_alikes
from tests.support.commands import cli, rows, train
from tests.support.images import write_folder


def refusal(*arguments, **options):
    message = train(*arguments, expect=2, **options).stderr.splitlines()[-1]
    assert message.startswith("error: ")
    return message


def test_mistakes_in_the_command_come_before_any_work(archive, tmp_path, monkeypatch):
    monkeypatch.delattr("spark_bovw.engine.base.Engine.stage")
    assert "split.repeats" in refusal(archive, tmp_path, "split.repeat=2")
    assert "did you mean accurate" in refusal(archive, tmp_path, config="acurate")
    assert "does not exist" in refusal(tmp_path / "nowhere", tmp_path)
    assert "holds no images" in refusal(tmp_path, tmp_path / "out")
    assert "--master" in refusal(archive, tmp_path, master="lokal")
    assert "cannot connect to nope://" in refusal("nope://bucket/images", tmp_path)
    assert "a file stands where" in refusal(archive, archive / "down/000.png/out")
    predicting = cli("predict", model=tmp_path, images=archive, out=tmp_path, expect=2)
    assert "holds no model" in predicting.stderr


def test_too_many_rejections_name_the_commonest_reasons(files, tmp_path):
    archive = write_folder(tmp_path / "images", files | {f"down/{n}.jpg": b"" for n in range(4)})
    message = refusal(archive, tmp_path / "out", "ingest.max_rejected_fraction=0.1")
    assert "4 of 34 images were rejected" in message
    assert "4 empty (such as down/0.jpg)" in message
    assert rows(message.split("All are listed in ")[1])["down/3.jpg"]["reason"] == "empty"


def test_an_archive_of_other_files(tmp_path):
    assert "no images" in refusal(write_folder(tmp_path / "a", {"a/b.txt": b"x"}), tmp_path / "out")


def test_what_cannot_fit_is_refused_before_any_encoding(archive, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("spark_bovw.common.machine.memory", lambda: 10**8)
        assert "needs 0.54 GB of memory for 24 training images" in refusal(archive, tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=0))
    assert "has 0 GB free" in refusal(archive, tmp_path)
    assert sorted(stage.name for stage in (tmp_path / "stages").iterdir()) == ["index", "ingest"]


def test_an_image_that_changes_unseen_is_caught(archive, tmp_path):
    copy = shutil.copytree(archive, tmp_path / "images")
    for stage in ("ingest", "extract", "dictionaries"):
        train(copy, tmp_path / "out", command=stage)
    file = copy / "slant/009.png"
    before = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    message = refusal(copy, tmp_path / "out", command="encode")
    assert "slant/009.png has changed since it was first checked" in message


@pytest.mark.parametrize(("version", "cause"), [(None, "none was found"), ("1.7.0", "is Java 7")])
def test_missing_or_old_java_gets_a_remedy(tmp_path, monkeypatch, version, cause):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if version:
        (tmp_path / "java").write_text(f"#!/bin/sh\necho 'java version \"{version}\"' >&2")
        (tmp_path / "java").chmod(0o755)
    with pytest.raises(SetupError, match=f"{cause}: install it"):
        require_java()


def test_labels_that_look_alike_and_a_model_at_risk_are_pointed_out(files, finished, tmp_path):
    twins = {f"{name}/{n}.png": files[f"down/00{n}.png"] for n, name in enumerate(("07", "7"))}
    archive = write_folder(tmp_path / "in", twins)
    out = shutil.copytree(finished, tmp_path / "out")
    warnings = train(archive, out, "split.test_fraction=0", command="ingest").stderr
    assert "separate classes: '07', '7'" in warnings
    assert "whose model this one will replace" in warnings
    assert "see 07/0.png). Correct the labels" in refusal(archive, out)


def test_the_version_is_shown():
    assert cli("--version").stdout.startswith("spark-bovw 0.")


@pytest.mark.parametrize("typed", ["ASH", "ash.", "ash ", "\uff41\uff53\uff48"])
def test_a_label_that_was_typed_otherwise_looks_alike(typed):
    assert _look_alikes(["ash", "oak", typed]) == [["ash", typed]]
