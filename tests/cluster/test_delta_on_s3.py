import pytest

from tests.archive.test_delta import CURRENT, changed
from tests.support import stores
from tests.support.archives import counts
from tests.support.credentials import environment

pytestmark = pytest.mark.slow


def test_a_table_in_a_bucket(tmp_path):
    changed(tmp_path, shape="partitioned")
    with stores.moto(tmp_path) as store, environment(store.environment):
        for file in (each for each in tmp_path.rglob("*") if each.is_file()):
            store.put(f"trees/{file.relative_to(tmp_path)}", file.read_bytes())
        assert counts(f"{store.url}/trees") == CURRENT
