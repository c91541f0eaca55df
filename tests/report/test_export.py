import pytest

from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import TINY, cli, located, read_csv, rows, train
from tests.support.images import collection, label_of, write_tar

LABELS = ("=cmd|' a'!A0", "007", 'é, "x"')


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    files = collection(6, LABELS)
    BovwClassifier(TINY).fit(files.values(), list(map(label_of, files))).model_.save(folder / "m")
    shard = write_tar(folder / "s.tar", files | {"bad.jpg": b""})
    cli("predict", model=folder / "m", images=shard, out=folder / "out")
    return folder / "out"


def export(scored, file, **options):
    cli("export", predictions=scored, out=file, **options)
    return read_csv(file)


def test_no_cell_is_a_formula_and_the_corrected_file_trains(scored, tmp_path):
    file = tmp_path / "review.csv"
    exported = export(scored, file)
    assert len(exported) == 19
    assert [row["path"] for row in exported] == sorted(row["path"] for row in exported)
    assert not any(cell.startswith(tuple("=+-@")) for row in exported for cell in row.values())
    file.write_bytes(file.read_bytes().replace(b'000.png","\'007"', b'000.png","mended"'))
    assert "may hold corrections" in cli("export", predictions=scored, out=file, expect=2).stderr
    train(file, tmp_path / "out", "split.test_fraction=0", command="ingest")
    labels = [row["label"] for row in rows(tmp_path / "out/inventory.parquet").values()]
    assert [labels.count(label) for label in (*LABELS, "mended", None)] == [6, 5, 6, 1, 1]


def test_a_label_chooses_its_rows(scored, tmp_path):
    assert [row["label"] for row in export(scored, tmp_path / "a.csv", label="007")] == ["'007"] * 6


def test_the_least_confident_are_chosen_by_count_or_by_probability(scored, tmp_path):
    ranked = sorted(
        (r["probability"], r["location"])
        for r in rows(scored / "predictions").values()
        if r["label"]
    )
    least = export(scored, tmp_path / "b.csv", least_confident=4)
    assert list(located(tmp_path / "b.csv")) == [location for _, location in ranked[:4]]
    fifth_probability, _ = ranked[4]
    assert export(scored, tmp_path / "c.csv", below=fifth_probability) == least


def test_a_misspelt_label_gets_the_nearest(scored, tmp_path):
    refusal = cli("export", predictions=scored, out=tmp_path / "d.csv", label="07", expect=2)
    assert "did you mean 007" in refusal.stderr


def test_a_runs_test_predictions_come_with_their_true_labels(finished, tmp_path):
    tested = rows(finished / "test_predictions.parquet").values()
    export(finished, tmp_path / "a.csv")
    listed = located(tmp_path / "a.csv")
    exported = [(path, row["label"], row["true_label"]) for path, row in listed.items()]
    assert exported == [(row["location"], row["label"], row["true_label"]) for row in tested]
