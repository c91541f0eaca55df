"""A training job: its settings, and the way to what its earlier stages wrote."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spark_bovw.archive.listing import Listing, list_archive
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.arrays import Integers
from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.fusion.opa import draw_triplets, triplet_pairs
from spark_bovw.learning.splitting import assign_folds
from spark_bovw.stages.reading import Describer
from spark_bovw.store import inventory
from spark_bovw.store.blocks import Blocks
from spark_bovw.store.encodings import Part, parts_of
from spark_bovw.store.inventory import Inventory
from spark_bovw.store.stage_folders import Json, StageFolder

CODEBOOKS = "codebooks.npz"


@dataclass
class Job:
    images: Location
    out: Location
    settings: Settings
    cluster: Cluster
    folders: dict[str, StageFolder] = field(default_factory=dict)
    manifests: dict[str, Json] = field(default_factory=dict)
    """Of the stages that are finished, by name."""

    @cached_property
    def listing(self) -> Listing:
        return list_archive(self.images, skip=self.out)

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory((self.folders["ingest"] / inventory.FILE).read_table(), self.settings.seed)

    @cached_property
    def codebooks(self) -> Codebooks:
        arrays = (self.folders["dictionaries"] / CODEBOOKS).read_arrays()
        return Codebooks.from_arrays(self.settings.recipe, arrays)

    @property
    def describer(self) -> Describer:
        return Describer(self.listing.base, self.settings.ingest, self.settings.recipe)

    @property
    def repeats(self) -> range:
        return range(self.inventory.repeats)

    @cached_property
    def solver(self) -> str:
        options = self.settings.classifier
        if options.solver != "auto":
            return options.solver
        is_small = len(self.inventory.training(0)) <= options.exact_limit
        return "exact" if is_small or self.settings.obstacle_to_scaling else "scalable"

    def compared(self, repeat: int) -> Integers:
        """The training images between which kernel values may be needed."""
        return self.inventory.training(repeat, sample=self.solver == "scalable")

    @cached_property
    def pool(self) -> Integers:
        """The images that are compared in any repeat."""
        return np.unique(np.concatenate([self.compared(repeat) for repeat in self.repeats]))

    def triplets(self, repeat: int) -> Integers:
        """(triplets, 3) places in `compared`. Equal weights need none."""
        options, labels = self.settings.weights, self.inventory.labels[self.compared(repeat)]
        count = 0 if options.method == "equal" else options.triplets
        return draw_triplets(labels, count, self.settings.seed, repeat)

    def triplet_pairs(self, repeat: int) -> Integers:
        """The triplets' pairs, as rows (lower, higher)."""
        return np.sort(self.compared(repeat)[triplet_pairs(self.triplets(repeat))], axis=1)

    def folds(self, rows: Integers, repeat: int, count: int | None = None) -> Integers:
        labels, units = self.inventory.labels[rows], self.inventory.units(rows, repeat)
        return assign_folds(labels, units, count or self.settings.classifier.folds)

    def encodings(self, rows: Integers) -> list[Part]:
        return parts_of(self.folders["encode"].location, self.inventory, rows)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.folders["kernels"], self.inventory, self.pool)

    def weights(self, repeat: int) -> dict[str, float]:
        return dict(self.manifests["weights"]["repeats"][repeat]["weights"])

    def model_folder(self, repeat: int) -> Location:
        return self.folders["train"] / f"repeat-{repeat}"
