"""What an index commits with its rows, in each snapshot of its ledger."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from spark_bovw.common.types import Json


@dataclass(frozen=True, kw_only=True)
class IndexVersion:
    """Some settings, with the names of their dictionaries and encodings."""

    settings: Json
    """As they are stored. They are checked only when needed, since they may name a plug-in."""
    dictionaries: str
    encodings: dict[str, str]
    """The name of each channel's folder."""
    vectors: str | None
    """The name of the vectors' folder, once their PCA is fitted."""
    lenders: list[str]
    """Other indexes' folders of encodings, which are read where this index has none."""


class SmallChunk(NamedTuple):
    """The chunk that small updates add to."""

    name: str
    work: float
    """What it holds, measured in small images."""


@dataclass(frozen=True, kw_only=True)
class TextState:
    """How an index for text search was taught: which of its images SigLIP described."""

    teacher: str
    """The id of the stored network."""
    source: str
    examples: int | Literal["all"]
    """The setting `text.examples`."""
    through: int
    """The number of the last update that was covered."""
    is_whole: bool
    """Whether the teacher described every image."""
    at_first: int
    """The number of images in the index when the other images' vectors were last estimated."""


@dataclass(frozen=True, kw_only=True)
class IndexState:
    versions: tuple[IndexVersion, ...] = ()
    """The first is the index's own. The others stay, since saved models and runs may need them,
    and going back to their settings then costs nothing."""
    is_described: bool = False
    """Whether the first version has every image's encodings."""
    base: str | None = None
    """The folder that image ids are relative to."""
    lists: str | None = None
    """The archive, once all of it has been listed."""
    checked: int | None = None
    """After an update of only a part: the time of the last update of the whole archive."""
    tail: SmallChunk | None = None
    grown: dict[str, str] = field(default_factory=dict)
    """For each chunk that small updates have added to, the name of its present file."""
    words: TextState | None = None
    stands_for: str | None = None
    """In a run that took only the labelled images: the index that has the whole archive."""
