"""How a kind of model is measured on labelled images, and what its report shows.

`assessments.py` chooses the kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table
from spark_bovw.learning.predictor import Predictor
from spark_bovw.report.thumbnails import thumbnailer
from spark_bovw.storage.location import Location
from spark_bovw.train.metrics import Metrics
from spark_bovw.train.report.mistakes import MistakeKind
from spark_bovw.train.report.sections import ClassCharts
from spark_bovw.train.score_columns import TESTED
from spark_bovw.train.tallies import Tally


@dataclass(frozen=True)
class Assessment(ABC):
    template: ClassVar[str]
    """The report's."""
    true_labels: ClassVar[str] = "true_label"
    """An SQL expression that gives a row for each true label of a test image."""
    learns_from_review: ClassVar[bool] = False
    """Whether `review` can choose the images that would teach the model most."""

    predictor: Predictor

    def with_truth(self, images: Table) -> Table:
        """Add `true_label` and `true_labels` to the rows of `with_tags`."""
        no_tags = images.engine.null(TESTED.field("true_labels").type)
        return images.with_columns(true_label="label", true_labels=no_tags)

    @abstractmethod
    def tally(self, sizes: Mapping[str, int], images: Location) -> Tally:
        """Start a tally for classes of these sizes. Raise if they cannot measure the model."""

    @abstractmethod
    def mistake_kinds(self) -> list[MistakeKind]:
        """The mistakes of which the report shows the worst."""

    def illustrator(self, settings: Settings) -> Callable[[bytes], str]:
        """Return the function that draws a mistake's image, as a data URI."""
        return thumbnailer(settings)

    def charts(self, metrics: Metrics, predictions: Location) -> ClassCharts | None:
        return None
