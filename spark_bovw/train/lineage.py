"""`published.json`: which model was current when, where it came from, and what it had to pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from spark_bovw.common.records import INLINE, from_json, to_json
from spark_bovw.common.types import Json
from spark_bovw.storage.location import FORMAT, Location, read_versioned

PUBLISHED = "published.json"


@dataclass(frozen=True, kw_only=True)
class PassedGate:
    """The figures are of mean class accuracy; for a tagger, of mean average precision."""

    holdout: str
    floor: float
    max_drop: float
    class_floor: float | None
    class_floors: Mapping[str, float]
    images: int
    candidate: float
    current: float | None = None
    """The figure of the model that it replaced, on the images that neither trained on."""


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """All is None for a model that no run holds, or that an earlier release published."""

    run: str | None = None
    images: str | None = None
    settings: Json | None = None
    figures: Mapping[str, int | float | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Publication:
    model_id: str
    """The model that was current from then on."""
    published: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    action: Literal["publish", "rollback"] = "publish"
    replaced: str | None = None
    lineage: Lineage = field(metadata=INLINE)
    gate: PassedGate | None = None


def published_history(location: Location) -> list[Publication]:
    """Every change of the current model, the latest last."""
    file = location / PUBLISHED
    if not file.stat():
        return []
    return [from_json(Publication, each) for each in read_versioned(file)["history"]]


def write_history(location: Location, history: Sequence[Publication]) -> None:
    entries = [to_json(each) for each in history]
    (location / PUBLISHED).write_json({"format": FORMAT, "history": entries})


def not_rolled_back(history: Sequence[Publication]) -> list[Publication]:
    """The publications that a rollback can return to, and last the current one."""
    standing: list[Publication] = []
    for each in history:
        if each.action == "rollback":
            standing.pop()
        else:
            standing.append(each)
    return standing
