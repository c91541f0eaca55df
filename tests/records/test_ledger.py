import numpy as np
import pyarrow as pa
import pytest

from spark_bovw.archive.listing import SourceFile
from spark_bovw.common.storage import Location
from spark_bovw.store.ledger import Ledger, record

FILES = [SourceFile(f"{number}.jpg", 1, 1) for number in range(12)]


def random_row(random):
    path = FILES[random.integers(len(FILES))].path
    return {
        "image_id": path,
        "source": f"context:1:{random.choice([1, 1, 2])}:{path}",
        "model_id": str(random.choice(["own", "other"])),
        "reason": random.choice([None, None, "corrupt", "missing"]),
    }


@pytest.mark.parametrize("any_model", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_each_unchanged_image_keeps_one_row_and_prefers_its_own_models(seed, any_model, tmp_path):
    random, out = np.random.default_rng(seed), Location.parse(tmp_path)
    rows = [random_row(random) for _ in range(40)]
    for some in (rows[:20], rows[20:]):
        record(out / "ledger", pa.Table.from_pylist(some))
    usable = [r for r in rows if r["source"].startswith("context:1:1") and r["reason"] != "missing"]
    expected = {r["image_id"]: "other" for r in usable if any_model}
    expected |= {r["image_id"]: "own" for r in usable if r["model_id"] == "own"}

    kept = Ledger(out, "context", FILES).current_rows("own", any_model=any_model).to_pylist()

    assert sorted((r["image_id"], r["model_id"]) for r in kept) == sorted(expected.items())
    assert all(row in usable for row in kept)
