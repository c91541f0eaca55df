import pyarrow as pa
import pytest

from spark_bovw import Index
from spark_bovw.engine.components import components
from tests.support.commands import TINY, cli, snapshot
from tests.support.images import collection, write_tar


def test_a_long_path_is_one_component_across_partitions(engine):
    names = [f"{n * 37 % 101:03}" for n in range(101)]
    edges = pa.table({"a": [*names[1:], "x"], "b": [*names[:-1], "y"]})
    found = dict(components(engine.table(edges), 250_000).rows())
    assert found == dict.fromkeys(names, "100") | {"x": "y", "y": "y"}


@pytest.mark.slow
def test_faiss_files_grow_with_the_index_and_answer_as_exact_search_does(tmp_path, monkeypatch):
    monkeypatch.setattr("spark_bovw.engine.files.PART_ROWS", 2000)
    first, second = (collection(350, seed=seed) for seed in (0, 1))
    options = {"images": tmp_path / "images", "out": tmp_path / "index", "config": TINY}
    faiss_files = tmp_path / "index/_index/search"
    examples = list(first.values())[::100]

    def answers():
        cli("index", **options)
        return [
            [name for name, _ in each] for each in Index.load(options["out"]).similar(examples, 1)
        ]

    write_tar(tmp_path / "images/a.tar", first)
    exact = answers()
    assert not faiss_files.exists()
    monkeypatch.setattr("spark_bovw.learning.search.nearest.EXACT_ROWS", 1000)
    assert answers() == exact
    before = snapshot(faiss_files)
    write_tar(tmp_path / "images/b.tar", second)
    examples += [second["down/007.png"]]
    assert [each[0] for each in answers()] == [*(each[0] for each in exact), "b.tar!down/007.png"]
    assert len(before) == 1
    assert len(snapshot(faiss_files).items() - before.items()) == 1
    (tmp_path / "images/b.tar").unlink()
    assert answers()[:-1] == exact
    assert snapshot(faiss_files) == before
