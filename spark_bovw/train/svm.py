"""Training a model that gives classes or tags: an SVM on the channels' fused kernel."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from spark_bovw.archive.inspection import ArchiveSummary
from spark_bovw.common import alarms
from spark_bovw.common.console import log
from spark_bovw.common.records import to_json
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.index.estimate import Cost
from spark_bovw.train import evaluate, fit, kernels, splits
from spark_bovw.train.estimate import training_cost
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.metrics import Metrics
from spark_bovw.train.runs import FinishedRun
from spark_bovw.train.stage_records import Evaluated, KernelCounts, Trained, Weighed
from spark_bovw.train.trainer import Trainer, Training


@dataclass(frozen=True)
class SvmTrainer(Trainer):
    borrows_words: ClassVar[bool] = True

    def check_archive(self, summary: ArchiveSummary) -> None:
        summary.check()
        if summary.is_whole and summary.counts and not summary.has_labels:
            raise InputError(summary.without_labels())

    def split_settings(self) -> list[object]:
        return []

    def with_splits(self, rows: Table, history: splits.History) -> splits.SplitRows:
        return splits.with_splits(rows, self.settings.split, self.settings.seed, history)

    def cost(self, images: Inventory) -> Cost:
        return training_cost(self.settings, images)

    def kernels(self, training: Training) -> None:
        settings = self.settings
        solver = settings.solver_for(training.images.training_count())
        triplets = settings.weights.needed if solver == "scalable" else False
        kinds = [kernel.plain() for kernel in settings.kernels_by_channel.values()]
        depends_on = solver, triplets, kinds, settings.kernels.plain()
        training.stages.run("kernels", KernelCounts, depends_on, partial(kernels.run, training))

    def weights(self, training: Training) -> None:
        depends_on = self.settings.weights.plain(), self.settings.classifier.folds
        training.stages.run("weights", Weighed, depends_on, lambda _: fit.learn_weights(training))

    def train(self, training: Training) -> None:
        settings = self.settings
        depends_on = settings.classifier.plain("solver", "exact_limit"), settings.decision.plain()
        training.stages.run("train", Trained, depends_on, partial(fit.fit_models, training))

    def evaluate(self, training: Training) -> None:
        depends_on = to_json(training.choice) if training.choice else "near copies"
        training.stages.run("evaluate", Evaluated, depends_on, partial(evaluate.run, training))

    def review(self, run: FinishedRun) -> None:
        figures = run.metrics.figures
        split = run.stages.ingest.split
        _warn_of_near_copies(run.metrics)
        alarms.warn_of_unshared_classes(split.classes, figures.tested_classes)
        has_tags = split.strata is not None
        if self.settings.classifier.class_weight == "none" and not has_tags:
            alarms.warn_of_small_classes(figures.accuracy, figures.mean_class_accuracy)


def _warn_of_near_copies(metrics: Metrics) -> None:
    found = metrics.near_copies
    if not (found and found.count):
        return
    if not metrics.figures.n_test:
        fate = "so the accuracy cannot be measured"
    elif found.are_left_out:
        fate = "and are not counted"
    else:
        fate = "and flatter the figures"
    log.log(
        logging.INFO if found.are_left_out else logging.WARNING,
        "%s of %s test images have a near copy in training, %s. To keep near copies on one "
        "side of the split, give the output of spark-bovw duplicates as --groups",
        f"{found.count:,}",
        f"{found.with_them.n_test:,}",
        fate,
    )
