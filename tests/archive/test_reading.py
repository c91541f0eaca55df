import os
import struct
import subprocess
import sys
import threading
import zipfile
import zlib
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_bovw.archive.entries import Entry, chunks, to_table
from spark_bovw.archive.layouts.sidecars import Sidecars
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.errors import InputError, StorageError, UnreadableImageError
from spark_bovw.storage.location import Location
from tests.support import images
from tests.support.archives import PNG, reasons, survey
from tests.support.commands import ROOT
from tests.support.images import write_folder, write_tar, write_zip


@pytest.mark.parametrize("write", [write_folder, write_tar, write_zip])
def test_odd_names_work_and_debris_is_ignored(tmp_path, write):
    good = [
        "_DSC1.JPG",
        "a b.png",
        "a%20b.png",
        "#1.png",
        "12:30.png",
        "[1].png",
        "猫.png",
        ".x.png",
        "bare",
    ]
    stray = {".DS_Store": b"x", "._a.png": b"x", "Thumbs.db": PNG, "notes.txt": b"hello"}
    content = {f"c/{name}": data for name, data in (dict.fromkeys(good, PNG) | stray).items()}
    found = survey(write(tmp_path / write.__name__.replace("_", "."), content))
    statuses = {name.split("c/", 1)[1]: entry.status for name, entry in found.items()}
    assert statuses == dict.fromkeys(good, "ok") | dict.fromkeys(stray, "ignored")


def test_each_fault_is_a_row_with_its_own_reason(tmp_path):
    faults = {"empty.jpg": b"", "truncated.png": PNG[:200], "unsupported.jpg": b"<html>"}
    write_folder(tmp_path, faults | {"oversized.png": PNG + bytes(9000)})
    (tmp_path / "missing.png").symlink_to("nowhere")
    found = reasons(tmp_path, max_bytes=9000)
    assert found == {name: name.split(".")[0] for name in [*faults, "oversized.png", "missing.png"]}


def test_loops_pipes_and_names_that_are_not_utf8_do_not_stop_the_listing(tmp_path):
    write_folder(tmp_path, {"c/a.png": PNG, os.fsdecode(b"c/\xff.png"): PNG})
    (tmp_path / "c/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "c/pipe")
    assert reasons(tmp_path) == {
        "c/a.png": None,
        "c/\\xff.png": "missing",
        "c/pipe": "not_an_image",
    }


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz", "s.zip"])
def test_a_damaged_shard_gives_up_what_it_can(tmp_path, files, name):
    write = write_zip if name == "s.zip" else write_tar
    shard = write(tmp_path / name, files)
    shard.write_bytes(shard.read_bytes()[: shard.stat().st_size * 2 // 3])
    found = Counter(reasons(shard).values())
    assert 15 <= found[None] < 30
    assert found["damaged_container"] >= 1


@pytest.mark.parametrize("name", ["s.tar", "s.zip", "s.parquet"])
def test_a_shard_of_rubbish_is_one_rejected_row(tmp_path, name):
    assert reasons(write_folder(tmp_path, {name: b"rubbish" * 99})) == {
        f"{name}!": "damaged_container"
    }


def test_hugging_face_nulls_paths_and_missing_labels(tmp_path):
    write_folder(tmp_path, {"beside.png": PNG})
    cells = [{"bytes": None, "path": "beside.png"}, {"bytes": PNG, "path": None}, None]
    info = '{"info": {"features": {"label": {"names": ["cat", "dog"]}}}}'
    table = pa.table({"image": cells, "label": [1, -1, 0]}, metadata={"huggingface": info})
    pq.write_table(table, tmp_path / "d.parquet")
    found = [(entry.label, entry.reason) for entry in survey(tmp_path / "d.parquet").values()]
    assert found == [("dog", None), (None, None), ("cat", "missing")]


def test_two_binary_columns_need_a_choice(tmp_path):
    pq.write_table(pa.table({"front": [PNG], "back": [b""]}), tmp_path / "d.parquet")
    with pytest.raises(InputError, match="image_field to one of front, back"):
        survey(tmp_path)
    assert reasons(tmp_path, image_field="front") == {"d.parquet!0": None}


def test_a_manifest_names_files_and_members(tmp_path):
    write_tar(tmp_path / "s.tar", {"a.png": PNG, "unnamed.png": PNG})
    write_folder(tmp_path, {"m.csv": b"path\ns.tar!a.png\ns.tar!b.png\ngone.png\n"})
    expected = {"s.tar!a.png": None, "s.tar!b.png": "missing", "gone.png": "missing"}
    assert reasons(tmp_path / "m.csv") == expected


def test_a_failure_of_storage_is_never_a_rejection(tmp_path, files, monkeypatch):
    def fail(*_):
        raise StorageError("timed out")

    monkeypatch.setattr("spark_bovw.storage.location._Stream.readinto", fail)
    for write in (write_tar, write_zip, images.write_parquet):
        with pytest.raises(StorageError):
            survey(write(tmp_path / write.__name__.replace("_", "."), files))


def test_chunks_are_sized_by_work_and_split_one_container():
    small, large = ([Entry("s.tar", str(n), size) for n in range(1000)] for size in (9000, 9 << 20))
    assert [len(chunk) for chunk in chunks(to_table(small))] == [250] * 4
    assert max(map(len, chunks(to_table(large)))) < 20


@pytest.mark.slow
def test_bombs_are_rejected_from_their_headers_under_a_memory_cap(tmp_path):
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    (tmp_path / "huge.png").write_bytes(
        PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]
    )
    with (
        zipfile.ZipFile(
            tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("a.png", "w", force_zip64=True) as member,
    ):
        member.writelines([PNG, *[bytes(1 << 24)] * 130])
    script = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
from tests.support.archives import reasons
started = time.process_time()
print(*reasons(sys.argv[1]).values(), time.process_time() - started < 1)
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT, text=True)
    assert output.split() == ["oversized", "oversized", "True"]


@pytest.mark.parametrize(("size", "most_ahead"), [(len(PNG), 129), (15 << 20, 5)])
def test_a_stores_files_are_fetched_together_within_a_bound(size, most_ahead, monkeypatch):
    together = threading.Barrier(4, timeout=30)
    asked = []

    def read(file, _):
        asked.append(file.name)
        if int(file.name[:-4]) < together.parties:
            together.wait()
        if file.name == "7.png":
            raise PermissionError("no")
        return PNG + file.name.encode()

    monkeypatch.setattr(Location, "read", read)
    entries = [Entry(f"{number}.png", size=size) for number in range(200)]
    reader = Reader(Location.parse("s3://bucket"), IngestOptions())
    for number, entry in enumerate(reader.ahead(entries)):
        verdict, data = reader.attempt(entry, bytes)
        expected = ("forbidden", None) if number == 7 else (None, PNG + b"%d.png" % number)
        assert (verdict.reason, data) == expected
        assert len(asked) <= number + most_ahead
    assert len(asked) == len(entries)


def test_a_label_file_that_may_not_be_read_is_rejected():
    def refuse(*_):
        raise UnreadableImageError("forbidden", "no")

    (found,) = Sidecars("label", refuse).applied([Entry("a.cls", size=1)])
    assert found.status == "rejected"
    assert found.reason == "forbidden"
