"""One comparison, and its row in a table."""

from dataclasses import dataclass

from benchmarks.support.tables import Row
from benchmarks.support.timing import duration, with_range
from spark_bovw.common.types import Floats

HEADER = ("Measure", "Against", "Ours", "Theirs", "Times as fast", "Agreement")


@dataclass(frozen=True)
class Race:
    measure: str
    against: str
    times: Floats
    """(2, rounds) seconds: ours, and theirs."""
    agreement: str = ""

    @property
    def row(self) -> Row:
        ours, theirs = self.times
        ratios = theirs / ours
        speed = with_range(ratios, 1 if ratios.min() > 2 else 2)
        return self.measure, self.against, duration(ours), duration(theirs), speed, self.agreement
