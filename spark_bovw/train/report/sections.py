"""What the report's templates are given."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from spark_bovw.common.arrow import Batches
from spark_bovw.config.settings import as_toml
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.figures import ClassFigures, PerClass
from spark_bovw.report.charts import ConfusionChart, KernelChart, TradeChart
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.metrics import Metrics
from spark_bovw.train.report.mistakes import Mistake
from spark_bovw.train.report.pictures import word_patches
from spark_bovw.train.runs import KERNEL_SAMPLE, SUSPECTS, FinishedRun
from spark_bovw.train.stage_records import RunStages

_TABLE_CLASSES = 300


@dataclass(frozen=True)
class ClassCharts:
    confusion: ConfusionChart
    trade: TradeChart


@dataclass(frozen=True)
class ChannelPictures:
    kernel: KernelChart
    words: Mapping[str, str]
    """A data URI for each channel that has words."""


@dataclass(frozen=True, kw_only=True)
class RunSections:
    """The parts that need a training run."""

    stages: RunStages
    settings: str
    """As TOML."""
    channels: ChannelPictures | None
    """None if the run compared no images."""
    suspects: int
    review_suspects: str
    """The command that puts them on a page."""


@dataclass(frozen=True, kw_only=True)
class ReportPage:
    source: str
    metrics: Metrics
    charts: ClassCharts | None
    mistakes: Sequence[Mistake]
    pictures: Mapping[str, str]
    """The data URI of each mistake's image that can still be read, by its `image_id`."""
    run: RunSections | None
    steps: Sequence[Step]

    @property
    def weakest(self) -> list[tuple[str, PerClass]]:
        tested = self.metrics.figures.tested_classes
        names = sorted(tested, key=lambda name: tested[name].merit)[:_TABLE_CLASSES]
        return [(name, tested[name]) for name in names]


def class_charts(metrics: Metrics, predictions: Location) -> ClassCharts:
    figures = metrics.figures
    assert isinstance(figures, ClassFigures)
    return ClassCharts(
        ConfusionChart.of(figures.classes, np.array(figures.confusion_matrix)),
        TradeChart.of(figures.classes, _counted(predictions, metrics)),
    )


def run_sections(run: FinishedRun, codebooks: Codebooks) -> RunSections:
    channels = None
    if not run.stages.kernels.skipped:
        sample = (run.out / KERNEL_SAMPLE).read_arrays()
        kernel = KernelChart.of(sample["kernel"], sample["labels"])
        channels = ChannelPictures(kernel, word_patches(run, codebooks))
    return RunSections(
        stages=run.stages,
        settings=as_toml(run.settings),
        channels=channels,
        suspects=_count_suspects(run.out / SUSPECTS),
        review_suspects=command("review", "--suspects", model=run.out, out="suspects.html"),
    )


def _counted(predictions: Location, metrics: Metrics) -> Batches:
    """The test predictions that the figures count."""
    columns = ["true_label", "label", "probability"]
    if not (metrics.near_copies and metrics.near_copies.are_left_out):
        return read_batches(predictions, columns)
    batches = read_batches(predictions, [*columns, "has_near_copy"])
    return (rows.filter(~pc.field("has_near_copy")) for rows in batches)


def _count_suspects(file: Location) -> int:
    if not file.stat():
        return 0
    text = file.read().decode(errors="replace")
    rows = list(csv.reader(io.StringIO(text, newline="")))
    return len(rows) - 1  # The first is the header.
