"""The manifests of a run's stages. `run.json` has them all."""

from dataclasses import dataclass, field, fields
from typing import get_type_hints

from spark_bovw.common.records import INLINE, from_json, to_json
from spark_bovw.common.types import Json
from spark_bovw.engine.checkpoints import StageRecord, Stages
from spark_bovw.index.census import Census
from spark_bovw.index.chunks import Placement
from spark_bovw.index.dictionaries import Extracted, LearnedDictionaries
from spark_bovw.index.encode import Encoded
from spark_bovw.labels.overlay import LabelChanges


@dataclass(frozen=True, kw_only=True)
class SplitCounts:
    classes: list[str] = field(default_factory=list)
    """The names of the classes that have training images, or of the tags."""
    strata: list[str] | None = None
    """With tags: the training images' values of `label`, which is each one's rarest tag."""
    untrained: list[str] = field(default_factory=list)
    """Classes that a given split has only among its test images."""
    class_sizes: list[list[int]] = field(default_factory=list)
    """For each repeat, the number of training images in each class."""
    trains: list[int] = field(default_factory=list)
    tests: list[int] = field(default_factory=list)
    """For each repeat, the number of images."""
    is_drawn: bool | None = None
    """Whether we drew the split, as the archive gave none. Earlier releases did not say."""


@dataclass(frozen=True)
class CopySets:
    sets: int
    examples: list[list[str]]


@dataclass(frozen=True, kw_only=True)
class ExactCopies:
    copies: int
    two_labels: CopySets
    across_split: CopySets


@dataclass(frozen=True, kw_only=True)
class Ingested(StageRecord):
    census: Census = field(metadata=INLINE)
    placement: Placement = field(metadata=INLINE)
    split: SplitCounts = field(metadata=INLINE)
    changes: LabelChanges = field(metadata=INLINE)
    unlabelled: int
    duplicates: ExactCopies
    reading: list[tuple[str, str]] = field(default_factory=list)
    """How the archive was read, as `inspect` says it."""
    folders_are_classes: bool | None = None
    """What was guessed about the archive's folders; None if there was nothing to guess."""
    layout_was_kept: bool = False
    """Whether that guess is the previous run's, against what the label tables suggest."""
    tags: list[int] = field(default_factory=list)
    """For each listing, a checksum of its files' version tags."""
    stands_for: str | None = None
    """The index that has the whole archive, if only the labelled images were taken."""


@dataclass(frozen=True, kw_only=True)
class KernelCounts(StageRecord):
    blocks: int = 0
    pairs: int = 0
    """The pairs of images whose values an earlier run did not have."""


@dataclass(frozen=True)
class RepeatWeights:
    weights: dict[str, float]
    aggressiveness: float | None = None


@dataclass(frozen=True, kw_only=True)
class Weighed(StageRecord):
    repeats: list[RepeatWeights] = field(default_factory=list)
    triplets: int = 0
    path: dict[str, list[float]] = field(default_factory=dict)
    """Each channel's weight in the first repeat, as it changed over the triplets."""


@dataclass(frozen=True)
class RepeatModel:
    model_id: str
    c: float | None
    rounds: int = 0


@dataclass(frozen=True, kw_only=True)
class Trained(StageRecord):
    solver: str | None
    repeats: list[RepeatModel]
    suspects: str | None = None
    """The hash of `suspect_labels.csv`, by which we know that nobody has edited it."""
    shortfalls: list[str] = field(default_factory=list)
    strangers: float | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Mean class accuracies of classifiers that were fitted on a sample."""

    alone: dict[str, float]
    equal: float
    learned: float
    n_train: int
    n_test: int
    classes: int


@dataclass(frozen=True, kw_only=True)
class Evaluated(StageRecord):
    comparison: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class RunStages:
    """Its fields are the stages, in their order."""

    ingest: Ingested
    extract: Extracted
    dictionaries: LearnedDictionaries
    encode: Encoded
    kernels: KernelCounts
    weights: Weighed
    train: Trained
    evaluate: Evaluated

    @classmethod
    def of(cls, stages: Stages) -> "RunStages":
        kinds = get_type_hints(cls)
        return cls(**{name: stages.manifest(name, kind) for name, kind in kinds.items()})

    @classmethod
    def from_json(cls, values: Json) -> "RunStages":
        kinds = get_type_hints(cls)
        return cls(**{name: from_json(kind, values[name]) for name, kind in kinds.items()})

    def to_json(self) -> Json:
        return {name: to_json(record) for name, record in self.by_name().items()}

    def by_name(self) -> dict[str, StageRecord]:
        return dict(vars(self))


STAGES = tuple(stage.name for stage in fields(RunStages))
