"""How many batches raise the alarm: unchanged ones, other mixes, and those that cost accuracy."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.drift.batches import Answers, answers
from benchmarks.support.data import BOTH
from benchmarks.support.tables import publish
from spark_bovw.common.types import Floats
from spark_bovw.learning.decisions.drift import POWER, BatchTotals

_SEEDS = range(5)
_BATCH = 200
_LARGE_BATCH = 2000
_DRAWS = 40
_COSTLY = 0.05
_STRANGER_SHARES = (0.1, 0.2, 0.3)


class Batch(NamedTuple):
    kind: str
    rows: pa.Table


def _accuracy(rows: pa.Table, column: str = "is_right") -> float:
    return float(rows[column].to_numpy().mean())


def batches(found: Answers, random: np.random.Generator) -> Iterator[Batch]:
    """A change is used only if it costs 5 points of accuracy, over all its images."""

    def drawn(rows: pa.Table, count: int = _BATCH, chances: Floats | None = None) -> pa.Table:
        repeats = count > len(rows) or chances is not None
        return rows.take(random.choice(len(rows), count, repeats, chances))

    plain = found.unchanged
    truth = plain["truth"].to_numpy()
    unseen = found.strangers["truth"].to_numpy()
    for _ in range(_DRAWS):
        yield Batch("Unchanged", drawn(plain))
        yield Batch("Unchanged, 2,000 images", drawn(plain, _LARGE_BATCH))
        chances = random.dirichlet(np.full(truth.max() + 1, 0.3))[truth]
        yield Batch("Another mix of classes", drawn(plain, chances=chances / chances.sum()))
        for (kind, _), rows in found.spoiled.items():
            if _accuracy(rows, "was_right") - _accuracy(rows) >= _COSTLY:
                yield Batch(kind.capitalize(), drawn(rows))
        for share in _STRANGER_SHARES:
            count = round(share * _BATCH)
            new = drawn(found.strangers.filter(unseen == random.choice(unseen)), count)
            rows = pa.concat_tables([drawn(plain, _BATCH - count), new])
            yield Batch(f"A new class, {share:.0%} of the batch", rows)


def raises_alarm(found: Answers, rows: pa.Table) -> bool:
    classes = found.model.classes
    labels = [classes.index(label) for label in rows["label"].to_pylist()]
    novelty = rows["novelty"].to_numpy()
    values = np.ones(len(rows)), novelty, novelty**POWER, rows["probability"].to_numpy()
    totals = BatchTotals(*(np.bincount(labels, each, len(classes)) for each in values))
    assert found.model.baseline
    return found.model.baseline.compared(totals, classes).alarm


def alarms() -> None:
    shares: dict[str, list[str]] = defaultdict(list)
    for data in BOTH:
        sounded = defaultdict(list)
        for seed in _SEEDS:
            found = answers(data, seed)
            for kind, rows in batches(found, np.random.default_rng(seed)):
                sounded[kind].append(raises_alarm(found, rows))
        for kind, outcomes in sounded.items():
            shares[kind].append(f"{np.mean(outcomes):.1%} of {len(outcomes):,}")
    header = ["Batches", *(data.title for data in BOTH)]
    table = [(kind, *cells) for kind, cells in shares.items()]
    publish("benchmarks.md", "drift", header, table, timed=False)
