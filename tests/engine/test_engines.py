"""What every engine promises the steps."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from spark_bovw.common import machine
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import chained_hash
from spark_bovw.engine import embedded
from spark_bovw.engine.choice import choose_engine
from spark_bovw.engine.table import count_of, equals, literal
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from tests.support.images import write_folder
from tests.support.tasks import as_one_row, as_sums, fail_first, load_and_note, noted_row

pytestmark = pytest.mark.every_engine

TEXTS = ["", "it's", "a\\'b\\", '"`x`"', "${env:HOME}", "\x1f\n", "日本 é😀", "') OR ('1' = '1"]


def test_any_text_is_a_literal(engine):
    texts = engine.table(pa.table({"text": [*TEXTS, None]})).cache()
    counts = {f"is_{n}": count_of(equals("text", text)) for n, text in enumerate(TEXTS)}
    assert texts.totals(**counts) == (1,) * len(TEXTS)
    assert [row.text for row in texts.top(99, "text").rows()] == [None, *sorted(TEXTS)]


@pytest.mark.parametrize("seed", range(3))
def test_equal_keys_meet_in_one_task_in_order(engine, monkeypatch, seed):
    monkeypatch.setattr(embedded, "BATCH_ROWS", 7)
    keys = np.random.default_rng(seed).geometric(0.05 + 0.2 * seed, 200)
    table = engine.table(pa.table({"key": keys})).cache()
    schema = pa.schema({"keys": pa.list_(pa.int64())})

    def keys_by_task(shuffled):
        return sorted(row.keys for row in shuffled.apply(as_one_row, schema).rows() if row.keys)

    ranges = keys_by_task(table.in_ranges(5, "key"))
    hashed = keys_by_task(table.in_groups(5, "key"))
    assert [key for task in ranges for key in task] == sorted(keys)
    for tasks in (ranges, hashed):
        assert 1 < len(tasks) <= 5
        assert all(task == sorted(task) for task in tasks)
        assert sum(len(set(task)) for task in tasks) == len(set(keys))
        assert sum(map(len, tasks)) == len(keys)


@pytest.fixture
def noted(engine, tmp_path):
    """A table of 0, 1 and 2. Whenever a task computes a row, `tmp_path` gains a file."""
    return engine.produce(partial(noted_row, Location.parse(tmp_path)), range(3), schema_of(id=int))


def test_making_a_table_runs_no_task(noted, tmp_path):
    noted.cache().pinned().in_groups(2, "id").apply(iter, schema_of(id=int))
    assert not list(tmp_path.iterdir())


def test_a_query_runs_only_the_tasks_that_it_needs(engine, noted, tmp_path):
    noted.cache()
    assert engine.numbers(5, 1).cache().count() == 5
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("keep", ["cache", "pinned"])
def test_a_kept_table_is_computed_once(noted, keep, tmp_path):
    kept = getattr(noted, keep)()
    assert kept.count() == 3
    assert kept.join(kept, "id").totals(total="sum(id)").total == 3
    assert len(list(tmp_path.iterdir())) == 3


def test_a_table_outlasts_the_inner_scope_that_first_needed_it(engine, noted, tmp_path):
    kept = noted.cache()
    with engine.scope():
        assert kept.count() == 3
    assert kept.count() == 3
    assert len(list(tmp_path.iterdir())) == 3


def test_a_loop_may_cache_a_table_that_reads_the_last_one_twice(engine):
    """Without a cut in its history, the last query would hold 65,536 copies of the first."""
    table = engine.numbers(3, 1).with_columns(half="id * 0.5", count="1")
    for _ in range(16):
        table = table.union(table).group_by("id", "half", count="sum(count)").cache()
    assert sorted(table.rows()) == [(0, 0, 2**16), (1, 0.5, 2**16), (2, 1, 2**16)]


def test_results_come_in_order_and_no_items_give_none(engine):
    assert engine.map(str, range(40)) == list(map(str, range(40)))
    assert engine.map(str, []) == []


def test_a_large_function_reaches_the_tasks(engine):
    values = np.arange(1 << 18)
    assert engine.map(partial(np.take, values), [5, 1 << 17]) == [5, 1 << 17]


def test_a_mistake_in_one_task_stops_the_others(tmp_path):
    engine = choose_engine()
    folder = Location.parse(tmp_path)
    engine.stated_tasks = 200
    with pytest.raises(InputError, match=r'^a "mistake"\nof yours$'), engine.scope():
        engine.map(partial(fail_first, folder), range(200))
    assert len(list(tmp_path.iterdir())) < 100


def test_partitions_are_loaded_once_and_summed_in_a_tree(engine, tmp_path):
    engine.stated_tasks = 10
    load = partial(load_and_note, Location.parse(tmp_path))
    partitions = engine.read_once(engine.numbers(20, 10), "id", load)
    assert [partitions.total(as_sums)["sum"] for _ in range(2)] == [190, 190]
    assert partitions.collect(str) == list(map(str, range(20)))
    assert len(list(tmp_path.iterdir())) == 20


def test_our_hash_has_the_bits_of_sparks(spark):
    for text, seed in zip(TEXTS, [0, 7, 2**31 - 1, 2**31, 2**62, 1, 2, 3], strict=True):
        row = spark.sql(
            f"SELECT xxhash64('{seed}', 3, {literal(text)}), xxhash64({seed}, 'a')"
        ).first()
        assert tuple(row) == (chained_hash(str(seed), 3, text), chained_hash(seed, "a"))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b",
            {
                "a/memory.max": "5000",
                "a/b/memory.max": "max",
                "a/b/cpu.max": "50 100",
                "cpu.max": "max 100",
            },
        ),
        (
            "3:memory:/a\n2:cpu,cpuacct:/a",
            {
                "memory/a/memory.limit_in_bytes": "5000",
                "cpu/a/cpu.cfs_quota_us": "50",
                "cpu/a/cpu.cfs_period_us": "100",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100",
            },
        ),
    ],
)
def test_limits_are_found_in_the_processs_own_control_group(
    tmp_path, monkeypatch, membership, files
):
    write_folder(
        tmp_path, {name: text.encode() for name, text in (files | {"own": membership}).items()}
    )
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "own")
    assert machine.memory() == 5000
    assert machine.cores() == 1


def test_a_pinned_table_can_be_joined_with_one_that_it_took_a_column_from(engine):
    known = engine.table(pa.table({"name": ["a"], "note": ["seen"]})).cache()
    files = engine.table(pa.table({"key": ["a", "b"]}))
    noted = files.join(known.select("note", key="name"), "key", how="left").pinned()
    new = noted.select(name="key").join(known, "name", how="anti")
    assert [row.name for row in new.rows()] == ["b"]
