"""One pipeline: the same tests and the same results on the embedded engine, Spark and Connect."""

import json
import subprocess
import sys
from functools import partial

import pytest

from benchmarks.support.edits import edited
from tests.support.commands import ROOT, TINY, arguments, metrics, read_csv, rows, summary, train
from tests.support.images import write_folder
from tests.support.pictures import drawn_scenes
from tests.support.servers import connect_server, free_port

pytestmark = pytest.mark.slow
each_engine = pytest.mark.parametrize("name", ["embedded", "spark", "connect"])
TABLES = (
    "index/images",
    "index/vectors",
    "run/inventory.parquet",
    "run/test_predictions.parquet",
    "scored/predictions",
    "duplicates",
    "topics",
    "audit",
)
# Several commands in one process, so that Spark starts only once.
IN_TURN = """
import json, sys
from spark_bovw.cli import main
for words in json.loads(sys.argv[1]):
    main(words)
"""

# The command line on a session that refuses caches and properties, as serverless Spark does.
SERVERLESS = """
from pyspark.errors import PySparkException
from pyspark.sql.connect import conf, dataframe
from spark_bovw.cli import main

def refuse(*_):
    raise PySparkException("not supported on serverless compute")

dataframe.DataFrame.persist = dataframe.DataFrame.localCheckpoint = conf.RuntimeConf.set = refuse
main()
"""


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as url:
        yield url


def python(*words):
    ended = subprocess.run(
        [sys.executable, *words], capture_output=True, text=True, cwd=ROOT, check=False
    )
    assert ended.returncode == 0, (ended.stdout + ended.stderr)[-6000:]


def test_the_engines_tests_pass_on_connect(tmp_path):
    options = "-qm", "every_engine", "--engine=connect", f"--basetemp={tmp_path}"
    # The server copies a session's uploads for each table that is cached later, so this comes last.
    uploading = ROOT / "tests/engine/test_large_functions.py"
    files = [file for file in sorted(uploading.parent.glob("test_*.py")) if file != uploading]
    files += ["tests/test_ml.py", "tests/test_sql.py", "tests/workflows/test_forget.py", uploading]
    python("-m", "pytest", *options, *files)


@pytest.mark.timeout(3000)
def test_the_workflows_run_on_spark_as_if_their_tables_were_long(tmp_path):
    """`test_versions.py` runs them as short tables, on Spark 3.5."""
    options = "-qm", "every_engine", "--engine=spark", "--long-tables", f"--basetemp={tmp_path}"
    python("-m", "pytest", *options)


def every_job(images, out, master):
    job = partial(arguments, master=master)
    index = out / "index"
    varied = {"where": "keep AND width > 9", "count": 20, "with": out}
    shards = {"with": out / "scored", "as": "webdataset"}
    return [
        job("index", images=images, out=index, config=TINY),
        job("run", "split.repeats=2", images=images, index=index, out=out / "run"),
        job("predict", model=out / "run", images=images, out=out / "scored"),
        job("duplicates", index=index, out=out),
        job("topics", index=index, count=3, method="lda", out=out),
        job("audit", index=index, out=out),
        job("select", index=index, out=out / "chosen.csv", **varied),
        job("select", index=index, out=out / "shards", **shards),
        job("check", images=images, out=out / "checked"),
    ]


@pytest.fixture(scope="module")
def outputs(remote, tmp_path_factory):
    """A folder with the outputs of every job on each engine, under the engine's name."""
    folder = tmp_path_factory.mktemp("engines")
    scenes = drawn_scenes(8)
    copies = {f"{name}-small.jpg": edited(scenes[name], "resized") for name in list(scenes)[::9]}
    images = write_folder(folder / "images", scenes | copies | {"bars/bad.jpg": b""})
    for name, master in (("embedded", None), ("spark", "local[*]"), ("connect", remote)):
        write_folder(folder / name / "index", {"_temporary/0/part-0": b"another program's"})
        python("-c", IN_TURN, json.dumps(every_job(images, folder / name, master)))
    return folder


@each_engine
def test_a_summary_names_its_engine(outputs, name):
    assert summary(outputs / name / "index")["engine"] == name
    assert summary(outputs / name / "scored")["engine"] == name


@each_engine
def test_every_engine_gives_the_same_metrics(outputs, name):
    assert metrics(outputs / name / "run") == metrics(outputs / "embedded/run") | {"engine": name}


@each_engine
@pytest.mark.parametrize("table", TABLES)
def test_every_engine_gives_the_same_rows(outputs, name, table):
    assert rows(outputs / name / table) == rows(outputs / "embedded" / table) != {}


@each_engine
def test_every_engine_selects_the_same_images(outputs, name):
    chosen = read_csv(outputs / name / "chosen.csv")
    assert len(chosen) == 20
    assert chosen == read_csv(outputs / "embedded/chosen.csv")


@each_engine
def test_every_engine_writes_the_same_shard(outputs, name):
    shard = "shards/shard-000000.tar"
    assert (outputs / name / shard).read_bytes() == (outputs / "embedded" / shard).read_bytes()


@each_engine
def test_only_another_programs_temporary_folder_is_left(outputs, name):
    assert list((outputs / name).rglob("*_temporary")) == [outputs / name / "index/_temporary"]


def test_serverless_spark_needs_no_cache(remote, archive, finished, tmp_path):
    python(
        "-c",
        SERVERLESS,
        *arguments("run", images=archive, out=tmp_path, config=TINY, master=remote),
    )
    assert metrics(tmp_path) == metrics(finished) | {"engine": "connect"}


def test_a_server_that_is_not_there_is_named_at_once_without_its_token(archive, tmp_path):
    refusal = train(
        archive, tmp_path, master=f"sc://127.0.0.1:{free_port()}/;token=hidden", expect=1
    )
    assert "no Spark Connect server answers at 127.0.0.1:" in refusal.stderr
    assert "hidden" not in refusal.stderr
