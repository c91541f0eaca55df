"""All settings of a job. Each table is declared beside the code that it governs."""

import json
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import Field, model_validator

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.options import GrowingOptions, Options
from spark_bovw.config.auto import AutoOptions
from spark_bovw.errors import InputError
from spark_bovw.learning.audit import AuditOptions
from spark_bovw.learning.classifiers.classifier import ClassifierOptions
from spark_bovw.learning.decisions.rule import USUAL_NOVELTY, DecisionOptions
from spark_bovw.learning.fusion.opa import WeightOptions
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.splitting import SplitOptions
from spark_bovw.learning.vocabulary.examples import MOST_IMAGES
from spark_bovw.learning.vocabulary.fitting import DictionaryOptions, ExtractOptions
from spark_bovw.learning.words import TextOptions

ANY_NAME = "NAME"

Path = tuple[str, ...]


class KernelOptions(Options):
    """How the kernel matrix is split into blocks."""

    block_size: int = Field(1024, ge=1, le=8192)
    """The number of images along a block's side. Long encodings get fewer, to bound memory."""


class PredictOptions(Options):
    """Scoring with a saved model."""

    top_k: int = Field(3, ge=1, le=100)
    """How many of the likeliest labels are listed for each image."""
    keep_earlier: bool = False
    """Keep an earlier model's rows for unchanged files, rather than scoring everything again."""
    fail_on_drift: bool = False
    """Fail the job, once its predictions are written, on a [drift alarm](production.md#drift)."""


class SparkOptions(Options):
    """How work is divided into tasks. Results do not depend on this."""

    partitions: int | None = Field(None, ge=1)
    """The number of tasks in a stage. Unset: a few for each core, and more for a large archive."""


class Settings(Recipe, GrowingOptions):
    """The top-level settings."""

    added = ("auto",)

    seed: int = Field(0, ge=0)
    """The random seed, from which all randomness derives."""
    auto: AutoOptions | None = None
    ingest: IngestOptions = IngestOptions.model_construct()
    split: SplitOptions = SplitOptions.model_construct()
    extract: ExtractOptions = ExtractOptions.model_construct()
    dictionaries: DictionaryOptions = DictionaryOptions.model_construct()
    kernels: KernelOptions = KernelOptions.model_construct()
    weights: WeightOptions = WeightOptions.model_construct()
    classifier: ClassifierOptions = ClassifierOptions.model_construct()
    decision: DecisionOptions = DecisionOptions.model_construct()
    predict: PredictOptions = PredictOptions.model_construct()
    text: TextOptions | None = None
    audit: AuditOptions = AuditOptions.model_construct()
    spark: SparkOptions = SparkOptions.model_construct()

    @model_validator(mode="after")
    def _solver_suits_the_kernels(self) -> "Settings":
        if self.classifier.solver == "scalable" and self.obstacle_to_scaling:
            raise ValueError(self.obstacle_to_scaling)
        return self

    @model_validator(mode="after")
    def _suits_the_kind_of_model(self) -> "Settings":
        rule = self.decision
        if not self.finds_flaws:
            if rule.false_alarms:
                raise ValueError(
                    "decision.false_alarms is for flaw models, such as those of --config flaws"
                )
            if rule.normal is not None and not rule.max_miss:
                raise ValueError(
                    "decision.normal says what a miss is, so it needs max_miss; to train on good "
                    "images alone, use --config flaws"
                )
        elif rule.is_stated or rule.max_novelty != USUAL_NOVELTY:
            raise ValueError("a flaw model's only rule is decision.false_alarms")
        elif self.auto:
            raise ValueError("auto compares classifiers, so a flaw model cannot take it")
        elif self.split.repeats > 1:
            raise ValueError(
                "a flaw model has one split, so split.repeats must be 1; for another split, "
                "change seed"
            )
        elif self.extract.images > MOST_IMAGES:
            raise ValueError(f"a flaw model takes extract.sample_images up to {MOST_IMAGES:,}")
        return self

    def refuse_auto(self, user: str) -> None:
        if self.auto:
            raise InputError(
                f"{user} needs a preset such as {self.auto.start}, since auto chooses a recipe "
                "from labelled images. The report of a run with auto has the options for its choice"
            )

    def solver_for(self, training_images: int) -> str:
        if self.classifier.solver != "auto":
            return self.classifier.solver
        is_small = training_images <= self.classifier.exact_limit
        return "exact" if is_small or self.obstacle_to_scaling else "scalable"

    @property
    def obstacle_to_scaling(self) -> str | None:
        if not self.not_additive:
            return None
        name = self.not_additive[0]
        kind = self.channels[name].kernel.kind
        return f"the scalable solver needs additive kernels, and channels.{name} uses {kind}"

    @property
    def recipe(self) -> Recipe:
        """The part that a saved model keeps."""
        return self.only(self.channels)


def as_toml(settings: Settings) -> str:
    return "\n".join(_lines(settings.plain(), ()))


def _lines(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    nested = {key: value for key, value in table.items() if isinstance(value, dict)}
    values = {key: v for key, v in table.items() if key not in nested and v is not None}
    if path and values:
        yield f"\n[{'.'.join(path)}]"
    yield from (f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in values.items())
    for key, value in nested.items():
        yield from _lines(value, (*path, key))


def tables(
    options: type[Options] = Settings, path: Path = ()
) -> Iterator[tuple[Path, type[Options]]]:
    """Each table's dotted path and type. Where a `kind` chooses the type, each is given."""
    yield path, options
    for name, field in options.model_fields.items():
        below = (*path, name, ANY_NAME) if get_origin(field.annotation) is dict else (*path, name)
        for nested in nested_options(field.annotation):
            yield from tables(nested, below)


def nested_options(annotation: Any) -> list[type[Options]]:
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return [annotation]
    return [found for argument in get_args(annotation) for found in nested_options(argument)]
