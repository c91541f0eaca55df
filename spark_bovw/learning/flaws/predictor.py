"""A flaw model.

Its threshold is stored as a linear classifier, so `predict` and `publish` need no special case.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from spark_bovw.common.types import Array
from spark_bovw.learning.decisions.bounds import Bound
from spark_bovw.learning.decisions.drift import Baseline
from spark_bovw.learning.decisions.rule import (
    ACCEPT,
    NEVER,
    UNKNOWN,
    DecisionOptions,
    Rule,
    images_needed,
)
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.flaws.normality import FLAWED, Normality
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Judgement, Predictor, named_arrays

_USUAL_FALSE_ALARMS = 0.05


@dataclass(frozen=True, kw_only=True)
class FlawPredictor(Predictor):
    """Its classes are the good one, and then `FLAWED`."""

    holds_patches: ClassVar[bool] = True

    rule: Rule
    normality: Normality

    @classmethod
    def fit(
        cls, codebooks: Codebooks, good: str, normality: Normality, options: DecisionOptions
    ) -> Self:
        options.check([good], are_tags=False)
        false_alarms = options.false_alarms or _USUAL_FALSE_ALARMS
        rule = Rule(
            options,
            lags=[NEVER, NEVER],
            least_lead=NEVER,
            shortfalls=_shortfalls(normality, false_alarms),
            max_novelty=1 - false_alarms,
        )
        return cls(
            codebooks=codebooks,
            classifier=normality.classifier(list(codebooks.recipe.channels), 1 - false_alarms),
            classes=(good, FLAWED),
            rule=rule,
            normality=normality,
        )

    @property
    def usual_label(self) -> str:
        return self.classes[0]

    def judge(self, encodings: Encodings) -> Judgement:
        margins = self.classifier.margins(encodings)
        scores = self.normality.scored({name: encodings[name] for name in self.channels})
        decisions = np.where(margins.argmax(axis=1), UNKNOWN, ACCEPT)
        return Judgement(margins, self.normality.ranked(scores), decisions)

    @property
    def baseline(self) -> Baseline:
        return Baseline.of_one_class(self.normality.ranks)

    def under(self, options: DecisionOptions) -> Self:
        refitted = self.fit(self.codebooks, self.usual_label, self.normality, options)
        return replace(refitted, training_set=self.training_set)

    def bounds(self) -> dict[str, Bound]:
        stated = self.rule.options.false_alarms
        bound = Bound(stated or _USUAL_FALSE_ALARMS, is_stated=bool(stated), may_be_lowered=False)
        return super().bounds() | {"decision.false_alarms": bound}

    def own_arrays(self) -> dict[str, Array]:
        return named_arrays("normality", self.normality)


def _shortfalls(normality: Normality, false_alarms: float) -> list[str]:
    shortfalls = []
    highest_rank = float(normality.ranks[-1])
    if round(1 - false_alarms - highest_rank, 9) > 0:
        shortfalls.append(
            f"a threshold for {100 * false_alarms:g}% of false alarms needs "
            f"{images_needed(false_alarms):,} good training images, so this one is a guess; add "
            "images, or raise decision.false_alarms"
        )
    left_out = float(normality.left_out)
    if left_out > false_alarms / 2:
        shortfalls.append(
            f"{left_out:.1%} of the training images look like defects, and lead "
            f"suspect_labels.csv. If they are good, expect {false_alarms + left_out:.1%} of false "
            "alarms until you train on more like them"
        )
    return shortfalls
