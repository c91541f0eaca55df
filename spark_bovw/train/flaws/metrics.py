"""`metrics.json` of a flaw model's run."""

from dataclasses import dataclass

from spark_bovw.learning.figures import SummaryRow
from spark_bovw.train.metrics import RunMetrics


@dataclass(frozen=True, kw_only=True)
class FlawMetrics(RunMetrics):
    def rows(self) -> list[SummaryRow]:
        return [
            *super().rows(),
            ("good training images", f"{self.n_train:,}"),
            ("described", f"{self.described:,}"),
        ]
