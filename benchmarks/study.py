"""Hu and Dai's experiment: three small dictionaries fused, against single large ones."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.support.commands import fresh
from benchmarks.support.data import OBJECTS, SCENES, DataSet
from benchmarks.support.experiment import encoded, matrix, outcomes
from benchmarks.support.tables import Row, percent, publish
from benchmarks.support.timing import duration

_PROTOCOLS = {SCENES: (100,), OBJECTS: (15, 30)}


@dataclass(frozen=True)
class Method:
    title: str
    channel: Mapping[str, Any] | None = None
    """The one channel that takes the place of `paper`'s three."""
    published: Mapping[int, str] = field(default_factory=dict)
    """By the number of training images in a class."""

    @property
    def overrides(self) -> dict[str, Any]:
        if self.channel is None:
            return {}
        single = {"descriptor": "sift", "level_weights": "lazebnik", **self.channel}
        return {f"channels.words{n}": False for n in (50, 100, 150)} | {"channels.one": single}


METHODS = (
    Method("50 + 100 + 150, fused", None, {100: "82.10", 30: "above 72.02"}),
    Method("400", {"words": 400}, {30: "72.02"}),
    Method("1,000", {"words": 1000}),
    Method("4,000", {"words": 4000}, {100: "82.55", 30: "71.24"}),
    Method("400, soft assignment", {"words": 400, "encoder": "soft"}),
    Method("400, LLC", {"words": 400, "encoder": "llc", "level_weights": "equal"}),
)


def _measure(method: Method, data: DataSet) -> tuple[dict[int, Row], Row]:
    """A row of accuracies for each protocol, and a row of costs."""
    smallest = {"split.train_per_class": min(_PROTOCOLS[data])}
    job = encoded(data, "paper", fresh("study"), method.overrides | smallest)
    matrices = {name: matrix(job, name) for name in job.settings.channels}
    rows = dict[int, Row]()
    for per_class in _PROTOCOLS[data]:
        found = outcomes(job, matrices, per_class)
        ours = percent([o.mean_class_accuracy for o in found]), percent([o.accuracy for o in found])
        rows[per_class] = (method.title, *ours, method.published.get(per_class, ""))
        print(data.title, per_class, *rows[per_class], flush=True)
    times = [
        duration(np.array([job.stages.manifests[stage].seconds]))
        for stage in ("dictionaries", "encode")
    ]
    opa = duration(np.array([o.opa_seconds for o in found])) if len(matrices) > 1 else ""
    stored = job.stages.manifests["encode"].bytes / len(job.images) / 1000
    return rows, (method.title, *times, opa, f"{stored:.1f}")


def main() -> None:
    encoded(SCENES, "paper", fresh("study"), {"ingest.limit": 100, "split.train_per_class": 2})
    accuracies = defaultdict[int, list[Row]](list)
    costs = list[Row]()
    for data in _PROTOCOLS:  # The run above has started Spark and its workers.
        for method in METHODS:
            rows, cost = _measure(method, data)
            costs.append((data.title, *cost))
            for per_class, row in rows.items():
                accuracies[per_class].append(row)
    fresh("study")
    for per_class, table in accuracies.items():
        header = ["Words", "Over classes", "Over images", "Published"]
        publish("study.md", f"{per_class} a class", header, table, timed=False)
    header = ["Data", "Words", "Dictionaries", "Encoding", "OPA", "Stored, kB an image"]
    publish("study.md", "costs", header, costs)


if __name__ == "__main__":
    main()
