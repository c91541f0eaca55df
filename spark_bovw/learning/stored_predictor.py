"""Reading a model of any kind from `model.json` and its arrays."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from spark_bovw.common.types import Array, Json
from spark_bovw.learning.classifiers.classifier import Classifier, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.classifiers.predictors import SvmPredictor, TagPredictor
from spark_bovw.learning.decisions.novelty import Novelty
from spark_bovw.learning.decisions.rule import DecisionOptions, HeldOutResults, Rule
from spark_bovw.learning.decisions.strangers import Strangers
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.flaws.normality import Normality
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.training_set import TrainingSet, UsualImages

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Part = TypeVar("_Part", bound="DataclassInstance")


def stored_predictor(values: Json, arrays: dict[str, Array]) -> Predictor:
    """The stored id stands, even where a later version has more settings to write out."""
    recipe = Recipe.model_validate(values["recipe"])
    held_out = _part(HeldOutResults, "record", arrays)
    build = _kind(arrays, held_out)
    predictor = build(
        codebooks=Codebooks.from_arrays(recipe, arrays),
        classifier=_classifier(recipe, values, arrays),
        classes=tuple(values["classes"]),
        rule=_rule(values, held_out),
        training_set=_part(TrainingSet, "trainingset", arrays),
        usual_images=UsualImages(**values["usual_images"]) if "usual_images" in values else None,
    )
    return predictor.known_as(values["model_id"])


def _kind(arrays: Mapping[str, Array], held_out: HeldOutResults | None) -> Callable[..., Predictor]:
    """Return the model's class, with the fields of its own kind already given."""
    if normality := _part(Normality, "normality", arrays):
        return partial(FlawPredictor, normality=normality)
    kind: Callable[..., Predictor] = SvmPredictor
    if "thresholds" in arrays:
        kind = partial(TagPredictor, thresholds=arrays["thresholds"])
    return partial(
        kind,
        novelty=_part(Novelty, "novelty", arrays),
        held_out=held_out,
        strangers=_part(Strangers, "strangers", arrays),
    )


def _classifier(recipe: Recipe, values: Json, arrays: Mapping[str, Array]) -> Classifier:
    kernels = recipe.kernels_by_channel

    def by_channel(part: str) -> dict[str, Array]:
        return {name: arrays[f"{name}.{part}"] for name in kernels if f"{name}.{part}" in arrays}

    planes = by_channel("plane")
    maps = {
        name: FeatureMap(kernel, arrays.get(f"{name}.root_scales"), arrays.get(f"{name}.table"))
        for name, kernel in kernels.items()
        if name in planes and isinstance(kernel, AdditiveKernel)
    }
    return Classifier(
        kernels=kernels,
        weights=values["weights"],
        dual=Dual(arrays["coefficients"], arrays["labels"], arrays["bias"]),
        c=values["c"],
        sharpness=values["sharpness"],
        offsets=arrays.get("offsets"),
        support=by_channel("support"),
        maps=maps,
        planes=planes,
    )


def _rule(values: Json, held_out: HeldOutResults | None) -> Rule | None:
    stored = values.get("rule")
    if not stored:
        return None
    rule = Rule(**stored | {"options": DecisionOptions.model_validate(stored["options"])})
    return rule.made_safe(held_out, values["classes"]) if held_out else rule


def _part(kind: type[_Part], prefix: str, arrays: Mapping[str, Array]) -> _Part | None:
    """Undo `named_arrays`."""
    may_lack = {f"{prefix}_{field.name}": field.default is None for field in fields(kind)}
    if next(iter(may_lack)) not in arrays:
        return None
    return kind(*(arrays.get(name) if may else arrays[name] for name, may in may_lack.items()))
