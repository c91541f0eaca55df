"""The counts of a selection."""

from collections.abc import Mapping
from dataclasses import dataclass

from spark_bovw.common.records import to_json
from spark_bovw.common.types import Json
from spark_bovw.storage.location import FORMAT


@dataclass(frozen=True, kw_only=True)
class SelectionSummary:
    format: int = FORMAT
    engine: str
    matching: int
    """How many images meet the condition. `--count` may choose fewer `images`."""
    images: int
    labels: Mapping[str, int]
    """How many images have a label from each source, or are `unlabelled`."""
    written: int | None = None
    """For a data set, how many files this call wrote."""
    shards: int | None = None

    def to_json(self) -> Json:
        return {name: value for name, value in to_json(self).items() if value is not None}
