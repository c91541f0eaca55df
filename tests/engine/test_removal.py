"""Tasks delete a folder of many files, and the driver one of few."""

import pytest

from spark_bovw.engine import removal
from spark_bovw.storage.location import Location
from tests.support.images import write_folder

pytestmark = pytest.mark.every_engine
FILES = {f"{number % 3}/deep/part-{number}": b"x" for number in range(9)}


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "journal", FILES)


@pytest.mark.parametrize(("few", "left_to_the_driver"), [(4, 0), (9, 9)])
def test_the_driver_deletes_only_a_few_files(engine, folder, monkeypatch, few, left_to_the_driver):
    monkeypatch.setattr(removal, "_FEW_LOCAL", few)
    delete = Location.delete
    found = []

    def count_and_delete(place):
        if place.name == folder.name:
            found.append(len(list(folder.rglob("part-*"))))
        delete(place)

    monkeypatch.setattr(Location, "delete", count_and_delete)
    removal.remove_folder(engine, Location.parse(folder))
    assert found == [left_to_the_driver]
    assert not folder.exists()


@pytest.mark.parametrize("few", [2, 100])
def test_only_the_named_files_are_removed(engine, folder, monkeypatch, few):
    monkeypatch.setattr(removal, "_FEW_LOCAL", few)
    kept, *others = FILES
    removal.remove_files(engine, [Location.parse(folder / name) for name in [*others, "gone"]])
    assert list(folder.rglob("part-*")) == [folder / kept]
