"""A Delta table gives its current rows, and tables that we cannot read are refused."""

import json
import shutil
import sys

import pytest
from deltalake import DeltaTable

from tests.support.archives import counts
from tests.support.commands import TINY, cli, rows
from tests.support.delta import MAPPED, WITH_VECTORS, actions_of, commit, hide_rows, write_delta
from tests.support.images import encoded, stripes, write_folder, write_parquet

LABELS = ["ash", "ash", "ash", "red oak", "red oak", "elm"]
IMAGES = [encoded(stripes(30 * n, n)) for n in range(6)]
PATHS = [f"photos/{n}.png" for n in range(6)]
CURRENT = {"/ash": 2, "/red oak": 3}
SHAPES = {
    "plain": {},
    "partitioned": {"partition_by": ["label"]},
    "mapped": {"configuration": MAPPED},
    "mapped and partitioned": {"configuration": MAPPED, "partition_by": ["label"]},
}
each_shape = pytest.mark.parametrize("shape", SHAPES)


def columns(kind):
    return {"n": list(range(6)), "label": LABELS, kind: IMAGES if kind == "image" else PATHS}


def changed(folder, kind="image", shape="plain"):
    """One class is deleted, and one row is relabelled."""
    write_folder(folder.parent, dict(zip(PATHS, IMAGES, strict=True)) if kind == "path" else {})
    table = write_delta(folder, columns(kind), **SHAPES[shape])
    table.delete("label = 'elm'")
    table.update(new_values={"label": "red oak"}, predicate="n = 0")
    return table


def refusal(expect=2, **options):
    return " ".join(cli("inspect", expect=expect, **options).stderr.split())


@each_shape
@pytest.mark.parametrize("kind", ["image", "path"])
def test_only_current_rows_are_read(tmp_path, kind, shape):
    changed(tmp_path / "t", kind, shape)
    (tmp_path / "t").rename(tmp_path / "my table%20")
    assert counts(tmp_path / "my table%20") == CURRENT


@each_shape
def test_a_table_in_a_subfolder(tmp_path, shape):
    changed(tmp_path / "tables/trees", shape=shape)
    assert counts(tmp_path) == CURRENT


def test_one_partition_of_a_table(tmp_path):
    changed(tmp_path, shape="partitioned")
    assert counts(tmp_path / "label=ash") == {"/ash": 2}


@pytest.mark.parametrize("name", ["labels", "labels.parquet"])
def test_a_table_as_labels(tmp_path, name):
    changed(tmp_path / name, "path", "partitioned")
    shown = cli("inspect", images=tmp_path / "photos", labels=tmp_path / name).stdout
    assert "ash 2, red oak 3; 1 unlabelled" in shown


def test_a_table_whose_early_log_is_gone(tmp_path):
    changed(tmp_path).create_checkpoint()
    (tmp_path / f"_delta_log/{0:020}.json").unlink()
    DeltaTable(tmp_path).delete("n = 1")
    assert counts(tmp_path) == {"/ash": 1, "/red oak": 3}


@pytest.mark.parametrize("kind", ["image", "path"])
def test_a_renamed_column_goes_by_its_new_name(tmp_path, kind):
    write_folder(tmp_path, dict(zip(PATHS, IMAGES, strict=True)))
    write_delta(tmp_path / "t", columns(kind), configuration=MAPPED)
    (stated,) = actions_of(tmp_path / "t", "metaData")
    schema = stated["schemaString"].replace('"name":"label"', '"name":"old"')
    schema = schema.replace('"name":"n"', '"name":"label"')
    commit(tmp_path / "t", {"metaData": stated | {"schemaString": schema}})
    assert counts(tmp_path / "t") == {f"/{n}": 1 for n in range(6)}


@pytest.mark.parametrize("kind", ["image", "path"])
@pytest.mark.parametrize("prefix", ["", "aB"])
def test_a_deletion_vector_hides_its_rows(tmp_path, kind, prefix):
    write_folder(tmp_path, dict(zip(PATHS, IMAGES, strict=True)))
    write_delta(tmp_path / "t", columns(kind), configuration=WITH_VECTORS, partition_by=["label"])
    (oaks,) = (each for each in actions_of(tmp_path / "t", "add") if "oak" in each["path"])
    hide_rows(tmp_path / "t", oaks, [1], prefix)
    assert counts(tmp_path / "t") == {"/ash": 3, "/red oak": 1, "/elm": 1}


def test_a_lost_deletion_vector_is_refused(tmp_path):
    write_delta(tmp_path, columns("image"), configuration=WITH_VECTORS)
    hide_rows(tmp_path, actions_of(tmp_path, "add")[0], [1])
    next(tmp_path.glob("deletion_vector_*")).unlink()
    assert "cannot be read" in refusal(images=tmp_path)


def test_a_lost_partition_is_reported(tmp_path):
    changed(tmp_path, shape="partitioned")
    shutil.rmtree(tmp_path / "label=ash")
    assert "named but not there" in cli("inspect", images=tmp_path).stdout


def test_a_correction_brings_back_no_deleted_row(tmp_path):
    changed(tmp_path / "t", shape="partitioned")
    (elm,) = (tmp_path / "t/label=elm").iterdir()
    (tmp_path / "mine.csv").write_text(f"path,label\n{elm}!0,ash\n")
    options = {"images": tmp_path / "t", "labels": tmp_path / "mine.csv", "config": TINY}
    cli("ingest", out=tmp_path / "out", **options)
    found = rows(tmp_path / "out/inventory.parquet").values()
    assert sum(row["status"] == "ok" for row in found) == 5


@pytest.mark.every_engine
def test_updates_follow_the_table(tmp_path, model):
    folder = tmp_path / "t"
    out = tmp_path / "out"

    def scored(**options):
        cli("predict", model=model, images=folder, out=out, **options)
        return sorted(name.partition("/")[0] for name in rows(out / "predictions"))

    table = write_delta(
        folder, columns("image"), configuration=WITH_VECTORS, partition_by=["label"]
    )
    assert len(scored()) == 6
    table.delete("label = 'elm'")
    (ashes,) = (each for each in actions_of(folder, "add") if "ash" in each["path"])
    hide_rows(folder, ashes, [0, 2])
    assert scored(only="label=ash") == ["label=ash", "label=elm", *["label=red%20oak"] * 2]
    assert scored() == ["label=ash", *["label=red%20oak"] * 2]


def test_an_index_drops_rows_that_a_deletion_vector_hides(tmp_path):
    write_delta(tmp_path / "t", columns("image"), configuration=WITH_VECTORS)
    cli("index", images=tmp_path / "t", out=tmp_path / "out", config=TINY)
    hide_rows(tmp_path / "t", actions_of(tmp_path / "t", "add")[0], [0, 5])
    cli("index", images=tmp_path / "t", out=tmp_path / "out")
    kept = rows(tmp_path / "out/images")
    assert sorted(name[-1] for name in kept) == ["1", "2", "3", "4"]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    changed(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert 'pip install ".[delta]"' in refusal(1, images=tmp_path)


def test_a_shallow_clone_is_refused(tmp_path):
    write_delta(tmp_path, columns("image"))
    (added,) = actions_of(tmp_path, "add")
    commit(tmp_path, {"add": added | {"path": f"file://{tmp_path.parent}/other/part.parquet"}})
    assert "shallow clone" in refusal(images=tmp_path)


def test_a_damaged_log_is_refused(tmp_path):
    write_delta(tmp_path, columns("image"))
    (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps({"add": {"path": "x"}})[:-3])
    assert "cannot be read" in refusal(images=tmp_path)


@pytest.mark.parametrize(
    ("sign", "kind"),
    [("metadata/v2.metadata.json", "iceberg"), (".hoodie/hoodie.properties", "hudi")],
)
def test_iceberg_and_hudi_are_refused_with_the_way_to_export(tmp_path, sign, kind):
    write_folder(tmp_path / "lake/t", {sign: b"{}", "data/.hidden": b""})
    write_parquet(tmp_path / "lake/t/data/0.parquet", {"ash/0.png": IMAGES[0]})
    way = f'spark.read.format("{kind}")'
    assert way in refusal(images=tmp_path / "lake/t")
    assert way in refusal(images=tmp_path)
    write_folder(tmp_path, {"photos/0.png": IMAGES[0]})
    assert way in refusal(images=tmp_path / "photos", labels=tmp_path / "lake/t")


def test_a_folder_of_other_metadata_is_no_table(tmp_path):
    write_folder(tmp_path, {"metadata/0.metadata.json": b"{}", "data/0.png": IMAGES[0]})
    assert sum(counts(tmp_path).values()) == 1


def test_random_folders_are_no_classes(tmp_path):
    write_delta(
        tmp_path, {"n": [1, 2], "image": IMAGES[:2]}, configuration=MAPPED, partition_by=["n"]
    )
    assert counts(tmp_path) == {"/": 2}
