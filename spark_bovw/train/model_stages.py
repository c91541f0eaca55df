"""kernels, weights, train and evaluate: the stages that see labels, for each kind of model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from spark_bovw.config.settings import Settings
from spark_bovw.engine import Stages
from spark_bovw.storage.location import Location
from spark_bovw.train import evaluate, fit, flaws, kernels, runs
from spark_bovw.train.indexing import IndexStages
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_sample import KernelSample, Training
from spark_bovw.train.runs import Earlier
from spark_bovw.train.stage_records import Evaluated, KernelCounts, Trained, Weighed

_NOT_NEEDED = "a flaw model needs none"


@dataclass
class _ModelStages:
    indexing: IndexStages
    out: Location
    earlier: Callable[[], Earlier | None]

    @property
    def stages(self) -> Stages:
        return self.indexing.stages

    @property
    def settings(self) -> Settings:
        return self.indexing.indexer.settings

    @property
    def images(self) -> Inventory:
        return self.indexing.inventory


class ClassifierStages(_ModelStages):
    def kernels(self) -> None:
        settings = self.settings
        solver = settings.solver_for(self.images.training_count())
        triplets = solver == "scalable" and settings.weights.needed
        kinds = [kernel.plain() for kernel in settings.kernels_by_channel.values()]
        depends_on = solver, triplets, kinds, settings.kernels.plain()
        work = partial(
            kernels.run, self.images, self.indexing.index.store, settings, self.earlier()
        )
        self.stages.run("kernels", KernelCounts, depends_on, work)

    def weights(self) -> None:
        depends_on = self.settings.weights.plain(), self.settings.classifier.folds
        self.stages.run("weights", Weighed, depends_on, lambda _: fit.learn_weights(self._training))

    def train(self) -> None:
        settings = self.settings
        depends_on = settings.classifier.plain("solver", "exact_limit"), settings.decision.plain()
        weighed = self.stages.manifest("weights", Weighed)
        archive = runs.whole_index(self.indexing.index) if self.indexing.indexer.lender else None
        work = partial(fit.fit_models, self._training, weighed, archive, self.out)
        self.stages.run("train", Trained, depends_on, work)

    def evaluate(self) -> None:
        work = partial(evaluate.run, self._training, self.stages, self.earlier())
        self.stages.run("evaluate", Evaluated, "near copies", work)

    @cached_property
    def _training(self) -> Training:
        index = self.indexing.index
        folder = self.stages.folder("kernels")
        sample = KernelSample.open(folder, self.images.strata, index.store, self.settings)
        return Training(self.images, index, sample, self.settings)


class FlawStages(_ModelStages):
    def kernels(self) -> None:
        skipped = KernelCounts(skipped=_NOT_NEEDED)
        self.stages.run("kernels", KernelCounts, "flaws", lambda _: skipped)

    def weights(self) -> None:
        self.stages.run("weights", Weighed, "flaws", lambda _: Weighed(skipped=_NOT_NEEDED))

    def train(self) -> None:
        work = partial(flaws.fit_model, self.images, self.indexing.index, self.out)
        self.stages.run("train", Trained, self.settings.decision.plain(), work)

    def evaluate(self) -> None:
        store = self.indexing.index.store
        work = partial(evaluate.of_flaws, self.images, store, self.stages, self.earlier())
        self.stages.run("evaluate", Evaluated, None, work)
