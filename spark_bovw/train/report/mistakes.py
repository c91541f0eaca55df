"""The worst mistakes among the test predictions, for the report of a run or an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow.compute as pc

from spark_bovw.common.arrow import first_rows, padded, schema_of
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches

_COLUMNS = schema_of("image_id", "true_label", "label", probability=float, novelty=float)
_SUREST_FIRST = [("probability", "descending"), ("image_id", "ascending")]


class MistakeKind(NamedTuple):
    condition: pc.Expression
    shown: int
    """How many of them the report shows."""


@dataclass(frozen=True, kw_only=True)
class Mistake:
    image_id: str
    true_label: str
    label: str
    probability: float
    novelty: float | None


def worst_mistakes(predictions: Location, kinds: Sequence[MistakeKind]) -> list[Mistake]:
    """Return those of each kind of which the model was surest."""
    mistakes = []
    for kind in kinds:
        batches = read_batches(predictions, _COLUMNS.names)
        wrong = (rows.filter(kind.condition) for rows in batches)
        surest = padded(first_rows(wrong, _SUREST_FIRST, kind.shown), _COLUMNS)
        mistakes += [Mistake(**row) for row in surest.to_pylist()]
    return mistakes
