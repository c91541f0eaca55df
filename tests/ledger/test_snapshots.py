import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from unittest.mock import patch

import pytest

from spark_bovw.engine import files
from spark_bovw.engine.checkpoints import with_retries
from spark_bovw.errors import OvertakenError
from spark_bovw.ledger import Ledger, Segment, snapshots
from spark_bovw.ledger.changes import to_merge
from spark_bovw.storage.location import Location


@dataclass(frozen=True)
class Jobs:
    names: tuple[str, ...] = ()


def test_a_draft_on_an_outdated_snapshot_is_refused(tmp_path):
    base = Ledger.open(Location.parse(tmp_path), Jobs)
    base.commit_state(Jobs(("first",)))
    with pytest.raises(OvertakenError):
        base.commit_state(Jobs(("second",)))
    assert Ledger.open(base.folder, Jobs).state.names == ("first",)


@pytest.mark.parametrize("seed", range(20))
def test_of_jobs_at_once_none_that_succeeded_is_lost(seed, tmp_path, monkeypatch):
    """Each job adds its number, and pauses at random before it writes. Some die there."""
    monkeypatch.setattr(snapshots, "_LONGEST_PAUSE", 0.01)
    folder = Location.parse(tmp_path)
    write = Location.write
    own = threading.local()

    def slowly(place, data):
        threading.Event().wait(own.chance.choice([0, 0, 0.001, 0.01]))
        if own.chance.random() < 0.05:
            raise InterruptedError
        write(place, data)

    def add(number):
        ledger = Ledger.open(folder, Jobs)
        ledger.commit(replace(ledger, state=Jobs((*ledger.state.names, str(number)))))

    def job(number):
        own.chance = random.Random(100 * seed + number)
        try:
            with_retries(lambda: add(number))
        except InterruptedError:
            return None
        return str(number)

    with patch.object(Location, "write", slowly), ThreadPoolExecutor(4) as pool:
        succeeded = set(pool.map(job, range(8))) - {None}
    assert succeeded
    assert set(Ledger.open(folder, Jobs).state.names) >= succeeded


@pytest.mark.parametrize("seed", range(5))
def test_merging_leaves_few_segments_and_writes_a_row_few_times(seed):
    chance = random.Random(seed)
    segments = []
    added = 0
    written = 0

    def segment(rows):
        return Segment(str(chance.random()), 0, rows, "", "", "", "", 0, {})

    for _ in range(2000):
        rows = chance.choice([1, 30, 1000, 5000, 20_000])
        segments.append(segment(rows))
        added += rows
        for parts in to_merge(segments):
            merged = segment(sum(part.rows for part in parts))
            segments = [*(each for each in segments if each not in parts), merged]
            written += merged.rows
        assert len(segments) <= 4 + 2 * added / files.PART_ROWS
    assert max(each.rows for each in segments) <= files.PART_ROWS
    assert written < 3 * added
