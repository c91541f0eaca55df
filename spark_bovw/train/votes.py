"""A scene's or a video's own label: the one that most of its parts were given."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.parts.places import sources_of
from spark_bovw.common.arrow import Batches, padded, schema_of, with_columns
from spark_bovw.engine import Table
from spark_bovw.learning.figures import SummaryRow

_KEYS = ["source", "source_location", "label", "true_label"]
_COUNTED = schema_of(*_KEYS, probability_count=int, probability_sum=float)


@dataclass
class Votes:
    """The predictions for one source's parts. An image that has no parts is its only voter."""

    location: str = ""
    counts: Counter[str] = field(default_factory=Counter)
    confidence: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The sum of the probabilities for each label, which breaks a tie."""
    true_labels: set[str | None] = field(default_factory=set)
    rejected: int = 0

    @property
    def label(self) -> str | None:
        def rank(name: str) -> tuple[int, float]:
            return self.counts[name], self.confidence[name]

        return max(sorted(self.counts), key=rank, default=None)


def votes_by_source(predictions: Iterable[pa.Table]) -> dict[str, Votes]:
    return _gathered(_counted(iter(predictions)))


def _counted(predictions: Batches) -> Batches:
    for batch in predictions:
        rows = with_columns(
            padded(batch, schema_of("true_label")),
            source=sources_of(batch["image_id"]),
            source_location=sources_of(batch["location"]),
            probability=pc.fill_null(batch["probability"], 0),
        )
        sums = rows.group_by(_KEYS).aggregate([("probability", "sum"), ("probability", "count")])
        yield sums.select(_COUNTED.names).cast(_COUNTED)


def _gathered(counts: Iterable[pa.Table]) -> dict[str, Votes]:
    sources: dict[str, Votes] = defaultdict(Votes)
    for rows in counts:
        for row in rows.to_pylist():
            votes = sources[row["source"]]
            votes.location = row["source_location"]
            votes.true_labels.add(row["true_label"])
            if row["label"] is None:
                votes.rejected += row["probability_count"]
            else:
                votes.counts[row["label"]] += row["probability_count"]
                votes.confidence[row["label"]] += row["probability_sum"]
    return dict(sources)


@dataclass(frozen=True, kw_only=True)
class SourceAccuracy:
    """The accuracy for whole files, each judged by the vote of its test parts."""

    n_test: int
    accuracy: float

    def row(self) -> SummaryRow:
        return "accuracy by file", f"{self.accuracy:.2%} of {self.n_test:,} files"


def source_accuracy(tested: Table) -> SourceAccuracy | None:
    """Return None unless some files have several test parts, and each file has one label."""
    rows = tested.select("image_id", "location", "label", "true_label", "probability")
    sources = _gathered([rows.apply(_counted, _COUNTED).collect(_COUNTED)]).values()
    has_parts = any(votes.counts.total() > 1 for votes in sources)
    if not has_parts or any(len(votes.true_labels) > 1 for votes in sources):
        return None
    right = sum(votes.label in votes.true_labels for votes in sources)
    return SourceAccuracy(n_test=len(sources), accuracy=right / len(sources))
