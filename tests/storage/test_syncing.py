"""What a power cut would leave on a local disk."""

import errno
import os
from unittest.mock import patch

import pytest

from spark_bovw.errors import StorageError
from spark_bovw.storage.location import Location
from tests.support.commands import TINY, cli
from tests.support.faults import in_one_process


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were synced, in order."""
    inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: inodes.append(os.fstat(descriptor).st_ino))
    return inodes


def test_all_that_a_snapshot_needs_is_synced_before_it(archive, synced, tmp_path):
    with in_one_process():
        cli("index", images=archive, out=tmp_path, config=TINY)
    snapshot = max(tmp_path.glob("_index/ledger/_snapshots/*.json"))
    last = {inode: number for number, inode in enumerate(synced)}
    moment = last[snapshot.stat().st_ino]
    needed = [*tmp_path.glob("_index/**/*.parquet"), *tmp_path.glob("_index/**/*.npz")]
    assert len(needed) > 3
    assert all(last[file.stat().st_ino] < moment for file in needed)
    assert {file.parent.stat().st_ino for file in needed} <= set(synced[:moment])
    assert snapshot.parent.stat().st_ino in synced[moment:]


@pytest.mark.parametrize("name", ["cats/1.jpg", "_journal/a.parquet", "_bovw_temporary/a.json"])
def test_copies_of_images_and_temporary_files_are_not_synced(name, synced, tmp_path):
    Location.parse(tmp_path / name).write(b"x")
    assert synced == []


def test_a_mount_that_cannot_sync_is_still_written(tmp_path):
    with patch("os.fsync", side_effect=OSError(errno.EINVAL, "not supported")):
        Location.parse(tmp_path / "a.json").write(b"1")
    assert (tmp_path / "a.json").read_bytes() == b"1"


def test_a_failed_sync_leaves_the_earlier_file(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"1")
    with patch("os.fsync", side_effect=OSError(errno.EIO, "failed")), pytest.raises(StorageError):
        Location.parse(tmp_path / "a.csv").write(b"2")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"1"]
