"""What an index commits with its rows, in each snapshot of its ledger."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

from spark_bovw.common.records import stored_as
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
    last_update: Annotated[int, stored_as("through")]
    """The number of the last update that was covered."""
    is_all_taught: Annotated[bool, stored_as("is_whole")]
    """Whether the teacher described every image."""
    images_at_last_estimate: Annotated[int, stored_as("at_first")]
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
    listed_archive: Annotated[str | None, stored_as("lists")] = None
    """The archive's URI, once all of it has been listed."""
    last_full_update: Annotated[int | None, stored_as("checked")] = None
    """After an update of only a part: the time of the last update of the whole archive."""
    small_chunk: Annotated[SmallChunk | None, stored_as("tail")] = None
    small_chunk_files: Annotated[dict[str, str], stored_as("grown")] = field(default_factory=dict)
    """For each chunk that is or was the small chunk, the name of its present file."""
    text: Annotated[TextState | None, stored_as("words")] = None
    """Set if the index can be searched by words."""
    stands_for: str | None = None
    """In a run that took only the labelled images: the index that has the whole archive."""
