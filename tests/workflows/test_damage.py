"""A stored file that was cut, emptied or zeroed is repaired, or else named with a remedy."""

import shutil
from unittest.mock import patch

import pytest

from tests.support.commands import TINY, cli, metrics, rows, summary, train, verdicts
from tests.support.faults import in_one_process
from tests.support.images import collection, write_folder

DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda _: b"",
    "zero": lambda data: bytes(len(data)),
}


def damage(folder, pattern, how):
    file = max(folder.glob(pattern))
    file.write_bytes(DAMAGE[how](file.read_bytes()))
    return file


@pytest.fixture(scope="module", autouse=True)
def one_process():
    with in_one_process():
        yield


@pytest.fixture(scope="module")
def built(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("index")
    cli("index", images=archive, out=out, config=TINY)
    return out


@pytest.fixture
def index(built, tmp_path):
    return shutil.copytree(built, tmp_path / "index")


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        *(("vectors/part-*", how) for how in DAMAGE),
        ("images/part-*", "cut"),
        ("_index/ledger/0*.parquet", "zero"),
        ("_index/ledger/_snapshots/*.json", "empty"),
    ],
)
def test_an_update_repairs_the_index(pattern, how, archive, built, index):
    damage(index, pattern, how)
    cli("index", images=archive, out=index, config=TINY)
    assert rows(index / "vectors") == rows(built / "vectors")
    assert rows(index / "images").keys() == rows(built / "images").keys()
    assert "damaged" not in cli("similar", index=index, image=archive / "down/000.png").stderr


def test_a_damaged_snapshot_gives_way_to_the_one_before(files, tmp_path):
    archive = write_folder(tmp_path / "images", files)
    index = tmp_path / "index"
    cli("index", images=archive, out=index, config=TINY)
    write_folder(archive, {"new.png": collection(1, seed=1)["down/000.png"]})
    cli("index", images=archive, out=index)
    snapshot = damage(index, "_index/ledger/_snapshots/*.json", "cut")

    found = cli("similar", index=index, image=archive / "down/000.png")
    assert f"{snapshot} is damaged, so the snapshot before it is used" in found.stderr
    assert "down/000.png" in found.stdout
    cli("index", images=archive, out=index)
    assert summary(index)["described"] == 1
    assert rows(index / "vectors").keys() == {*files, "new.png"}
    assert not snapshot.exists()


@pytest.mark.parametrize(
    ("pattern", "how", "to_delete"),
    [
        *(("_index/dictionaries-*", how, "_index") for how in DAMAGE),
        ("_index/encodings/*/pca.npz", "cut", None),
        ("summary.json", "empty", None),
    ],
)
def test_what_cannot_be_repaired_is_named_and_the_remedy_works(
    pattern, how, to_delete, archive, built, index
):
    file = damage(index, pattern, how)
    said = cli("index", images=archive, out=index, config=TINY, expect=2).stderr
    assert str(file) in said
    assert "damaged" in said
    if to_delete:
        assert f"delete {index / to_delete} " in said
        shutil.rmtree(index / to_delete)
    else:
        file.unlink()
    cli("index", images=archive, out=index, config=TINY)
    assert rows(index / "vectors") == rows(built / "vectors")


def test_a_damaged_faiss_file_is_named(archive, index):
    with patch("spark_bovw.index.commit.is_approximate", return_value=True):
        cli("index", images=archive, out=index)
    file = damage(index, "_index/search/*.faiss", "cut")
    said = cli("similar", index=index, image=archive / "down/000.png", expect=2).stderr
    assert f"{file} is incomplete or damaged" in said


@pytest.mark.parametrize(
    "pattern",
    [
        "stages/evaluate/*/metrics.json",
        "stages/kernels/*/pool.parquet",
        "stages/index/_index/ledger/0*.parquet",
        "stages/index/_index/encodings/*/0*.parquet",
    ],
)
def test_a_run_repairs_a_zeroed_file(pattern, archive, finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")
    file = damage(run, pattern, "zero")
    train(archive, run)
    assert not file.exists() or any(file.read_bytes()) or file.parent.name == "ledger"
    assert metrics(run)["model_id"] == metrics(finished)["model_id"]
    cli("predict", model=run, index=run, out=tmp_path / "scored")


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("pattern", ["model.json", "arrays-*"])
def test_a_damaged_model_is_named(pattern, how, archive, finished, tmp_path):
    model = shutil.copytree(finished / "model", tmp_path / "model")
    file = damage(model, pattern, how)
    said = cli("predict", model=model, images=archive, out=tmp_path / "out", expect=2).stderr
    assert f"{file} is incomplete or damaged" in said


def test_predict_repairs_a_cut_part(archive, finished, tmp_path):
    cli("predict", model=finished, images=archive, out=tmp_path)
    before = verdicts(tmp_path / "predictions")
    damage(tmp_path, "predictions/part-*", "cut")
    cli("predict", model=finished, images=archive, out=tmp_path)
    assert verdicts(tmp_path / "predictions") == before
