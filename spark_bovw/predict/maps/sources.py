"""Predictions, gathered by the scene, slide or video that they are about."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.parts.places import Place, split_part
from spark_bovw.errors import InputError


class LabelledPart(NamedTuple):
    place: Place
    image_id: str
    location: str
    label: str
    probability: float
    decision: str | None
    tags: list[str] | None


@dataclass(frozen=True)
class LabelledSource:
    name: str
    location: str
    parts: list[LabelledPart]

    @property
    def is_video(self) -> bool:
        return self.parts[0].place.seconds is not None

    @property
    def is_scene(self) -> bool:
        """Whether it is one picture, cut into tiles."""
        first = self.parts[0].place
        return first.box is not None and first.seconds is None and first.page is None


def labelled_sources(rows: pa.Table) -> list[LabelledSource]:
    """The sources of the rows that are parts and have a label, in the order of their names."""
    parts: dict[tuple[str, str], list[LabelledPart]] = defaultdict(list)
    columns = ["image_id", "location", "label", "probability", "decision", "labels"]
    for values in zip(*(rows[name].to_pylist() for name in columns), strict=True):
        image_id, location, label, *_ = values
        name, part = split_part(image_id)
        if part and label is not None:
            parts[name, split_part(location)[0]].append(LabelledPart(Place.parse(part), *values))
    if not parts:
        raise InputError(
            "none of these predictions is for a tile or a frame; predict with ingest.tile or "
            "ingest.frame_every, or export a .csv file"
        )
    return [LabelledSource(name, location, own) for (name, location), own in sorted(parts.items())]


def scenes_among(sources: list[LabelledSource]) -> list[LabelledSource]:
    if scenes := [source for source in sources if source.is_scene]:
        return scenes
    raise InputError("only the tiles of a scene or a slide make a map; export a .html or .csv file")


def one_scene(scenes: list[LabelledSource], why: str) -> LabelledSource:
    if len(scenes) > 1:
        raise InputError(
            f"there are {len(scenes):,} scenes, and {why}; choose one, as with --source "
            f"{scenes[0].name}"
        )
    return scenes[0]
