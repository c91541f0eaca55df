"""What a new query gets from its declaration alone. The query is `tests/support/shapes.py`."""

import shutil
from unittest.mock import patch

import pytest

from spark_bovw import InputError
from spark_bovw.common import declared
from spark_bovw.engine.choice import choose_engine
from spark_bovw.storage.location import Location
from spark_bovw.tables.table import declared_tables
from tests.support import shapes
from tests.support.commands import TINY, cli, read_csv, rows, snapshot, summary
from tests.support.images import collection, encoded, stripes, write_folder
from tests.support.traces import files_with, hash_of

WIDE = {f"wide/{n}.png": encoded(stripes(0, 100 + n, (120, 40))) for n in range(2)}
FILES = collection() | WIDE


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(declared, "TABLES", [*declared.TABLES, shapes.DECLARATION])


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An archive, and an index of it that has several segments."""
    monkeypatch.setattr("spark_bovw.engine.files.PART_ROWS", 16)
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 0)
    write_folder(tmp_path / "images", collection())
    cli("index", images=tmp_path / "images", out=tmp_path / "index", config=TINY)
    add(tmp_path, WIDE)
    return tmp_path


def add(project, files):
    cli("index", images=write_folder(project / "images", files), out=project / "index")


def find_shapes(project, ratio=2.0, out="found"):
    index = Location.parse(project / "index")
    return shapes.find_shapes(index, Location.parse(project / out), ratio, choose_engine())


def parts(project):
    """Each part's time, by its name."""
    times = snapshot(project / "found/shapes")
    return {name: time for name, time in times.items() if name.startswith("part-")}


@pytest.mark.every_engine
def test_it_gives_a_table_a_page_and_a_typed_summary(project):
    assert find_shapes(project) == shapes.ShapesSummary(wide=2)
    found = rows(project / "found/shapes")
    assert {name: row["is_wide"] for name, row in found.items()} == {n: n in WIDE for n in FILES}
    assert (project / "found/shapes/_SUCCESS").exists()
    assert "wide/0.png" in (project / "found/shapes.html").read_text("utf-8")
    assert shapes.ShapesTable(Location.parse(project / "found")).summary().wide == 2


def test_a_second_call_writes_nothing(project):
    first = find_shapes(project)
    before = snapshot(project / "found")
    assert find_shapes(project) == first
    assert snapshot(project / "found") == before


def test_other_settings_give_other_rows(project):
    find_shapes(project)
    assert find_shapes(project, ratio=1.0).wide == len(FILES)
    assert all(row["is_wide"] for row in rows(project / "found/shapes").values())


def test_a_killed_job_keeps_the_parts_that_it_wrote(project):
    killed = patch("tests.support.shapes.read_table", side_effect=SystemExit(1))
    with killed, pytest.raises(SystemExit):
        find_shapes(project)
    assert not (project / "found/shapes/_SUCCESS").exists()
    lost, *others = parts(project)
    (project / "found/shapes" / lost).unlink()
    kept = parts(project)
    assert find_shapes(project).wide == 2
    assert others
    assert kept.items() < parts(project).items()
    assert rows(project / "found/shapes").keys() == FILES.keys()


def test_a_first_job_that_was_killed_with_only_its_memory_written_can_be_run_again(project):
    write_folder(project / "found", {"shapes/_memory/sample.npz": b""})
    assert find_shapes(project).wide == 2


def test_an_update_computes_only_the_changed_segment(project):
    find_shapes(project)
    before = parts(project)
    add(project, {"wide/new.png": encoded(stripes(0, 200, (120, 40)))})
    assert find_shapes(project).wide == 3
    written = parts(project).items() - before.items()
    assert len(written) == 1
    assert len(parts(project)) > 1


@pytest.mark.parametrize("name", ["shapes/notes.txt", "shapes.html"])
def test_it_replaces_no_file_of_the_users(project, name):
    write_folder(project / "found", {name: b"mine"})
    with pytest.raises(InputError, match="was not written by spark-bovw"):
        find_shapes(project)
    assert list(snapshot(project / "found")) == [name]


def test_its_files_inside_an_archive_are_not_listed(project):
    find_shapes(project, out="images/results")
    cli("index", images=project / "images", out=project / "images/results", config=TINY)
    assert summary(project / "images/results")["images"]["listed"] == len(FILES)


def test_select_offers_its_columns(project):
    find_shapes(project)
    options = {"index": project / "index", "with": project / "found", "where": "is_wide"}
    cli("select", **options, out=project / "wide.csv")
    assert {row["path"] for row in read_csv(project / "wide.csv")} == {f"images/{n}" for n in WIDE}


def test_forget_erases_an_image_from_its_table_and_its_page(project):
    find_shapes(project)
    traces = ["wide/0.png", hash_of(WIDE["wide/0.png"])]
    assert "shapes.html" in files_with(project / "found", traces)
    shutil.rmtree(project / "index")
    (project / "gone.csv").write_text("path\nimages/wide/0.png\n")
    outcome = cli("forget", images=project / "gone.csv", **{"from": project / "found"})
    assert files_with(project / "found", traces) == []
    assert rows(project / "found/shapes").keys() == FILES.keys() - {"wide/0.png"}
    assert "spark-bovw shapes draws it again" in outcome.stderr


def test_every_table_has_the_columns_that_select_and_forget_find_rows_by():
    for table in declared_tables():
        assert {"image_id", "location", "hash", *table.joined} <= set(table.schema.names)
