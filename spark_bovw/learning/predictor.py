"""Everything that was learned, put together: from described images to labels and decisions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash

from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Array, Floats, Mask
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.calibration import probabilities, tag_probabilities
from spark_bovw.learning.classifiers.classifier import Classifier, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.normality import FLAWED, Normality
from spark_bovw.learning.decisions.novelty import Evidence, Novelty, summaries
from spark_bovw.learning.decisions.rule import (
    ACCEPT,
    UNKNOWN,
    USUAL_NOVELTY,
    DecisionOptions,
    Record,
    Rule,
)
from spark_bovw.learning.decisions.strangers import Strangers
from spark_bovw.learning.encoding import Codebooks, ImageFeatures
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.tags import best_thresholds
from spark_bovw.learning.training_set import TrainingSet


class Judgement(NamedTuple):
    margins: Floats
    novelty: Floats | None
    decisions: Array | None


@dataclass(frozen=True)
class Predictor:
    """A trained model. One stored in format 1 lacks the fields from `thresholds` on."""

    codebooks: Codebooks
    classifier: Classifier
    classes: tuple[str, ...]
    thresholds: Floats | None = None
    """For a model that gives tags: the threshold on each tag's margin."""
    novelty: Novelty | None = None
    record: Record | None = None
    rule: Rule | None = None
    strangers: Strangers | None = None
    normality: Normality | None = None
    """A flaw model has this instead of `novelty` and `record`."""
    training_set: TrainingSet | None = None
    """It changes no answer, and so is no part of `model_id`. Earlier releases stored none."""

    @classmethod
    def for_flaws(
        cls, codebooks: Codebooks, normal: str, normality: Normality, options: DecisionOptions
    ) -> "Predictor":
        options.check([normal], are_tags=False)
        rule = Rule.for_flaws(options, float(normality.ranks[-1]), float(normality.left_out))
        assert rule.max_novelty
        classifier = normality.classifier([*codebooks.recipe.channels], rule.max_novelty)
        return cls(codebooks, classifier, (normal, FLAWED), rule=rule, normality=normality)

    @property
    def finds_flaws(self) -> bool:
        return self.normality is not None

    @property
    def channels(self) -> list[str]:
        """The channels with a nonzero weight."""
        return [name for name, weight in self.classifier.weights.items() if weight]

    @property
    def is_tagger(self) -> bool:
        return self.thresholds is not None

    @property
    def knows_training_images(self) -> bool:
        return self.training_set is not None or bool(self.classifier.support)

    def has_seen(self, hashes: Sequence[str], encodings: Encodings) -> Mask:
        """Which of these images it trained on.

        A model with no `training_set` knows its support vectors, which are most of them.
        """
        if self.training_set:
            return self.training_set.holds(hashes)
        if not self.classifier.support:
            return np.zeros(len(hashes), bool)
        keys = _keys({name: encodings[name] for name in self.classifier.support})
        return np.array([key in self._support_keys for key in keys], bool)

    @cached_property
    def _support_keys(self) -> set[int]:
        return set(_keys(self.classifier.support))

    def trained_on(self, training_set: TrainingSet) -> "Predictor":
        predictor = replace(self, training_set=training_set)
        vars(predictor)["model_id"] = self.model_id
        return predictor

    def margins(self, images: Iterable[ImageFeatures]) -> Floats:
        return self.classifier.margins(self.codebooks.encode(images))

    def probabilities(self, margins: Floats) -> Floats:
        squash = tag_probabilities if self.is_tagger else probabilities
        return squash(margins, self.classifier.sharpness)

    def tags(self, margins: Floats) -> list[list[str]]:
        """Return each image's tags, the surest first; or its one label, if this is no tagger."""
        orders = (-margins).argsort(axis=1, kind="stable")
        if self.thresholds is None:
            return [[self.classes[order[0]]] for order in orders]
        rows = zip(orders, margins > self.thresholds, strict=True)
        return [[self.classes[n] for n in order[is_given[order]]] for order, is_given in rows]

    def judge(self, encodings: Encodings) -> Judgement:
        margins = self.classifier.margins(encodings)
        if self.normality:
            scores = self.normality.scored({name: encodings[name] for name in self.channels})
            flagged = np.where(margins.argmax(axis=1), UNKNOWN, ACCEPT)
            return Judgement(margins, self.normality.ranked(scores), flagged)
        novelty = self.novelty(self.summaries(encodings), margins) if self.novelty else None
        decisions = self.rule.decide(margins, novelty, self.classes) if self.rule else None
        return Judgement(margins, novelty, decisions)

    def summaries(self, encodings: Encodings) -> Floats:
        return summaries(self.codebooks.recipe, self.channels, encodings)

    def completed(
        self,
        targets: Array,
        held_out: HeldOut,
        evidence: Callable[[], Evidence],
        options: DecisionOptions,
    ) -> "Predictor":
        """Return a copy with thresholds, novelty and a rule, fitted on the held-out images.

        `targets` are those of all training images.
        """
        truth, margins = targets[held_out.rows], held_out.margins
        is_tagger = truth.ndim == 2
        record = Record.of(margins, truth.argmax(axis=1) if is_tagger else truth)
        return replace(
            self,
            thresholds=best_thresholds(margins, truth) if is_tagger else None,
            novelty=Novelty.fit(evidence(), held_out) if len(truth) else None,
            record=record,
        ).under(options)

    def under(self, options: DecisionOptions) -> "Predictor":
        if self.normality:
            refitted = self.for_flaws(self.codebooks, self.classes[0], self.normality, options)
            return replace(refitted, training_set=self.training_set)
        if self.record is None:
            raise InputError(
                "this model has no held-out margins, from which a rule is fitted; train it again"
            )
        options.check(self.classes, are_tags=self.is_tagger)
        rule = Rule.fit(options, self.record, self.classes)
        if self.strangers and options.max_novelty == USUAL_NOVELTY:
            rule = replace(rule, max_novelty=min(float(self.strangers.limit), USUAL_NOVELTY))
        return replace(self, rule=rule)

    @cached_property
    def model_id(self) -> str:
        """A digest of the content: equal models have equal ids."""
        return content_id(*replace(self, training_set=None).to_plain())

    def to_plain(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The model as JSON values and named arrays."""
        classifier = self.classifier
        values = {
            "classes": list(self.classes),
            "weights": dict(classifier.weights),
            "c": classifier.c,
            "sharpness": classifier.sharpness,
            "recipe": self.codebooks.recipe.plain(),
        }
        if self.rule:
            values["rule"] = vars(self.rule) | {"options": self.rule.options.plain()}
        arrays = self.codebooks.arrays() | vars(classifier.dual)
        arrays |= {f"{name}.support": rows for name, rows in classifier.support.items()}
        arrays |= {f"{name}.plane": plane for name, plane in classifier.planes.items()}
        for name, each in classifier.maps.items():
            if each.table is not None and each.root_scales is not None:
                arrays |= {f"{name}.table": each.table, f"{name}.root_scales": each.root_scales}
        parts = (self.novelty, self.record, self.strangers, self.normality, self.training_set)
        for part in filter(None, parts):
            arrays |= {_key(type(part), name): each for name, each in vars(part).items()}
        optional = {"offsets": classifier.offsets, "thresholds": self.thresholds}
        return values, arrays | {name: each for name, each in optional.items() if each is not None}

    @classmethod
    def from_plain(cls, values: dict[str, Any], arrays: dict[str, Array]) -> "Predictor":
        recipe = Recipe.model_validate(values["recipe"])
        kernels = recipe.kernels_by_channel

        def part(suffix: str) -> dict[str, Array]:
            return {name: arrays[key] for name in kernels if (key := f"{name}.{suffix}") in arrays}

        def stored(kind: Any) -> Any:
            keys = [_key(kind, field.name) for field in fields(kind)]
            return kind(*(arrays[key] for key in keys)) if keys[0] in arrays else None

        maps = {
            name: FeatureMap(kernel, part("root_scales").get(name), part("table").get(name))
            for name, kernel in kernels.items()
            if name in part("plane") and isinstance(kernel, AdditiveKernel)
        }
        dual = Dual(arrays["coefficients"], arrays["labels"], arrays["bias"])
        fitted = (values["weights"], dual, values["c"], values["sharpness"], arrays.get("offsets"))
        rule, record = values.get("rule"), stored(Record)
        if rule:
            options = DecisionOptions.model_validate(rule["options"])
            rule = Rule(**rule | {"options": options})
            rule = rule.made_safe(record, values["classes"]) if record else rule
        predictor = cls(
            Codebooks.from_arrays(recipe, arrays),
            Classifier(kernels, *fitted, part("support"), maps, part("plane")),
            tuple(values["classes"]),
            arrays.get("thresholds"),
            stored(Novelty),
            record,
            rule,
            stored(Strangers),
            stored(Normality),
            stored(TrainingSet),
        )
        # The stored id stands, even where a later version has more settings to write out.
        vars(predictor)["model_id"] = values["model_id"]
        return predictor


def _keys(encodings: Encodings) -> list[int]:
    """A number for each image, which is the same only for images with equal encodings."""
    images = zip(*encodings.values(), strict=True)
    return [xxhash.xxh64_intdigest(np.concatenate(rows).tobytes()) for rows in images]


def _key(kind: type, name: str) -> str:
    return f"{kind.__name__.lower()}_{name}"  # A name with a dot is a channel's.
