"""The columns in which a model's labels are stored."""

import pyarrow as pa

from spark_bovw.common.arrow import schema_of

_SHARES = pa.list_(pa.float64())
_BEST = schema_of("label", score=float, probability=float)
_DECIDED = schema_of(novelty=float, decision=str, labels=list[str])
RANKING = schema_of(_BEST, schema_of(top_labels=list[str], top_probabilities=_SHARES), _DECIDED)
PROBABILITIES = schema_of(probabilities=_SHARES)
TESTED = schema_of(
    "image_id", "location", "true_label", _BEST, PROBABILITIES, _DECIDED, true_labels=list[str]
)
