"""Training a flaw model. Its encodings are distances already, so `train` only sets a threshold."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from spark_bovw.archive.inspection import ArchiveSummary
from spark_bovw.engine import Table
from spark_bovw.index.estimate import Cost
from spark_bovw.storage.location import Location
from spark_bovw.train.flaws.assessment import FlawTally
from spark_bovw.train.flaws.fit import fit_model
from spark_bovw.train.flaws.metrics import FlawMetrics
from spark_bovw.train.flaws.splits import with_splits
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.runs import METRICS, FinishedRun
from spark_bovw.train.splits import History, SplitRows
from spark_bovw.train.stage_records import Evaluated, KernelCounts, Trained, Weighed
from spark_bovw.train.testing import run_metrics, tested_repeats
from spark_bovw.train.trainer import Trainer, Training

_NOT_NEEDED = "a flaw model needs none"


@dataclass(frozen=True)
class FlawTrainer(Trainer):
    borrows_words: ClassVar[bool] = False  # They must be patches of its own good images.

    def check_archive(self, summary: ArchiveSummary) -> None:
        """It needs neither labels nor classes that all splits share."""

    def split_settings(self) -> list[object]:
        return [self.settings.decision.normal]

    def with_splits(self, rows: Table, history: History) -> SplitRows:
        return with_splits(rows, self.settings, history)

    def cost(self, images: Inventory) -> Cost:
        return Cost(0, 0)

    def kernels(self, training: Training) -> None:
        skipped = KernelCounts(skipped=_NOT_NEEDED)
        training.stages.run("kernels", KernelCounts, "flaws", lambda _: skipped)

    def weights(self, training: Training) -> None:
        skipped = Weighed(skipped=_NOT_NEEDED)
        training.stages.run("weights", Weighed, "flaws", lambda _: skipped)

    def train(self, training: Training) -> None:
        depends_on = self.settings.decision.plain()
        training.stages.run("train", Trained, depends_on, partial(fit_model, training))

    def evaluate(self, training: Training) -> None:
        training.stages.run("evaluate", Evaluated, None, partial(_evaluate, training))

    def review(self, run: FinishedRun) -> None:
        """Its doubts are the shortfalls of its rule, of which `train` has warned."""


def _evaluate(training: Training, folder: Location) -> Evaluated:
    (good,) = training.images.classes
    tally = FlawTally(good)
    for tested in tested_repeats(training, folder):
        tally.add(tested)
    metrics = FlawMetrics(**vars(run_metrics(training, training.find_earlier(), tally.figures())))
    (folder / METRICS).write_json(metrics.to_json())
    return Evaluated()
