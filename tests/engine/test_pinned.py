"""A pinned table keeps the rows that it had, whatever the executors lose."""

import pytest

from spark_bovw.common.arrow import schema_of
from spark_bovw.storage.location import Location
from tests.support.listings import names_in


def lose_cached_rows(engine):
    """Drop what lost executors would."""
    if engine.name != "embedded":
        engine.session.catalog.clearCache()
    if engine.name == "spark":
        for rdd in list(engine.context._jsc.getPersistentRDDs().values()):
            rdd.unpersist(True)


@pytest.mark.every_engine
def test_a_lost_cache_is_computed_again(engine):
    squares = engine.numbers(5, 2).select(square="id * id").cache()
    assert squares.count() == 5
    lose_cached_rows(engine)
    assert sorted(row.square for row in squares.rows()) == [0, 1, 4, 9, 16]


@pytest.mark.every_engine
def test_a_pinned_listing_is_not_made_again(engine, tmp_path):
    (tmp_path / "early").touch()
    listing = engine.produce(names_in, [Location.parse(tmp_path)], schema_of("name")).pinned()
    listing.count()
    lose_cached_rows(engine)
    (tmp_path / "late").touch()
    assert [row.name for row in listing.rows()] == ["early"]
