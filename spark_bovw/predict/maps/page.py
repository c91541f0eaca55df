"""A page that shows each scene with its classes laid over it, and each video as a strip."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np
from PIL import Image

from spark_bovw.archive.locating import opened_source
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.archive.parts.places import Place
from spark_bovw.archive.parts.sources import Source
from spark_bovw.common.console import log
from spark_bovw.common.sequences import evenly
from spark_bovw.common.types import Array
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.rule import UNKNOWN
from spark_bovw.predict.maps.cells import Cells
from spark_bovw.predict.maps.sources import LabelledPart, LabelledSource
from spark_bovw.report import render
from spark_bovw.report.colours import class_colours
from spark_bovw.report.overviews import overview
from spark_bovw.report.thumbnails import SIDE, data_uri
from spark_bovw.vision.levels import Levels

TITLE = "Classes by place and time"
_MOST_SOURCES = 40
_SCENE_SIDE = 1400
_STILLS = 6
_NO_CLASS = "(like none of the classes)"
_GREY = (128, 128, 128)


class Share(NamedTuple):
    label: str
    colour: str
    share: float


class Stretch(NamedTuple):
    """Frames or pages in a row that have one label. Its ends are shares of the whole."""

    label: str
    colour: str
    start: float
    length: float
    title: str


class Still(NamedTuple):
    uri: str
    caption: str


@dataclass(frozen=True, kw_only=True)
class Panel:
    name: str
    parts: int
    shares: Sequence[Share]
    picture: str | None = None
    classes: str | None = None
    """A picture of the classes, to lay over `picture`."""
    stretches: Sequence[Stretch] = ()
    stills: Sequence[Still] = ()
    ends: tuple[str, str] = ("", "")
    """The names of the first and the last frame or page."""


def as_page(sources: Sequence[LabelledSource], classes: Sequence[str], levels: Levels) -> bytes:
    colours = np.vstack([class_colours(len(classes)), _GREY]).astype(np.uint8)
    painter = _Painter([*classes, _NO_CLASS], colours, levels)
    panels = [painter.panel(_without_guesses(source)) for source in sources[:_MOST_SOURCES]]
    return render("maps.html", title=TITLE, panels=panels, others=len(sources) - len(panels))


def _without_guesses(source: LabelledSource) -> LabelledSource:
    """The label of an `unknown` part is only the nearest class, and so is not shown."""
    parts = [
        part._replace(label=_NO_CLASS) if part.decision == UNKNOWN else part
        for part in source.parts
    ]
    return replace(source, parts=parts)


@dataclass(frozen=True)
class _Painter:
    classes: Sequence[str]
    colours: Array
    levels: Levels

    def panel(self, labelled: LabelledSource) -> Panel:
        counts = Counter(part.label for part in labelled.parts)
        shares = [
            Share(label, self._colour(label), count / counts.total())
            for label, count in counts.most_common()
        ]
        plain = Panel(name=labelled.name, parts=counts.total(), shares=shares)
        draw = self._scene if labelled.is_scene else self._sequence
        try:
            with opened_source(labelled.location, USUAL_LIMITS) as source:
                return draw(plain, labelled, source)
        except InputError as error:
            log.warning("the page has no picture of %s", error)
            return plain

    def _scene(self, panel: Panel, scene: LabelledSource, source: Source) -> Panel:
        width, height = source.size_at(Place())
        picture = overview(source, Place(), _SCENE_SIDE, self.levels)
        xs = (np.arange(picture.width) + 0.5) * width / picture.width
        ys = (np.arange(picture.height) + 0.5) * height / picture.height
        numbers = Cells.of(scene, (width, height), self.classes).at(xs, ys)
        palette = np.zeros((1 + len(self.classes), 4), np.uint8)
        palette[1:, :3] = self.colours
        palette[1:, 3] = 255
        classes = data_uri(Image.fromarray(palette[numbers]), "PNG")
        return replace(panel, picture=data_uri(picture), classes=classes)

    def _sequence(self, panel: Panel, sequence: LabelledSource, source: Source) -> Panel:
        moments = _moments(sequence.parts)
        positions = np.array([_position(place) for place, _ in moments])
        step = float(np.median(np.diff(positions))) if len(moments) > 1 else 1
        start = 0 if sequence.is_video else 1
        total = positions[-1] + step - start
        stretches = []
        for run in _runs(moments, step):
            (first, label), (last, _) = run[0], run[-1]
            length = _position(last) + step - _position(first)
            title = f"{label}: {_name(first)} to {_name(last)}"
            left = (_position(first) - start) / total
            stretches.append(Stretch(label, self._colour(label), left, length / total, title))
        stills = [
            Still(
                data_uri(overview(source, place, 2 * SIDE, self.levels)),
                f"{_name(place)} · {label}",
            )
            for place, label in evenly(moments, _STILLS)
        ]
        first = Place(seconds=0) if sequence.is_video else Place(page=1)
        ends = _name(first), _name(moments[-1][0])
        return replace(panel, stretches=stretches, stills=stills, ends=ends)

    def _colour(self, label: str) -> str:
        colour = self.colours[self.classes.index(label)]
        return f"#{colour.tobytes().hex()}"


Moment = tuple[Place, str]


def _moments(parts: Sequence[LabelledPart]) -> list[Moment]:
    """Each frame or page, with its label, or with that of most of its tiles."""
    in_order = sorted(parts, key=lambda part: _position(part.place))
    moments = []
    for view, own in groupby(in_order, lambda part: Place(part.place.seconds, part.place.page)):
        ((label, _),) = Counter(part.label for part in own).most_common(1)
        moments.append((view, label))
    return moments


def _runs(moments: Sequence[Moment], step: float) -> list[list[Moment]]:
    runs = [[moments[0]]]
    for place, label in moments[1:]:
        last, last_label = runs[-1][-1]
        if label != last_label or _position(place) - _position(last) > 1.5 * step:
            runs.append([])
        runs[-1].append((place, label))
    return runs


def _position(place: Place) -> float:
    return place.seconds or place.page or 0


def _name(place: Place) -> str:
    if place.seconds is None:
        return f"page {place.page}"
    return str(timedelta(seconds=round(place.seconds)))
