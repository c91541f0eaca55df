"""What training asks of a kind of model. `kinds.py` chooses the kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from spark_bovw.archive.inspection import ArchiveSummary
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Stages, Table
from spark_bovw.index.estimate import Cost
from spark_bovw.index.folder import Snapshot
from spark_bovw.storage.location import Location
from spark_bovw.train.auto.choice import Choice
from spark_bovw.train.indexing import IndexStages
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_sample import KernelSample
from spark_bovw.train.runs import Earlier, FinishedRun
from spark_bovw.train.splits import History, SplitRows


@dataclass(frozen=True)
class Training:
    """What the stages from `kernels` on work from."""

    indexing: IndexStages
    out: Location
    """The run's folder."""
    find_earlier: Callable[[], Earlier | None]
    choice: Choice | None = None
    """How `auto` came to the recipe."""

    @property
    def stages(self) -> Stages:
        return self.indexing.stages

    @property
    def settings(self) -> Settings:
        return self.indexing.indexer.settings

    @property
    def images(self) -> Inventory:
        return self.indexing.inventory

    @property
    def index(self) -> Snapshot:
        return self.indexing.index

    @cached_property
    def sample(self) -> KernelSample:
        """The images that `kernels` compared."""
        folder = self.stages.folder("kernels")
        return KernelSample.open(folder, self.images.strata, self.index.store, self.settings)


@dataclass(frozen=True)
class Trainer(ABC):
    """Its methods are in the order in which a run calls them."""

    borrows_words: ClassVar[bool]
    """Whether it can take its dictionaries and encodings from `--index`."""

    settings: Settings

    @abstractmethod
    def check_archive(self, summary: ArchiveSummary) -> None:
        """Refuse an archive that cannot be trained on."""

    @abstractmethod
    def split_settings(self) -> list[object]:
        """The settings outside `split` that decide the splits, for the fingerprint of `ingest`."""

    @abstractmethod
    def with_splits(self, rows: Table, history: History) -> SplitRows:
        """Divide the images into training and test images."""

    @abstractmethod
    def cost(self, images: Inventory) -> Cost:
        """Estimate the stages from `kernels` on, and refuse what cannot fit."""

    @abstractmethod
    def kernels(self, training: Training) -> None:
        """Bring the stage up to date, as the next three methods do theirs."""

    @abstractmethod
    def weights(self, training: Training) -> None: ...

    @abstractmethod
    def train(self, training: Training) -> None: ...

    @abstractmethod
    def evaluate(self, training: Training) -> None: ...

    @abstractmethod
    def review(self, run: FinishedRun) -> None:
        """Warn of what makes a finished run's figures doubtful."""
