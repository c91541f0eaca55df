"""One suite, for every store."""

import gzip
import io
import json
import signal
import subprocess
import sys
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from unittest.mock import patch

import pyarrow as pa
import pytest
from PIL import Image

from spark_bovw import Index, InputError
from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.errors import StartAgainError
from spark_bovw.ml import BovwEncoder
from spark_bovw.networks.sources import read_graph
from spark_bovw.storage.arrow import ArrowStore
from spark_bovw.storage.hdfs import Hdfs
from spark_bovw.storage.location import Location
from spark_bovw.vision.network import Network
from tests.support import stores
from tests.support.commands import TINY, cli, metrics, read_csv, rows, train
from tests.support.credentials import environment
from tests.support.extensions import convolution, write_convolution
from tests.support.images import collection
from tests.support.writer import LARGE, version, version_in

pytestmark = pytest.mark.slow

IMAGE = collection(1)["down/000.png"]
OPTIONS = IngestOptions()


@pytest.fixture(scope="module", params=["local", "minio", "moto", "gcs", "azure", "hdfs"])
def store(request, tmp_path_factory):
    start = getattr(stores, request.param)
    with start(tmp_path_factory.mktemp(request.param)) as served, environment(served.environment):
        yield served


class Folder:
    def __init__(self, store):
        self.key = f"my {uuid.uuid4().hex}"
        self._store = store
        self.location = Location.parse(f"{store.url}/{self.key}")

    def put(self, files):
        with ThreadPoolExecutor(8) as pool:
            keys = (f"{self.key}/{name}" for name in files)
            list(pool.map(self._store.put, keys, files.values()))

    def outcomes(self, table=None):
        """Each file's bytes, or why it was rejected."""
        archive = Archive.at(self.location / table if table else self.location)
        with Reader(archive.base, OPTIONS) as reader:
            entries = [e for file in archive.few_files(OPTIONS) for e in reader.entries(file)]
            found = [reader.attempt(entry, bytes) for entry in entries]
        return {entry.image_id: data or entry.reason for entry, data in found}


@pytest.fixture
def folder(store):
    return Folder(store)


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_a_listing_goes_past_one_page_and_into_folders_with_no_marker(store, folder):
    scheme = store.url.partition("://")[0]
    page = {"abfss": 5000, "hdfs": 100}.get(scheme, 1000)
    names = [f"wide/{number:04}" for number in range(page + 5)] + ["wide/z/deep/last", "z"]
    folder.put(dict.fromkeys(names, b"x"))
    found = Archive.at(folder.location).few_files(OPTIONS)
    assert [(file.path, file.size) for file in found] == [(name, 1) for name in names]
    assert found[0].modified // 10**9 == (folder.location / names[0]).stat().modified // 10**9
    assert found[0].modified / 1e9 == pytest.approx(time.time(), abs=600)


def test_odd_names_are_read(folder):
    names = [
        "a b/c+d.png",
        "100%/%41.png",
        "ü/名前.png",
        "q?x=1/#1&.png",
        "[1]/*.png",
        "_a/'b'.png",
    ]
    folder.put(dict.fromkeys(names, IMAGE) | {"empty.png": b"", "a.zip": zipped({"b.png": IMAGE})})
    expected = dict.fromkeys([*names, "a.zip!b.png"], IMAGE) | {"empty.png": "empty"}
    assert folder.outcomes() == expected


def test_keys_that_no_path_can_name_are_rejected_and_markers_are_folders(store, folder):
    if not store.takes_any_key:
        pytest.skip("the server tidies or refuses such keys")
    odd = ["a//b.png", "a/./c.png", "a/../d.png", "e//f/g.png", "/h.png"]
    folder.put(dict.fromkeys([*odd, "a/b.png"], IMAGE) | {"a/": b"", "": b""})
    store.put(folder.key, b"")
    assert folder.outcomes() == dict.fromkeys(odd, "missing") | {"a/b.png": IMAGE}


@pytest.mark.parametrize("count", [200, 200_000])
def test_what_is_stored_compressed_is_read_whole(store, folder, count):
    if not store.put_compressed:
        pytest.skip("the store inflates nothing")
    table = "path,label\n" + "".join(f"{n}.png,oak\n" for n in range(count))
    files = {"t.csv": table.encode(), "a.png": IMAGE, "b.zip": zipped({"c.png": IMAGE})}
    for name, data in files.items():
        store.put_compressed(f"{folder.key}/{name}", gzip.compress(data))
    assert sum(1 for _ in Manifest(folder.location / "t.csv").rows(OPTIONS)) == count
    assert (folder.location / "t.csv").read(10) == b"path,label"
    assert folder.outcomes() == {"a.png": IMAGE, "b.zip!c.png": IMAGE, "t.csv": "not_an_image"}


def test_what_is_missing_is_absent_and_no_failure(folder):
    absent = folder.location / "absent"
    assert absent.stat() is None
    assert absent.children() == []
    absent.delete()
    for attempt in (absent.read, absent.open, absent.read_table):
        with pytest.raises(FileNotFoundError):
            attempt()
    folder.put({"list.csv": b"path,label\nhere.png,a\ngone.png,a\n", "here.png": IMAGE})
    assert folder.outcomes("list.csv") == {"here.png": IMAGE, "gone.png": "missing"}


def test_a_network_with_its_weights_in_a_second_file(folder, tmp_path):
    apart = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
    file = tmp_path / "a.onnx"
    write_convolution(file, **apart)
    folder.put({each.name: each.read_bytes() for each in tmp_path.iterdir()})
    found = read_graph(Network(**convolution(f"{folder.location}/a.onnx")))
    assert found.sha256 == read_graph(Network(**convolution(str(file)))).sha256


def test_files_are_written_read_and_removed(folder):
    table = pa.table({"n": range(50_000)})
    inner = folder.location / "a"
    (inner / "b/table.parquet").write_table(table)
    (inner / "_SUCCESS").write(b"")
    (folder.location / "ab").write_json({"kept": True})
    assert (inner / "b/table.parquet").read_table() == table
    assert (inner / "_SUCCESS").read() == (inner / "_SUCCESS").read(9) == b""
    assert [child[:2] for child in inner.children()] == [("_SUCCESS", False), ("b", True)]
    inner.delete()
    assert inner.stat() is None
    assert (folder.location / "ab").read_json() == {"kept": True}


def test_a_forbidden_object_is_one_rejected_row(store, folder):
    if not store.forbids:
        pytest.skip("nothing is refused here")
    files = {"a.png": IMAGE, "forbidden é.png": IMAGE, "forbidden.zip": zipped({"b.png": IMAGE})}
    folder.put(files | {"list.csv": "path,label\na.png,a\nforbidden é.png,a\n".encode()})
    expected = {"a.png": IMAGE, "forbidden é.png": "forbidden"}
    assert folder.outcomes("list.csv") == expected
    others = {"forbidden.zip!": "forbidden", "list.csv": "not_an_image"}
    assert folder.outcomes() == expected | others


def test_an_archived_object_is_one_rejected_row(store, folder):
    if not store.archive:
        pytest.skip("whatever is there can be read at once")
    folder.put({"a.png": IMAGE, "cold.png": IMAGE, "cold.zip": zipped({"b.png": IMAGE})})
    for name in ("cold.png", "cold.zip"):
        store.archive(f"{folder.key}/{name}")
    assert folder.outcomes() == {"a.png": IMAGE, "cold.png": "archived", "cold.zip!": "archived"}


def test_wrong_credentials_are_an_error_with_a_remedy(store, folder, tmp_path):
    if not store.wrong:
        pytest.skip("it takes no credentials")
    folder.put({"a.png": IMAGE})
    remedy = {"s3": "AWS_ACCESS_KEY_ID", "gs": "GOOGLE_APPLICATION", "ab": "AZURE_STORAGE_KEY"}
    with environment(store.wrong):
        ended = cli("index", images=folder.location, out=tmp_path, config=TINY, expect=2)
        assert remedy[store.url[:2]] in ended.stderr
        if all(store.wrong.values()):  # With none at all, a refusal may be for that one object.
            with pytest.raises(InputError, match="credentials"):
                (folder.location / "a.png").read(1000)


def test_two_writers_and_their_deaths_never_show_part_of_a_file(folder):
    file = folder.location / "current"
    file.write(version(1))
    command = [sys.executable, "-m", "tests.support.writer", str(file)]
    writers = [subprocess.Popen([*command, n], stdout=subprocess.PIPE) for n in ("2", "125")]
    try:
        assert all(writer.stdout.readline() for writer in writers)
        seen = set()
        deadline = time.monotonic() + 120
        while len(seen) < 20 and time.monotonic() < deadline:
            seen.add(version_in(file))
        assert len(seen) == 20
        assert [writer.poll() for writer in writers] == [None, None]
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    version_in(file)
    assert [each.path for each in Archive.at(folder.location).few_files(OPTIONS)] == ["current"]


def test_a_write_that_is_cut_off_leaves_the_earlier_file(folder):
    """A cut may come after the last byte. That write still lands, even after a later one, and
    the next attempt cuts sooner."""
    for attempt in range(10):
        file = folder.location / str(attempt)
        file.write(version(1))
        command = [sys.executable, "-m", "tests.support.writer", str(file), "cut"]
        command.append(str(2**-attempt / 3))
        assert subprocess.run(command, check=False).returncode == -signal.SIGPROF
        seen = [version_in(file)]
        file.write(version(2))
        seen.append(version_in(file))
        if LARGE not in seen:
            break
    assert seen == [1, 2]


@pytest.mark.parametrize("versions", [(LARGE, 1), (1, 8)], ids=["shrinks", "grows"])
def test_a_file_that_is_replaced_after_the_first_request_is_read_whole(folder, versions):
    file = folder.location / "current"
    file.write(version(versions[0]))
    if file.scheme not in ("", "hdfs"):
        pytest.skip("an object is read in one request")
    owner = Hdfs if file.scheme else ArrowStore
    real_open = owner.open
    waiting = [versions[1]]

    def then_replace(*arguments, **options):
        result = real_open(*arguments, **options)
        if waiting:
            file.write(version(waiting.pop()))
            if file.scheme == "hdfs":
                time.sleep(10)  # The data node drops the old blocks.
        return result

    with patch.object(owner, "open", then_replace):
        assert version_in(file) in versions
    assert not waiting


@pytest.mark.parametrize("later", [1, 16], ids=["shrinks", "same size"])
def test_a_stream_never_joins_two_versions_of_a_file(folder, later):
    file = folder.location / "current"
    file.write(version(8))
    deadline = time.monotonic() + 120
    with pytest.raises(StartAgainError) if file.scheme else nullcontext(), file.open() as stream:
        seen = stream.read(1)
        file.write(version(later))
        seen += stream.read()
        while file.scheme == "hdfs" and time.monotonic() < deadline:  # Old blocks last a while.
            stream.seek(0)
            assert set(stream.read()[::1000]) == {8}
    assert file.scheme or seen == version(8)


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_a_table_of_labels_is_never_half_of_each_version(folder, name):
    def table(label):
        cells = [{"path": f"{n:0500}.png", "label": label} for n in range(5000)]
        lines = map(json.dumps, cells)
        if name.endswith(".csv"):
            lines = ["path,label", *(",".join(row.values()) for row in cells)]
        return "\n".join(lines).encode()

    file = folder.location / name
    file.write(table("a"))
    entries = Manifest(file).rows(OPTIONS)
    labels = {"a"}
    next(entries)
    file.write(table("b"))
    with suppress(StartAgainError):
        labels = {entry.label for entry in entries}
    assert labels == {"a"}


def test_two_labelling_sessions_share_a_folder_and_lose_nothing(folder, files, tmp_path):
    folder.put({f"images/{path.replace('/', '-')}": data for path, data in files.items()})
    images, index, labels = (folder.location / name for name in ("images", "index", "labels"))
    cli("index", images=images, out=index, config=TINY)
    opened = Index.open(str(index))
    with opened.labelling(str(labels)) as one, opened.labelling(str(labels)) as other:
        one.answer({"down-000.png": "down"})
        other.answer({"slant-000.png": "slant"})
        one.answer({"down-001.png": "down"})
        assert one.cards(["slant-005.png"])[0].suggested == "slant"
        assert Image.open(io.BytesIO(one.picture("slant-005.png", "small"))).width > 0
    cli("select", index=index, labels=labels, where="label IS NOT NULL", out=tmp_path / "a.csv")
    assert sorted(row["label"] for row in read_csv(tmp_path / "a.csv")) == ["down", "down", "slant"]


def test_a_whole_run_and_an_incremental_predict(store, folder, files, finished):
    if store.archive and store.takes_any_key:
        pytest.skip("MinIO runs these for S3")
    folder.put({f"images/{path}": data for path, data in files.items()})
    folder.put({"tiny.toml": TINY.read_bytes()})
    images, run, out = (folder.location / name for name in ("images", "run", "scored"))
    train(images, run, config=folder.location / "tiny.toml")
    assert (run / "metrics.json").read_json() == metrics(finished)
    assert b"data:image/jpeg" in (run / "report.html").read()

    cli("predict", model=run, images=images, out=out)
    folder.put({"images/down/new.png": IMAGE, "images/down/forbidden.png": IMAGE})
    (images / "slant/000.png").delete()
    cli("predict", model=run, images=images, out=out)
    summary = (out / "summary.json").read_json()
    assert summary["scored"] == 2
    assert summary["dropped"] == 1
    assert summary["reasons"] == ({"forbidden": 1} if store.forbids else {})
    predictions = rows(out / "predictions")
    labelled = {name: row["label"] for name, row in predictions.items() if row["label"]}
    assert labelled == {name: name.split("/")[0] for name in labelled}
    assert len(labelled) == (len(files) if store.forbids else len(files) + 1)


def test_an_index_is_copied_there_updated_and_made_to_forget(store, folder, archive, tmp_path):
    if store.archive and store.takes_any_key:
        pytest.skip("MinIO runs these for S3")
    cli("index", images=archive / "down", out=tmp_path / "index", config=TINY)
    for name, root in (("images", archive / "down"), ("index", tmp_path / "index")):
        found = (file for file in root.rglob("*") if file.is_file())
        folder.put({f"{name}/{file.relative_to(root)}": file.read_bytes() for file in found})
    images = folder.location / "images"
    index = folder.location / "index"

    def described(**options):
        cli("index", images=images, out=index, **options)
        return (index / "summary.json").read_json()["described"]

    assert described() == 0
    for name in ("slant/000.png", "slant/001.png"):  # of one size, and as soon as can be
        (images / "new/a.png").write((archive / name).read_bytes().ljust(9000, b"\0"))
        assert described(only="new") == 1
    (tmp_path / "gone.csv").write_text("path\nnew/a.png\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": index})
    assert rows(index / "vectors").keys() == rows(tmp_path / "index/vectors").keys()


def test_an_estimator_works_there_with_the_properties_of_a_running_session(
    spark, store, folder, files
):
    if not store.wrong or store.takes_any_key:
        pytest.skip("it takes no keys")
    ((variable, _),) = store.wrong.items()
    is_s3 = variable.startswith("AWS")
    name = "fs.s3a.secret.key" if is_s3 else "fs.azure.account.key.account.dfs.core.windows.net"
    try:
        with environment(store.wrong):
            spark.conf.set(name, store.environment[variable])
            frame = spark.createDataFrame([(data,) for data in files.values()], "content binary")
            model = BovwEncoder(config=str(TINY), workDir=str(folder.location)).fit(frame)
    finally:
        spark.conf.unset(name)
    assert model.transform(frame).first().features.norm(2) == pytest.approx(1, abs=0.01)
    assert folder.location.children() == []
