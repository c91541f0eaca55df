"""What a labelling session answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spark_bovw.learning.metrics import Accuracy
from spark_bovw.queries.labelling.background import JobState


@dataclass(frozen=True, kw_only=True)
class Card:
    image_id: str
    label: str | None
    answer: str
    """The label, if it was given here; else empty."""
    suggested: str | None
    """None for an unanswered image of the random sample, which is to be judged with no hint."""
    is_sample: bool
    similarity: float | None = None


@dataclass(frozen=True, kw_only=True)
class Cards:
    cards: Sequence[Card]
    total: int | None
    """How many images the view has. The view `next` has no fixed number."""


@dataclass(frozen=True, kw_only=True)
class Detail:
    location: str
    facts: Mapping[str, str]
    group: str | None
    """Its group of copies, if it has any."""
    is_tile: bool
    neighbours: Sequence[Card]


@dataclass(frozen=True, kw_only=True)
class Topic:
    topic: int
    name: str | None
    size: int


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What other commands found. Each is None until that command has run."""

    topics: Sequence[Topic] | None = None
    flags: Mapping[str, int] | None = None
    copies: int | None = None


@dataclass(frozen=True, kw_only=True)
class Progress:
    images: int
    classes: Mapping[str, int]
    """How many images have each label."""
    strangers: int
    """How many saved answers are about images that the index lacks."""
    suggested_by: str | None
    accuracy: Accuracy | None
    findings: Findings
    job: JobState | None
    has_words: bool
    has_model: bool
    revision: int
    """It grows when a job has changed what the views show."""
