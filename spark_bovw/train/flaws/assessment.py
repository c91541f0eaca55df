"""Measuring a flaw model, and its report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow.compute as pc
from PIL import Image

from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table, equals, literal
from spark_bovw.errors import InputError
from spark_bovw.learning.flaws.figures import FlawFigures, NoveltyCount, detection_of
from spark_bovw.learning.flaws.normality import FLAWED
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.report.flaws import flaw_map
from spark_bovw.report.thumbnails import data_uri
from spark_bovw.storage.location import Location
from spark_bovw.train.assessment import Assessment
from spark_bovw.train.report.mistakes import MistakeKind
from spark_bovw.train.tallies import ClassTally, Tally

_MAPS = 6  # of the misses, and of the false alarms
_MAP_SIDE = 560
_GAP = 8
_STEPS = 100_000  # Novelty is rounded to so many steps, to bound the rows that the driver collects.


class FlawTally:
    def __init__(self, good: str) -> None:
        self._good = good
        self._two_classes = ClassTally([good, FLAWED])
        self._counts: list[NoveltyCount] = []

    def add(self, tested: Table) -> None:
        good_or_flawed = f"if({equals('true_label', self._good)}, true_label, {literal(FLAWED)})"
        self._two_classes.add(tested.with_columns(true_label=good_or_flawed))
        stepped = tested.with_columns(novelty=f"rint(novelty * {_STEPS}) / {_STEPS}")
        counts = stepped.group_by("true_label", "label", "novelty", images="count(*)")
        self._counts += [NoveltyCount(**row._asdict()) for row in counts.rows()]

    def figures(self) -> FlawFigures:
        detection = detection_of(self._counts, self._good)
        return FlawFigures(**vars(self._two_classes.figures()), flaws=detection)


@dataclass(frozen=True)
class FlawAssessment(Assessment):
    template = "flaws.html"

    predictor: FlawPredictor

    def tally(self, sizes: Mapping[str, int], images: Location) -> Tally:
        good = self.predictor.usual_label
        if good not in sizes:
            raise InputError(
                f"{images} has no class {good!r}, so all of {sorted(sizes)[:5]} would count as "
                "defects; give its good images that label"
            )
        return FlawTally(good)

    def mistake_kinds(self) -> list[MistakeKind]:
        is_good = pc.field("true_label") == self.predictor.usual_label
        passed = pc.field("label") == self.predictor.usual_label
        misses = MistakeKind(passed & ~is_good, _MAPS)
        false_alarms = MistakeKind(is_good & ~passed, _MAPS)
        return [misses, false_alarms]

    def illustrator(self, settings: Settings) -> Callable[[bytes], str]:
        return partial(_marked, self.predictor)


def _marked(predictor: FlawPredictor, data: bytes) -> str:
    """The plain image, and its map beside it."""
    found = flaw_map(predictor, data, _MAP_SIDE)
    width, height = found.image.size
    pair = Image.new("RGB", (2 * width + _GAP, height), "white")
    pair.paste(found.image)
    pair.paste(found.marked, (width + _GAP, 0))
    return data_uri(pair)
