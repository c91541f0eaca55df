"""What only the embedded engine does: workers that die, Ctrl-C, memory, and no Java."""

import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from unittest.mock import patch

import psutil
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.temporary import private_folder
from spark_bovw.engine import embedded
from spark_bovw.engine.embedded import EmbeddedEngine
from spark_bovw.engine.tasks import Scratch
from spark_bovw.errors import SetupError
from spark_bovw.storage.location import Location
from tests.support.commands import TINY, arguments, cli, metrics, train
from tests.support.servers import wait_until
from tests.support.tasks import die_once

needs_workers = pytest.mark.skipif(EmbeddedEngine().cores < 2, reason="one core needs no workers")

WAITING = """
import sys
from functools import partial
from spark_bovw.engine.embedded import EmbeddedEngine
from spark_bovw.storage.location import Location
from tests.support.tasks import wait_long
try:
    engine = EmbeddedEngine()
    with engine.scope():
        engine.map(partial(wait_long, Location(sys.argv[1])), range(8))
except KeyboardInterrupt:
    sys.exit(130)
"""


@needs_workers
def test_a_worker_that_dies_costs_a_retry(tmp_path):
    engine = EmbeddedEngine()
    with engine.scope():
        assert engine.map(partial(die_once, Location.parse(tmp_path)), range(9)) == list(range(9))
    assert (tmp_path / "died").exists()


def test_workers_find_a_module_that_the_driver_added_after_they_started(tmp_path, monkeypatch):
    (tmp_path / "added_late.py").write_text("def double(n): return 2 * n")
    engine = EmbeddedEngine()
    with engine.scope():
        assert engine.map(abs, [-1, -2]) == [1, 2]
        monkeypatch.syspath_prepend(tmp_path)
        assert engine.map(import_module("added_late").double, [1, 2]) == [2, 4]


def stop_a_busy_driver(stop, temporary, pids):
    """Calls `stop(driver)`, and checks that no worker is left. Gives its status and its errors."""
    temporary.mkdir()
    driver = subprocess.Popen(
        [sys.executable, "-c", WAITING, pids],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: len(list(pids.glob("[0-9]*"))) >= 2)
    workers = [psutil.Process(int(file.name)) for file in pids.glob("[0-9]*")]
    stop(driver)
    _, errors = driver.communicate(timeout=40)
    _, alive = psutil.wait_procs(workers, 3)
    assert not [each for each in alive if each.status() != "zombie"]
    return driver.returncode, errors


@needs_workers
def test_ctrl_c_leaves_no_worker_message_or_temporary_file(tmp_path):
    def press_ctrl_c(driver):
        os.killpg(driver.pid, signal.SIGINT)

    temporary = tmp_path / "temporary"
    status, errors = stop_a_busy_driver(press_ctrl_c, temporary, tmp_path / "pids")
    assert status == 130
    assert errors == ""
    assert list(temporary.iterdir()) == []


@needs_workers
def test_a_killed_driver_leaves_no_worker_and_the_next_job_removes_its_folder(tmp_path):
    temporary = tmp_path / "temporary"
    stop_a_busy_driver(subprocess.Popen.kill, temporary, tmp_path / "pids")
    mine = temporary / "spark-bovw-mine"
    mine.mkdir()
    assert len(list(temporary.iterdir())) == 2
    with patch("tempfile.tempdir", str(temporary)), private_folder() as a, private_folder() as b:
        assert set(temporary.iterdir()) == {mine, a, b}


def test_ctrl_c_stops_a_query():
    endless = "SELECT max(md5(CAST(id AS string))) FROM range(1000000000000) n(id)"
    engine = EmbeddedEngine()
    with engine.scope(), pytest.raises(KeyboardInterrupt):
        earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
        engine.on_release(partial(signal.signal, signal.SIGALRM, earlier))
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        engine.fetch(endless)


def fill_the_disk(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_temporary_disk_is_named():
    engine = EmbeddedEngine()
    with pytest.raises(SetupError, match="Set TMPDIR"), engine.scope():
        engine.map(fill_the_disk, [1])


def test_jobs_in_threads_leave_the_programs_thread_limits():
    def job(seconds):
        engine = EmbeddedEngine()
        with engine.scope():
            engine.map(time.sleep, [seconds])

    before = threadpool_info()
    with ThreadPoolExecutor() as threads:
        list(threads.map(job, (0.2, 0.4, 0.6)))
    assert threadpool_info() == before


def test_a_stored_value_keeps_its_credentials_out_of_the_file(tmp_path):
    places = [Location.parse(f"s3://key:hidden{n}@bucket/a?sig=hidden") for n in range(2)]
    stored = Scratch(Location.parse(tmp_path), is_private=False).store({"places": places})
    assert stored.load() == {"places": places}
    assert b"hidden" not in stored.file.read()


def test_a_query_that_cannot_spill_gets_more_memory(monkeypatch):
    monkeypatch.setattr(embedded, "_FIRST_MEMORY", 4 << 20)
    engine = EmbeddedEngine()
    with engine.scope():
        texts = engine.numbers(300_000, 1).select(text="md5(CAST(id AS string))").cache()
        assert texts.first_of_each(["text"], "text").count() == 300_000
    assert engine._memory > 4 << 20


def test_wide_rows_are_sorted_whole_in_less_memory_than_they_fill():
    count = 12_000  # They fill 230 MB.
    wide = schema_of(key=int, value=bytes)
    listed = schema_of(keys=pa.list_(pa.int64()))

    def value_of(key):
        return b"%020d" % key * 1000 if key % 50 else None

    def widen(batches):
        for part in (part for batch in batches for part in batch.to_batches(256)):
            keys = [number * 7919 % count for number in part["id"].to_pylist()]
            yield pa.table([keys, list(map(value_of, keys))], schema=wide)

    def intact_keys(batches):
        rows = (row for batch in batches for row in batch.to_pylist())
        yield pa.table({"keys": [[r["key"] for r in rows if r["value"] == value_of(r["key"])]]})

    engine = EmbeddedEngine()
    with engine.scope():
        rows = engine.numbers(count, 1).apply(widen, wide).in_groups(1, "key")
        (found,) = rows.apply(intact_keys, listed, are_wide=True).rows()
    assert found.keys == list(range(count))
    assert engine._memory == embedded._FIRST_MEMORY


def test_a_long_job_says_once_how_to_use_a_cluster(archive, tmp_path, monkeypatch):
    short = cli("index", images=archive, out=tmp_path / "a", config=TINY)
    assert "spark-submit" not in short.stderr
    monkeypatch.setattr(embedded, "_LONG_JOB", 0)
    assert train(archive, tmp_path / "b").stderr.count("spark-submit") == 1


def test_a_job_needs_neither_java_nor_pyspark(archive, tmp_path):
    program = "import sys; sys.modules['py4j'] = None; from spark_bovw.cli import main; main()"
    words = arguments("run", images=archive, out=tmp_path / "out", config=TINY)
    without_java = os.environ | {"JAVA_HOME": str(tmp_path)}
    run = partial(subprocess.run, env=without_java, capture_output=True, text=True, check=False)
    ended = run([sys.executable, "-c", program, *words])
    assert ended.returncode == 0
    assert metrics(tmp_path / "out")["engine"] == "embedded"
    assert "engine: embedded, on " in ended.stderr
    ended = run([sys.executable, "-m", "spark_bovw", *words, "--set=seed=1", "--master=local"])
    assert ended.returncode == 1
    assert "Spark needs Java" in ended.stderr
