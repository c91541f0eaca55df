"""The models that an SVM makes: one that gives each image a class, and one that gives it tags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from spark_bovw.common.types import Array, Floats
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.calibration import probabilities, tag_probabilities
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.drift import Baseline
from spark_bovw.learning.decisions.novelty import Novelty, summaries
from spark_bovw.learning.decisions.rule import USUAL_NOVELTY, DecisionOptions, HeldOutResults, Rule
from spark_bovw.learning.decisions.strangers import Strangers
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Judgement, Predictor, named_arrays
from spark_bovw.learning.tags import best_thresholds


@dataclass(frozen=True, kw_only=True)
class SvmPredictor(Predictor):
    """A model of format 1 has none of these fields."""

    novelty: Novelty | None = None
    held_out: HeldOutResults | None = None
    strangers: Strangers | None = None

    @classmethod
    def fit(
        cls,
        codebooks: Codebooks,
        classifier: Classifier,
        classes: Sequence[str],
        *,
        targets: Array,
        held_out: HeldOut,
        novelty: Novelty | None,
    ) -> Self:
        """Put a model together, with no rule yet. `targets` are those of all training images."""
        shares = probabilities(held_out.margins, classifier.sharpness)
        return cls(
            codebooks=codebooks,
            classifier=classifier,
            classes=tuple(classes),
            novelty=novelty,
            held_out=HeldOutResults.of(held_out.margins, targets[held_out.rows], shares),
        )

    def judge(self, encodings: Encodings) -> Judgement:
        margins = self.classifier.margins(encodings)
        novelty = self.novelty(self.summaries(encodings), margins) if self.novelty else None
        decisions = self.rule.decide(margins, novelty, self.classes) if self.rule else None
        return Judgement(margins, novelty, decisions)

    def summaries(self, encodings: Encodings) -> Floats:
        return summaries(self.codebooks.recipe, self.channels, encodings)

    def under(self, options: DecisionOptions) -> Self:
        if self.held_out is None:
            raise InputError(
                "this model has no held-out margins, from which a rule is fitted; train it again"
            )
        options.check(self.classes, are_tags=self.is_tagger)
        rule = Rule.fit(options, self.held_out, self.classes)
        if self.strangers and options.max_novelty == USUAL_NOVELTY:
            rule = replace(rule, max_novelty=min(float(self.strangers.limit), USUAL_NOVELTY))
        return replace(self, rule=rule)

    @property
    def baseline(self) -> Baseline | None:
        if self.held_out is None or self.novelty is None:
            return None
        return Baseline.of(self.held_out, self.novelty.held_out)

    @property
    def stranger_share(self) -> float | None:
        return float(self.strangers.share) if self.strangers else None

    def own_arrays(self) -> dict[str, Array]:
        return (
            named_arrays("novelty", self.novelty)
            | named_arrays("record", self.held_out)
            | named_arrays("strangers", self.strangers)
        )


@dataclass(frozen=True, kw_only=True)
class TagPredictor(SvmPredictor):
    is_tagger: ClassVar[bool] = True

    thresholds: Floats
    """The threshold on each tag's margin."""

    @classmethod
    def fit(
        cls,
        codebooks: Codebooks,
        classifier: Classifier,
        classes: Sequence[str],
        *,
        targets: Array,
        held_out: HeldOut,
        novelty: Novelty | None,
    ) -> Self:
        truth = targets[held_out.rows]
        shares = tag_probabilities(held_out.margins, classifier.sharpness)
        return cls(
            codebooks=codebooks,
            classifier=classifier,
            classes=tuple(classes),
            novelty=novelty,
            held_out=HeldOutResults.of(held_out.margins, truth.argmax(axis=1), shares),
            thresholds=best_thresholds(held_out.margins, truth),
        )

    def probabilities(self, margins: Floats) -> Floats:
        return tag_probabilities(margins, self.classifier.sharpness)

    def tags(self, margins: Floats) -> list[list[str]]:
        orders = (-margins).argsort(axis=1, kind="stable")
        rows = zip(orders, margins > self.thresholds, strict=True)
        return [[self.classes[tag] for tag in order[is_given[order]]] for order, is_given in rows]

    def own_arrays(self) -> dict[str, Array]:
        return super().own_arrays() | {"thresholds": self.thresholds}
