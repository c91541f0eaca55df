"""A pinned table keeps the rows that it had, or the job starts again."""

import pytest

from spark_bovw.common.arrow import schema_of
from spark_bovw.storage.location import Location
from tests.support.listings import names_in


@pytest.mark.every_engine
def test_a_pinned_listing_is_not_made_again(engine, tmp_path):
    (tmp_path / "early").touch()
    listing = engine.produce(names_in, [Location.parse(tmp_path)], schema_of("name")).pinned()
    listing.count()
    if engine.name != "embedded":
        engine.session.catalog.clearCache()  # This drops what a lost executor would.
    (tmp_path / "late").touch()
    assert [row.name for row in listing.rows()] == ["early"]
