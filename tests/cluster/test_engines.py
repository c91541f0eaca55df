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


@pytest.mark.parametrize(
    ("name", "others"),
    [("spark", []), ("connect", ["tests/test_ml.py", "tests/workflows/test_forget.py"])],
)
def test_the_engines_tests_pass_there(name, others, tmp_path):
    """`test_versions.py` also runs the workflows' tests on the engine `spark`, with Spark 3.5."""
    options = "-qm", "every_engine", f"--engine={name}", f"--basetemp={tmp_path}"
    python("-m", "pytest", *options, "tests/engine", *others)


def test_every_engine_gives_the_same_rows(remote, tmp_path):
    scenes = drawn_scenes(8)
    copies = {f"{name}-small.jpg": edited(scenes[name], "resized") for name in list(scenes)[::9]}
    images = write_folder(tmp_path / "images", scenes | copies | {"bars/bad.jpg": b""})
    script = (
        "import json, sys; from spark_bovw.cli import main; [*map(main, json.loads(sys.argv[1]))]"
    )
    for name, master in (("embedded", None), ("spark", "local[*]"), ("connect", remote)):
        out = tmp_path / name
        job = partial(arguments, master=master)
        write_folder(out / "index", {"_temporary/0/part-0": b"another program's"})
        jobs = [
            job("index", images=images, out=out / "index", config=TINY),
            job("run", "split.repeats=2", images=images, index=out / "index", out=out / "run"),
            job("predict", model=out / "run", images=images, out=out / "scored"),
            job("duplicates", index=out / "index", out=out),
            job("topics", index=out / "index", count=3, method="lda", out=out),
            job("audit", index=out / "index", out=out),
            job(
                "select",
                index=out / "index",
                where="keep AND width > 9",
                count=20,
                out=out / "chosen.csv",
                **{"with": out},
            ),
            job(
                "select",
                index=out / "index",
                out=out / "shards",
                **{"with": out / "scored", "as": "webdataset"},
            ),
            job("check", images=images, out=out / "checked"),
        ]
        python("-c", script, json.dumps(jobs))
        assert summary(out / "index")["engine"] == summary(out / "scored")["engine"] == name
        assert metrics(out / "run") == metrics(tmp_path / "embedded/run") | {"engine": name}
        tables = (
            "index/images",
            "index/vectors",
            "run/inventory.parquet",
            "run/test_predictions.parquet",
        )
        for table in (*tables, "scored/predictions", "duplicates", "topics", "audit"):
            assert rows(out / table) == rows(tmp_path / "embedded" / table) != {}, (name, table)
        chosen = read_csv(out / "chosen.csv")
        assert len(chosen) == 20
        assert chosen == read_csv(tmp_path / "embedded/chosen.csv")
        shards = (each / "shards/shard-000000.tar" for each in (out, tmp_path / "embedded"))
        assert len({file.read_bytes() for file in shards}) == 1
        assert list(out.rglob("*_temporary")) == [out / "index/_temporary"]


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
