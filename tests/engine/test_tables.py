"""Long tables take other routes than short ones. Small limits send these ones that way."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from spark_bovw import Model
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import first_rows, groups
from spark_bovw.engine.spark.session import expected_cores
from spark_bovw.index.listing import Listing
from spark_bovw.storage.location import Location
from tests.support.commands import cli, metrics, rows, train
from tests.support.images import write_folder, write_tar


def listed(engine, path):
    listing = Listing(engine, Archive.at(Location.parse(path)), IngestOptions())
    return sorted(map(tuple, listing.entries().rows()), key=str), listing.fingerprint


@pytest.mark.parametrize("images", ["all", "list.csv"])
@pytest.mark.every_engine
def test_tasks_list_what_the_driver_does(engine, tmp_path, monkeypatch, images):
    names = [f"wide/{n}.png" for n in range(300)] + ["deep/" * n + "a.png" for n in range(60)]
    write_folder(tmp_path / "all", dict.fromkeys(names, b"x"))
    write_tar(tmp_path / "all/s.tar", {"a.png": b"x", "b.png": b"y"})
    paths = [*names, "s.tar!b.png", "gone.png", names[0]]
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"all/{p},l\n" for p in paths))
    expected, _ = listed(engine, tmp_path / images)
    monkeypatch.setattr("spark_bovw.archive.listing.PORTION", 3)
    assert Archive.at(Location.parse(tmp_path / images)).few_files(IngestOptions()) is None
    found, fingerprint = listed(engine, tmp_path / images)
    assert found == expected
    assert len(found) == 362
    (tmp_path / "all/wide/7.png").write_bytes(b"longer")
    assert listed(engine, tmp_path / images)[1] != fingerprint


def test_a_long_manifests_mistake_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.archive.listing.PORTION", 2)
    (tmp_path / "m.csv").write_text("path,label\na.png,x\nb.png,x\na.png,é\n", "utf-8")
    outcome = cli("evaluate", model=model, images=tmp_path / "m.csv", expect=2)
    assert outcome.stderr.splitlines()[-1].endswith("m.csv: lines 2 and 4 disagree about a.png")


@pytest.mark.slow
def test_a_run_in_parts_equals_one_in_single_files(archive, finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("spark_bovw.engine.files.ONE_FILE_ROWS", 4)
        patch.setattr("spark_bovw.engine.files.PART_ROWS", 2)
        patch.setattr("spark_bovw.engine.files._SAMPLES_PER_RANGE", 5)
        patch.setattr("spark_bovw.engine.spark.sql._SHORT_ROWS", 16)
        train(archive, tmp_path)
    assert Model.load(tmp_path).model_id == Model.load(finished).model_id
    for name in ("inventory.parquet", "test_predictions.parquet"):
        assert len(list((tmp_path / name).glob("part-*"))) > 1
        assert (tmp_path / name / "_SUCCESS").exists()
        assert rows(tmp_path / name).keys() == rows(finished / name).keys()
    assert metrics(tmp_path) == metrics(finished)
    train(archive, tmp_path, "split.test_fraction=0.3", command="ingest")
    assert (tmp_path / "inventory.parquet").is_file()


@pytest.mark.parametrize(
    ("master", "properties", "cores"),
    [
        ("local[2]", {"executor.instances": "9"}, 2),
        ("spark://host:7077", {}, 64),
        ("spark://host:7077", {"cores.max": "32"}, 32),
        ("yarn", {"executor.instances": "8", "executor.cores": "4"}, 32),
        ("yarn", {"dynamicAllocation.enabled": "true", "executor.instances": "1"}, 64),
        (
            "k8s://host",
            {"dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "300"},
            300,
        ),
    ],
)
def test_tasks_are_sized_by_the_cores_to_come(master, properties, cores):
    conf = {f"spark.{name}": value for name, value in properties.items()}
    assert expected_cores((conf | {"spark.master": master}).get, 2) == cores


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_first_rows_do_not_depend_on_the_batches(seed):
    random = np.random.default_rng(seed)
    keys = np.sort(random.integers(0, 12, 100))
    values = random.permutation(100)
    table = pa.table({"key": keys, "value": values})
    batches = [table[a:b] for a, b in pairwise([0, *np.sort(random.integers(0, 100, 9)), 100])]
    found = [each["value"].to_pylist() for each in groups(batches, "key")]
    assert found == [values[keys == key].tolist() for key in np.unique(keys)]
    assert first_rows(batches, [("value", "ascending")], 7)["value"].to_pylist() == list(range(7))
